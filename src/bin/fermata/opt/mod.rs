//! `fermata opt`, which is also `wasm-opt` and `wasm-metadce`.

mod handover;
mod listings;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use wasm_fermata::wasm_opt::{self, CommandLine, Division, ParseError};

use crate::binaryen::Binaryen;
use crate::files::Kind;
use crate::job::Job;
use crate::{files, terminal};
use handover::Outcome;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    line: CommandLine,
    #[arg(skip)]
    given: Vec<OsString>,
    #[arg(skip)]
    division: Division,
    /// Present when emcc is the caller: the Binaryen that it would have used.
    #[arg(skip)]
    emcc: Option<Binaryen>,
}

impl Args {
    fn writes_to_stdout(&self) -> bool {
        self.line.output.as_deref().is_some_and(files::is_stdout)
    }
}

/// Like any clap parser, it exits after `--help`.
pub fn parse(program: &'static str, arguments: &[OsString], emcc: Option<Binaryen>) -> anyhow::Result<Args> {
    let mut given = arguments.to_vec();
    if emcc.is_some() {
        // emcc puts this pass off because a later run of Binaryen would undo it, which ours does not.
        given.retain(|argument| argument != "--no-stack-ir");
        // It ends every line with the compiler's features, which would override the user's choice.
        given.extend(arguments.iter().find(|argument| *argument == "--disable-multivalue").cloned());
    }
    let division = Division::of(&given);
    match (wasm_opt::parse(program, &division.own), &emcc) {
        (Ok(line), _) => Ok(Args { line, given, division, emcc }),
        // emcc checks the release, on which the tools that stay Binaryen's depend.
        (Err(ParseError::Usage(usage)), Some(binaryen)) if usage.kind() == ErrorKind::DisplayVersion => {
            let version = format!("wasm-opt version {} (fermata {})\n", binaryen.release, env!("CARGO_PKG_VERSION"));
            files::print(version.as_bytes())?;
            std::process::exit(0)
        }
        (Err(ParseError::Usage(usage)), _) => usage.exit(),
        (Err(ParseError::Unsupported(mistake)), _) => Err(mistake.into()),
    }
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let line = &args.line;
    let job = Job { input: &line.input, source_maps: &line.source_maps };
    // emcc lists every import that can block, whatever the program uses.
    let options = line.options(files::read_list)?.blocking_may_be_absent(args.emcc.is_some());
    let mut output = match handover::transform(&args, &job, options)? {
        Outcome::Transformed(output) => output,
        Outcome::LeftToBinaryen(code) => return Ok(code),
    };
    // A run that only lists the functions loses nothing, such as the link to a source map.
    let only_lists = line.lists_functions() && line.output.is_none() && !line.instruments();
    output.report.warnings.retain(|warning| !(only_lists || (line.quiet && warning.is_note())));
    terminal::warnings(&output.report.warnings);

    let release = args.emcc.as_ref().map_or(wasm_opt::BINARYEN_RELEASE, |binaryen| binaryen.release);
    let listings = listings::all(line, &output, release)?;
    // wasm-opt prints these on stdout, where they must not mix with a module.
    if args.writes_to_stdout() {
        listings.lines().for_each(terminal::line);
    } else {
        files::print(listings.as_bytes())?;
    }
    let map = line.function_map_file.as_deref().map(|path| (path, listings::function_map(&output)));
    let map_file = map.as_ref().map(|(path, map)| (*path, Kind("function map"), map.as_bytes()));
    let Some(path) = &line.output else {
        files::write(map_file.as_slice())?;
        if !line.print && !line.lists_functions() && !line.quiet {
            terminal::line("warning: nothing was written; name an output with -o");
        }
        return Ok(ExitCode::SUCCESS);
    };
    let module = if line.emit_text { wasmprinter::print_bytes(&output.wasm)?.into_bytes() } else { output.wasm };
    files::write(&[map_file.as_slice(), &job.outputs(path, &module, output.source_map.as_deref())].concat())?;
    Ok(ExitCode::SUCCESS)
}

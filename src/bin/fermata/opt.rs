//! `fermata opt`, which is also `wasm-opt`.

use std::ffi::OsString;
use std::process::ExitCode;

use wasm_fermata::wasm_opt::{self, CommandLine, ParseError};

use crate::job::{self, Job};
use crate::{files, terminal};

/// Like any clap parser, it exits after `--help`.
pub fn parse(program: &'static str, arguments: &[OsString]) -> anyhow::Result<CommandLine> {
    wasm_opt::parse(program, arguments).map_err(|error| match error {
        ParseError::Usage(usage) => usage.exit(),
        ParseError::Unsupported(mistake) => mistake.into(),
    })
}

pub fn main(args: CommandLine) -> anyhow::Result<ExitCode> {
    let job = Job { input: &args.input, source_maps: &args.source_maps };
    let (_, mut output) = job.transform(args.options(files::read_list)?)?;
    output.report.warnings.retain(|warning| !(args.quiet && warning.is_note()));
    terminal::warnings(&output.report.warnings);
    if args.is_verbose() {
        // wasm-opt prints these on stdout, where they must not mix with a module.
        let causes = job::causes(&output.report).map(|cause| format!("[asyncify] {cause}"));
        if args.output.as_deref().is_some_and(files::is_stdout) {
            causes.for_each(|cause| terminal::line(&cause));
        } else {
            files::print(causes.map(|cause| cause + "\n").collect::<String>().as_bytes())?;
        }
    }
    let Some(path) = &args.output else {
        terminal::line("warning: nothing was written; name an output with -o");
        return Ok(ExitCode::SUCCESS);
    };
    let module = if args.emit_text { wasmprinter::print_bytes(&output.wasm)?.into_bytes() } else { output.wasm };
    job.write(path, &module, output.source_map.as_deref())?;
    Ok(ExitCode::SUCCESS)
}

//! `fermata opt`: the command line of Binaryen's `wasm-opt`.

mod pass_args;
mod spelling;

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};
use wasm_fermata::{InlineLimits, KeepNames, Options, Strategy};

use crate::job::{self, Job, SourceMapArgs};
use crate::level::{self, Level};
use crate::{files, terminal};
use pass_args::PassArgs;

/// Build tools look for the number of the Binaryen release whose command line this follows.
const VERSION: &str = concat!("version 132 (fermata ", env!("CARGO_PKG_VERSION"), ")");

const EXAMPLES: &str = "\
wasm-opt's short forms, such as -pa and -ism, work too. Every feature is always accepted, so other
--enable-FEATURE and --disable-FEATURE flags change nothing.

Examples:
  fermata opt app.wasm --asyncify -O2 -o out.wasm
  fermata opt app.wasm --asyncify --pass-arg=asyncify-imports@env.sleep -g -o out.wasm
  ln -s \"$(command -v fermata)\" ~/.cargo/bin/wasm-opt    # stand in for wasm-opt on PATH";

/// Instrument, optimise and strip a module, with the command line of wasm-opt
#[derive(clap::Parser)]
#[command(display_name = "wasm-opt", version = VERSION, after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// Where to write the result, which may be the input; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the text format
    #[arg(short = 'S', long, conflicts_with = "output_source_map")]
    emit_text: bool,
    /// Make the module able to suspend and resume
    #[arg(long)]
    asyncify: bool,
    #[arg(long, value_name = "KEY[@VALUE]", help = "An option of --asyncify", long_help = pass_args::help())]
    pass_arg: Vec<String>,
    /// Optimise: -O1 or -O2, -O3 or -O4 for speed, -O, -Os or -Oz for size
    #[arg(short = 'O', value_name = "LEVEL")]
    level: Option<Level>,
    /// Print no notes
    #[arg(short, long)]
    quiet: bool,
    /// Accepted; the input is validated all the same
    #[arg(short, long)]
    no_validation: bool,
    /// Add no function with several results
    #[arg(long, visible_alias = "mvp-features", overrides_with = "enable_multivalue")]
    disable_multivalue: bool,
    /// Allow them, as is the default
    #[arg(long, visible_alias = "all-features")]
    enable_multivalue: bool,
    /// Accept a runtime that looks damaged by another tool's inlining
    #[arg(long)]
    allow_damaged_runtime: bool,
    #[arg(long, hide = true)]
    strategy: Option<Strategy>,
    #[command(flatten)]
    inlining: InliningArgs,
    #[command(flatten)]
    strip: StripArgs,
    #[command(flatten)]
    source_maps: SourceMapArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Inlining")]
struct InliningArgs {
    /// Never inline the functions that match
    #[arg(long, visible_aliases = ["no-full-inline", "no-partial-inline"], value_name = "PATTERN")]
    no_inline: Vec<String>,
    /// Inline functions of at most N instructions everywhere
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    always_inline_max_function_size: Option<u32>,
    /// Inline functions of at most N instructions where that pays
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    flexible_inline_max_function_size: Option<u32>,
    /// Inline functions of at most N instructions that are called in one place
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    one_caller_inline_max_function_size: Option<u32>,
    /// Stop inlining into a function before it passes N bytes
    #[arg(long, value_name = "N", value_parser = limit, allow_negative_numbers = true)]
    inline_max_combined_binary_size: Option<u32>,
    /// Inline functions with loops too
    #[arg(long)]
    inline_functions_with_loops: bool,
    /// Accepted; a function is inlined whole or not at all
    #[arg(long, value_name = "N")]
    partial_inlining_ifs: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Names and custom sections")]
struct StripArgs {
    /// Keep names
    #[arg(short = 'g', long)]
    debuginfo: bool,
    /// Drop names, DWARF and the source map's URL
    #[arg(long, visible_alias = "strip")]
    strip_debug: bool,
    /// Drop DWARF
    #[arg(long)]
    strip_dwarf: bool,
    /// Drop the `producers` section
    #[arg(long)]
    strip_producers: bool,
    /// Drop the `target_features` section
    #[arg(long)]
    strip_target_features: bool,
    /// Drop `binaryen.inline` and Binaryen's other annotations
    #[arg(long)]
    strip_toolchain_annotations: bool,
}

/// wasm-opt writes "no limit" as -1.
fn limit(text: &str) -> Result<u32, std::num::ParseIntError> {
    if text == "-1" { Ok(u32::MAX) } else { text.parse() }
}

/// Parses the arguments that follow `program`. Like any clap parser, it exits after `--help`.
pub fn parse(program: &'static str, arguments: &[OsString]) -> anyhow::Result<Args> {
    let command = Args::command().bin_name(program).no_binary_name(true);
    let matches = command.try_get_matches_from(spelling::conventional(&level::with_default(arguments))?);
    matches.and_then(|matches| Args::from_arg_matches(&matches)).map_err(|error| {
        match (error.kind(), error.get(ContextKind::InvalidArg).map(ToString::to_string)) {
            (ErrorKind::UnknownArgument, Some(flag)) if flag.starts_with('-') => spelling::unsupported(&flag),
            _ => error.exit(),
        }
    })
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let pass_args = PassArgs::parse(&args.pass_arg)?;
    let job = Job { input: &args.input, source_maps: &args.source_maps };
    let (_, mut output) = job.transform(pass_args.apply(args.options())?)?;
    output.report.warnings.retain(|warning| !(args.quiet && warning.is_note()));
    terminal::warnings(&output.report.warnings);
    if pass_args.verbose() {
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
    let module: Cow<[u8]> = if args.emit_text {
        wasmprinter::print_bytes(&output.wasm)?.into_bytes().into()
    } else {
        (&output.wasm).into()
    };
    job.write(path, &module, output.source_map.as_deref())?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn options(&self) -> Options {
        let names = match (self.strip.strip_debug, self.strip.debuginfo || self.emit_text) {
            (true, _) => KeepNames::Never,
            (_, true) => KeepNames::Always,
            _ => KeepNames::UntilInstrumented,
        };
        let options = Options::new()
            .instrument(self.asyncify)
            .level(self.level.map(Into::into).unwrap_or_default())
            .multi_value(!self.disable_multivalue)
            .allow_damaged_runtime(self.allow_damaged_runtime)
            .no_inline(&self.inlining.no_inline)
            .inline_limits(self.inlining.limits())
            .names(names)
            // DWARF counts bytes, and assembling the text may give other ones.
            .strip_debug(self.strip.strip_debug || self.emit_text)
            .shorten_numbers(self.emit_text)
            .strip_dwarf(self.strip.strip_dwarf)
            .strip_producers(self.strip.strip_producers)
            .strip_target_features(self.strip.strip_target_features)
            .strip_toolchain_annotations(self.strip.strip_toolchain_annotations);
        self.strategy.into_iter().fold(options, Options::force_strategy)
    }
}

impl InliningArgs {
    fn limits(&self) -> InlineLimits {
        InlineLimits {
            always: self.always_inline_max_function_size,
            flexible: self.flexible_inline_max_function_size,
            one_caller: self.one_caller_inline_max_function_size,
            caller_bytes: self.inline_max_combined_binary_size,
            loops: self.inline_functions_with_loops,
        }
    }
}

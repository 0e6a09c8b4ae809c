//! The command line of Binaryen's `wasm-opt`, as [`Options`]. Nothing here opens a file, prints or exits.
//!
//! ```
//! let arguments = ["app.wasm", "--asyncify", "-O2", "-pa", "asyncify-imports@env.sleep"].map(Into::into);
//! let command = wasm_fermata::wasm_opt::parse("wasm-opt", &arguments)?;
//! let options = command.options(|list_file| std::fs::read_to_string(list_file))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod division;
mod emscripten;
mod level;
mod lists;
mod optimiser;
mod pass_args;
mod spelling;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use crate::{InlineLimits, KeepNames, Mistake, OptLevel, Options, Pass, Strategy};
pub use division::{Division, Shares};
use emscripten::EmscriptenArgs;
pub use level::{level_parser, with_default_level};
pub use lists::list_entries;
pub use optimiser::OptimiserArgs;
use pass_args::PassArgs;

/// Build tools look for the number of the Binaryen release whose command line this follows.
pub const BINARYEN_RELEASE: u32 = 132;
const VERSION: &str = concat!("version 132 (fermata ", env!("CARGO_PKG_VERSION"), ")");

const EXAMPLES: &str = "\
wasm-opt's short forms, such as -pa and -ism, work too. Every feature is always accepted, so other
--enable-FEATURE and --disable-FEATURE flags change nothing.

Passes that are not listed here, and the optimising of garbage-collected code, go to Binaryen's
wasm-opt if there is one on PATH. FERMATA_WASM_OPT names another, or none if it is empty.

Examples:
  fermata opt app.wasm --asyncify -O2 -o out.wasm
  fermata opt app.wasm --asyncify --pass-arg=asyncify-imports@env.sleep -g -o out.wasm
  fermata setup path .fermata    # stand in for wasm-opt in one project";

/// Instrument, optimise and strip a module, with the command line of wasm-opt
#[derive(clap::Parser)]
#[command(display_name = "wasm-opt", version = VERSION, after_help = EXAMPLES, args_override_self = true)]
pub struct CommandLine {
    /// The module, as .wasm or .wat
    pub input: PathBuf,
    /// Where to write the result, which may be the input; - is stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write the text format
    #[arg(short = 'S', long, conflicts_with = "output_source_map")]
    pub emit_text: bool,
    /// Print the result in the text format
    #[arg(long)]
    pub print: bool,
    /// Print INDEX:NAME for each function of the result, or with =FILE write that
    #[arg(long, visible_alias = "symbolmap")]
    pub print_function_map: bool,
    /// The FILE of `--print-function-map=FILE`
    #[arg(long, value_name = "FILE", hide = true)]
    pub function_map_file: Option<PathBuf>,
    /// Make the module able to suspend and resume
    #[arg(long)]
    asyncify: bool,
    /// Run the threads of a module for wasm32-wasip1-threads on one; implies --asyncify
    #[arg(long)]
    green_threads: bool,
    /// Let this number choose the schedule of green threads, which it implies, to show races
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Turn legacy exception handling into try_table and exnref
    #[arg(long, visible_alias = "translate-to-exnref", aliases = ["translate-to-new-eh", "experimental-new-eh"])]
    emit_exnref: bool,
    #[arg(long, value_name = "KEY[@VALUE]", help = "An option of --asyncify", long_help = pass_args::help())]
    pass_arg: Vec<String>,
    /// Optimise: -O1 or -O2, -O3 or -O4 for speed, -O, -Os or -Oz for size
    #[arg(short = 'O', value_name = "LEVEL", value_parser = level_parser())]
    level: Option<OptLevel>,
    /// How hard to optimise for speed, from 0 to 4, in place of what -O says
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=4))]
    optimize_level: Option<u8>,
    /// How hard to optimise for size, from 0 to 2, likewise
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(..=2))]
    shrink_level: Option<u8>,
    /// Leave no value on the operand stack across statements
    #[arg(long)]
    no_stack_ir: bool,
    /// Print no notes
    #[arg(short, long)]
    pub quiet: bool,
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
    optimiser: OptimiserArgs,
    #[command(flatten)]
    inlining: InliningArgs,
    #[command(flatten)]
    strip: StripArgs,
    #[command(flatten)]
    emscripten: EmscriptenArgs,
    /// Where source maps come from and go
    #[command(flatten)]
    pub source_maps: SourceMapArgs,
}

/// The flags that name source maps.
#[derive(clap::Args)]
#[command(next_help_heading = "Source maps")]
pub struct SourceMapArgs {
    /// The source map of the input
    #[arg(long, value_name = "FILE")]
    pub input_source_map: Option<PathBuf>,
    /// Where to write the source map of the result
    #[arg(long, value_name = "FILE", requires = "input_source_map")]
    pub output_source_map: Option<PathBuf>,
    /// Where the result says that its source map is
    #[arg(long, value_name = "URL", requires = "output_source_map")]
    pub output_source_map_url: Option<String>,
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

/// Why a command line asks for no work.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// It is malformed, or asks for `--help` or `--version`. This holds the text to print and the exit code.
    #[error(transparent)]
    Usage(clap::Error),
    /// It names a pass or a flag that fermata lacks.
    #[error(transparent)]
    Unsupported(#[from] Mistake),
}

/// Parses the arguments that follow the name of the `program`. [`Division`] can first take out those that are Binaryen's.
pub fn parse(program: &'static str, arguments: &[OsString]) -> Result<CommandLine, ParseError> {
    let command = CommandLine::command().bin_name(program).no_binary_name(true);
    let matches = command.try_get_matches_from(spelling::conventional(&with_default_level(arguments))?);
    matches.and_then(|matches| CommandLine::from_arg_matches(&matches)).map_err(|error| {
        match (error.kind(), error.get(ContextKind::InvalidArg).map(ToString::to_string)) {
            (ErrorKind::UnknownArgument, Some(flag)) if flag.starts_with('-') => spelling::unsupported(&flag).into(),
            _ => ParseError::Usage(error),
        }
    })
}

impl CommandLine {
    /// Whether it has `--asyncify`, or a flag that implies that.
    pub fn instruments(&self) -> bool {
        self.asyncify || self.green_threads || self.seed.is_some()
    }

    /// Whether it asks for a function map, printed or in a file.
    pub fn lists_functions(&self) -> bool {
        self.print_function_map || self.function_map_file.is_some()
    }

    /// Whether it asks why each function is instrumented.
    pub fn is_verbose(&self) -> bool {
        PassArgs::parse(&self.pass_arg).is_ok_and(|arguments| arguments.has("verbose"))
    }

    /// What it asks of the transformation, apart from source maps.
    ///
    /// `read` fetches a list that is given as `@FILE`, and the file of `--graph-file`.
    pub fn options(&self, read: impl Fn(&Path) -> io::Result<String>) -> Result<Options, Mistake> {
        let options = self
            .passive_options(&read)?
            .instrument(self.instruments())
            .green_threads(self.green_threads)
            .emit_exnref(self.emit_exnref)
            .level(level::adjusted(self.level.unwrap_or_default(), self.optimize_level, self.shrink_level))
            .multi_value(!self.disable_multivalue)
            .allow_damaged_runtime(self.allow_damaged_runtime)
            .inline_limits(self.inlining.limits());
        let arguments = PassArgs::parse(&self.pass_arg)?;
        let options = self.optimiser.apply(options, arguments.has(pass_args::IMMUTABLE_TABLE));
        let options = if self.no_stack_ir { options.skip_pass(Pass::StackIr) } else { options };
        let options = self.seed.into_iter().fold(options, Options::seed);
        let options = self.strategy.into_iter().fold(options, Options::force_strategy);
        self.emscripten.apply(options, arguments.has(pass_args::SIDE_MODULE), read)
    }

    /// The part of that which changes no code: the lists, and what to strip. It is for the steps around a run of Binaryen.
    pub fn passive_options(&self, read: impl Fn(&Path) -> io::Result<String>) -> Result<Options, Mistake> {
        let is_text = self.emit_text || (self.print && self.output.is_none());
        let names = match (self.strip.strip_debug, self.strip.debuginfo || is_text) {
            (true, _) => KeepNames::Never,
            (_, true) => KeepNames::Always,
            _ => KeepNames::UntilInstrumented,
        };
        let options = Options::new()
            .instrument(false)
            .no_inline(&self.inlining.no_inline)
            .names(names)
            .list_names(self.lists_functions())
            // DWARF counts bytes, and assembling the text may give other ones.
            .strip_debug(self.strip.strip_debug || is_text)
            .shorten_numbers(is_text)
            .strip_dwarf(self.strip.strip_dwarf)
            .strip_producers(self.strip.strip_producers)
            .strip_target_features(self.strip.strip_target_features)
            .strip_toolchain_annotations(self.strip.strip_toolchain_annotations);
        PassArgs::parse(&self.pass_arg)?.apply(options, read)
    }

    /// Whether it asks for shorter names of imports, which its caller then needs to be told.
    pub fn minifies(&self) -> bool {
        self.emscripten.minify().is_some()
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

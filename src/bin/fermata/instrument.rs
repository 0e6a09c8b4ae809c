//! `fermata instrument`, and the options that other commands share with it.

use std::path::PathBuf;
use std::process::ExitCode;

use wasm_fermata::wasm_opt::{OptimiserArgs, SourceMapArgs, level_parser, list_entries};
use wasm_fermata::{Globals, KeepNames, OptLevel, Options, Output, Strategy};

use crate::job::{self, Job};
use crate::{files, terminal};

const EXAMPLES: &str = "\
A PATTERN or FUNCTION may have * wildcards, list several entries between commas, or be @FILE.

Examples:
  fermata instrument app.wasm -o out.wasm
  fermata instrument app.wasm -o out.wasm -O2 --blocking env.sleep --blocking 'net.*'
  fermata instrument app.wasm -o app.wasm --remove @never-suspends.txt --asserts";

/// Make a module able to suspend and resume
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// Where to write the result, which may be the input; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Say why each function is instrumented
    #[arg(short, long)]
    verbose: bool,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// Drop names, DWARF and the source map's URL
    #[arg(long)]
    strip_debug: bool,
    #[command(flatten)]
    transform: TransformArgs,
    #[command(flatten)]
    source_maps: SourceMapArgs,
}

// The options that `instrument`, `run`, `explain` and `verify` share.
#[derive(clap::Args)]
pub struct TransformArgs {
    /// Only imports whose `module.name` matches block; by default all do
    #[arg(long, value_name = "PATTERN", help_heading = WHAT_SUSPENDS)]
    blocking: Vec<String>,
    /// No import blocks, apart from `asyncify.*` and those given to --blocking
    #[arg(long, help_heading = WHAT_SUSPENDS)]
    ignore_imports: bool,
    /// Assume that no indirect call suspends
    #[arg(long, help_heading = WHAT_SUSPENDS)]
    ignore_indirect: bool,
    /// Instrument this function too, and its callers
    #[arg(long, value_name = "FUNCTION", help_heading = WHAT_SUSPENDS)]
    add: Vec<String>,
    /// Never instrument this function
    #[arg(long, value_name = "FUNCTION", help_heading = WHAT_SUSPENDS)]
    remove: Vec<String>,
    /// Instrument exactly these functions
    #[arg(long, value_name = "FUNCTION", help_heading = WHAT_SUSPENDS)]
    only: Vec<String>,
    /// Trap when an unwind reaches a call that was assumed not to suspend
    #[arg(long, help_heading = WHAT_SUSPENDS)]
    asserts: bool,

    /// Run the threads of a module for wasm32-wasip1-threads on one, so that any engine can
    #[arg(long, help_heading = THREADS)]
    green_threads: bool,
    /// Let this number choose the schedule of green threads, which it implies, to show races
    #[arg(long, value_name = "N", help_heading = THREADS)]
    pub seed: Option<u64>,

    /// Optimise: -O1 or -O2, -O3 for speed, -Os or -Oz for size
    #[arg(short = 'O', value_name = "LEVEL", value_parser = level_parser(), overrides_with = "level", help_heading = CODE)]
    level: Option<OptLevel>,
    /// Never inline this function
    #[arg(long, value_name = "FUNCTION", help_heading = CODE)]
    no_inline: Vec<String>,
    /// Add no function with several results, for engines without multi-value
    #[arg(long, help_heading = CODE)]
    disable_multivalue: bool,
    /// Turn legacy exception handling into try_table and exnref
    #[arg(long, visible_alias = "translate-to-exnref", help_heading = CODE)]
    emit_exnref: bool,
    /// Accept a runtime that looks damaged by another tool's inlining
    #[arg(long, help_heading = CODE)]
    allow_damaged_runtime: bool,
    /// Do not check the C stacks of tasks for overflow
    #[arg(long, help_heading = CODE)]
    no_stack_checks: bool,
    #[arg(long, hide = true)]
    strategy: Option<Strategy>,

    /// The exported memory that holds buffers, if there are several; by default `memory`
    #[arg(long, value_name = "EXPORT", help_heading = STATE)]
    memory: Option<String>,
    /// Add a memory for buffers, exported as `asyncify_memory`
    #[arg(long, value_name = "PAGES", help_heading = STATE)]
    secondary_memory: Option<u64>,
    /// Import the state as `env.__asyncify_state` and `env.__asyncify_data`, for dynamic linking
    #[arg(long, conflicts_with = "export_globals", help_heading = STATE)]
    import_globals: bool,
    /// Export the state as `__asyncify_state` and `__asyncify_data`
    #[arg(long, help_heading = STATE)]
    export_globals: bool,

    #[command(flatten)]
    optimiser: OptimiserArgs,
}

const WHAT_SUSPENDS: &str = "What can suspend";
const THREADS: &str = "Threads";
const CODE: &str = "Generated code";
const STATE: &str = "Buffers and state";

impl TransformArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        let entries = |lists: &[String]| {
            let lists = lists.iter().map(|list| list_entries(list, files::read_list));
            lists.collect::<Result<Vec<_>, _>>().map(|lists| lists.concat())
        };
        let mut options = Options::new()
            .blocking(entries(&self.blocking)?)
            .ignore_imports(self.ignore_imports)
            .ignore_indirect(self.ignore_indirect)
            .add_functions(entries(&self.add)?)
            .remove_functions(entries(&self.remove)?)
            .only_functions(entries(&self.only)?)
            .asserts(self.asserts)
            .green_threads(self.green_threads)
            .level(self.level.unwrap_or_default())
            .no_inline(entries(&self.no_inline)?)
            .stack_checks(!self.no_stack_checks)
            .emit_exnref(self.emit_exnref)
            .multi_value(!self.disable_multivalue)
            .allow_damaged_runtime(self.allow_damaged_runtime);
        if let Some(seed) = self.seed {
            options = options.seed(seed);
        }
        if let Some(strategy) = self.strategy {
            options = options.force_strategy(strategy);
        }
        if let Some(export) = &self.memory {
            options = options.memory(export);
        }
        if let Some(pages) = self.secondary_memory {
            options = options.secondary_memory(pages);
        }
        Ok(self.optimiser.apply(options, false).globals(match (self.import_globals, self.export_globals) {
            (true, _) => Globals::Imported,
            (_, true) => Globals::Exported,
            _ => Globals::Private,
        }))
    }
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let mut options = args.transform.options()?;
    if args.strip_debug {
        options = options.strip_debug(true).names(KeepNames::Never);
    }
    let job = Job { input: &args.input, source_maps: &args.source_maps };
    let input = job.read()?;
    let output = job.transform(&input, options)?;
    terminal::warnings(&output.report.warnings);
    if args.verbose {
        job::causes(&output.report).for_each(|cause| terminal::line(&cause));
    }
    job.write(&args.output, &output.wasm, output.source_map.as_deref())?;
    if !args.quiet {
        terminal::line(&summary(input.wasm.len(), &output));
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(input_size: usize, output: &Output) -> String {
    let report = &output.report;
    let (instrumented, all, size) = (report.instrumented.len(), report.functions, output.wasm.len());
    let scheduler = if report.scheduler_linked { " and linked the scheduler" } else { "" };
    let growth = (size as f64 / input_size as f64 - 1.0) * 100.0;
    format!("instrumented {instrumented} of {all} functions{scheduler}; {input_size} -> {size} bytes ({growth:+.1}%)")
}

//! Measures fermata beside Binaryen, and prints Markdown tables that set each figure against its target.
//!
//! A missed target is marked and counted. A program that behaves differently is an error.

mod calls;
mod chart;
mod checkpoints;
mod code;
mod cost;
mod emscripten;
mod heap;
mod large;
mod optimiser;
mod race;
mod scaling;
mod setup;
mod stack;
mod subject;
mod switch;
mod table;
mod task_switch;
mod tasks;
mod threads;
mod tool;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use setup::{Bench, Level};

/// Measures fermata beside Binaryen.
#[derive(Parser)]
#[command(args_override_self = true)]
#[command(after_help = "Example:\n  scripts/bench.sh size run --programs lua,quickjs --levels none,O3 --reuse")]
struct Args {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// The programs of the corpus to transform and run
    #[arg(long, value_delimiter = ',', default_value = "lua,sqlite,cxx,quickjs,zstd")]
    programs: Vec<String>,
    /// The optimisation levels to compare
    #[arg(long, value_delimiter = ',', default_value = "none,O2,O3,Oz")]
    levels: Vec<Level>,
    /// Each time comes from this many rounds
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Take Binaryen's outputs and costs, and machine code that is not fermata's, from an earlier run
    #[arg(long)]
    reuse: bool,
    /// The binary to measure
    #[arg(long, value_name = "PATH")]
    fermata: PathBuf,
    /// Draw the results of `run` as an SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// Code size, plain and gzipped
    Size,
    /// Run time and peak buffer on wasmtime
    Run,
    /// Run time on Node
    Node,
    /// The engines' compile time
    Compile,
    /// How deep a program can recurse
    Stack,
    /// A switch through eight frames
    Switch,
    /// The scheduler's size, switches and scaling
    Tasks,
    /// A switch between tasks at any depth, beside JSPI and fibers
    TaskSwitch,
    /// Green threads beside real ones
    Threads,
    /// Running with --checkpoint, saving and restoring
    Checkpoints,
    /// 10,000 suspended calls, beside wasmtime's fibers
    Calls,
    /// The tool's own CPU time and memory
    Tool,
    /// Functions of 3,000 and 30,000 parts
    Scaling,
    /// The optimiser alone, beside Binaryen's
    Optimiser,
    /// Builds with emcc, beside stock ones
    Emscripten,
    /// Allocations that move to the stack
    Heap,
    /// Yosys and nextpnr under suspension
    Large,
}

fn main() -> Result<()> {
    if let Some(served) = cost::serve_as_helper().or_else(calls::serve_as_helper) {
        return served;
    }
    let args = Args::parse();
    let sections = if args.sections.is_empty() { Section::value_variants() } else { &args.sections };
    let bench = Bench::new(&args)?;
    let mut comparison = code::Comparison::new(&bench);
    for section in sections {
        match section {
            Section::Size => comparison.size(),
            Section::Run => comparison.run_on_wasmtime(args.chart.as_deref()),
            Section::Node => comparison.run_on_node(),
            Section::Compile => comparison.compile(),
            Section::Stack => stack::run(&bench),
            Section::Switch => switch::run(&bench),
            Section::Tasks => tasks::run(&bench),
            Section::TaskSwitch => task_switch::run(&bench),
            Section::Threads => threads::run(&bench),
            Section::Checkpoints => checkpoints::run(&bench),
            Section::Calls => calls::run(&bench),
            Section::Tool => tool::run(&bench),
            Section::Scaling => scaling::run(&bench),
            Section::Optimiser => optimiser::run(&bench),
            Section::Emscripten => emscripten::measure(&bench),
            Section::Heap => heap::run(&bench),
            Section::Large => large::run(&bench),
        }?;
    }
    println!("{}", bench.targets);
    Ok(())
}

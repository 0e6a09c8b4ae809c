//! `fermata run`.

pub mod checkpoint;
pub mod engine;
mod seeds;
mod signals;
mod timeout;

use std::ops::RangeInclusive;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::host::{Linker, Program};
use wasm_fermata::wasi::{Command, I32Exit};
use wasmparser::{Parser, Payload, TypeRef};
use wasmtime::{Engine, Trap, WasmBacktrace};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;

use crate::instrument::TransformArgs;
use crate::wasi::WasiArgs;
use crate::{files, terminal};
use checkpoint::{StopArgs, Stopper};
use engine::EngineArgs;

/// As in `wasmtime run`.
const TRAP_EXIT_CODE: u8 = 134;

const AFTER_HELP: &str = "\
Exit codes:
  The program's own, or 120 after a checkpoint, 121 for a deadlock, 122 for an overflow, 123 for a misuse
  of the scheduler, 124 for a timeout, and 134 for a trap. A module that cannot be loaded gives 1.

Examples:
  fermata run examples/tasks.wat
  fermata run --dir . --env HOME --timeout 30s app.wasm --verbose input.txt
  fermata run --seeds 1..100 threads.wasm
  fermata run --dir . --timeout 50m --checkpoint job.checkpoint app.wasm";

/// Run a WASI program, and instrument it first if it needs that
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The module, as .wasm or .wat, and then the program's arguments
    #[arg(value_name = "MODULE [ARGS]", required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// Run it once for each of these seeds, and stop at the first that fails
    #[arg(long, value_name = "FIRST..LAST", value_parser = seeds::parse, conflicts_with_all = ["seed", "checkpoint"])]
    seeds: Option<RangeInclusive<u64>>,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    stop: StopArgs,
    #[command(flatten)]
    wasi: WasiArgs,
    #[command(flatten)]
    transform: TransformArgs,
}

enum Runnable {
    Plain(Command),
    /// It runs under the driver, which can stop it anywhere.
    Interruptible(Linker<()>, Box<Program<()>>),
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (path, arguments) = (Path::new(&args.command[0]), &args.command[1..]);
    let stopper = Stopper::new(&args.stop)?;
    let input = files::read(path, files::MODULE)?;
    let context = || args.wasi.context(path, arguments);
    let ended = |result: wasmtime::Result<()>| result.map_or_else(|error| stopped(&error), |()| ExitCode::SUCCESS);
    args.engine.run(|engine| {
        let runnable = runnable(engine, &input, &args, stopper.saves()).with_context(|| path.display().to_string())?;
        match (runnable, args.seeds.clone(), args.transform.seed) {
            (Runnable::Plain(command), Some(seeds), _) => {
                let stdin = seeds::repeatable_input().context("cannot read stdin")?;
                seeds::try_each(seeds, args.stop.timeout, |seed| {
                    let mut context = args.wasi.builder(path, arguments)?;
                    if let Some(bytes) = &stdin {
                        context.stdin(MemoryInputPipe::new(bytes.clone()));
                    }
                    Ok(ended(command.run_with_seed(context.build_p1(), seed)))
                })
            }
            (Runnable::Plain(command), None, seed) => {
                let context = context()?;
                stopper.start_clock();
                Ok(ended(if let Some(seed) = seed {
                    command.run_with_seed(context, seed)
                } else {
                    command.run(context)
                }))
            }
            (Runnable::Interruptible(linker, program), ..) => {
                let store = checkpoint::store(&linker, context()?)?;
                stopper.drive(async {
                    stopper.starting(|| program.instantiate(store))?.call_until("_start", (), &stopper.trigger).await
                })
            }
        }
    })
}

/// Compiles the module. It is instrumented if it is to be saved, or has imports that only fermata provides.
fn runnable(engine: &Engine, input: &[u8], args: &Args, is_saved: bool) -> anyhow::Result<Runnable> {
    let (mut binary, mut options) = (wasm_fermata::to_binary(input)?, args.transform.options()?.emit_exnref(true));
    let needs = Needs::of(&binary).map_err(wasm_fermata::Error::from)?;
    if needs.threads {
        options = options.green_threads(true);
    }
    if let Some(seeds) = &args.seeds {
        options = options.seed(*seeds.start());
    }
    if is_saved {
        let linker = checkpoint::linker(engine)?;
        let program = linker.compile(&binary, options.interruptible(true))?;
        program.check_command()?;
        terminal::warnings(&program.output().report.warnings);
        return Ok(Runnable::Interruptible(linker, Box::new(program)));
    }
    if needs.runtime || needs.threads {
        let output = wasm_fermata::transform(&binary, &options)?;
        terminal::warnings(&output.report.warnings);
        let (path, flag) = (&args.command[0], if needs.threads { " --green-threads" } else { "" });
        terminal::line(&format!(
            "note: instrumented {path} in memory; to run it elsewhere, write it out with `fermata instrument{flag}`"
        ));
        binary = output.wasm.into();
    }
    let command = Command::load_for(engine, &binary, show)?;
    if (args.seeds.is_some() || args.transform.seed.is_some()) && !command.takes_seeds() {
        const HELP: &str = "run the module as it was linked for wasm32-wasip1-threads, or instrument that with --seed";
        return Err(terminal::mistake("it has no threads whose schedule a seed could choose", HELP));
    }
    Ok(Runnable::Plain(command))
}

/// What a module imports that only instrumenting provides.
#[derive(Default)]
struct Needs {
    runtime: bool,
    threads: bool,
}

impl Needs {
    fn of(binary: &[u8]) -> wasmparser::Result<Self> {
        let mut needs = Self::default();
        for payload in Parser::new(0).parse_all(binary) {
            let Payload::ImportSection(section) = payload? else { continue };
            for import in section.into_imports() {
                let import = import?;
                needs.runtime |= matches!(import.module, "fermata" | "asyncify");
                needs.threads |= (import.module, import.name) == ("wasi", "thread-spawn")
                    || matches!(import.ty, TypeRef::Memory(memory) if memory.shared);
            }
        }
        Ok(needs)
    }
}

/// A process keeps only the low byte, which must not turn a failure into a success.
fn exited(code: i32) -> ExitCode {
    ExitCode::from((code as u8).max(u8::from(code != 0)))
}

/// Reports why a program did not return, unless it chose to exit.
fn stopped(error: &wasmtime::Error) -> ExitCode {
    if let Some(&I32Exit(code)) = error.downcast_ref() {
        return exited(code);
    }
    terminal::line(&format!("error: {}", error.root_cause()));
    error.downcast_ref().into_iter().for_each(show);
    if error.downcast_ref() == Some(&Trap::StackOverflow) {
        terminal::line("help: this is an overflow of the engine's own stack; raise --engine-stack");
    }
    ExitCode::from(TRAP_EXIT_CODE)
}

fn show(backtrace: &WasmBacktrace) {
    backtrace.to_string().lines().skip(1).for_each(terminal::line);
}

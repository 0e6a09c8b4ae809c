//! `fermata run`.

pub mod checkpoint;
mod signals;
mod timeout;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::host::{Linker, Program};
use wasm_fermata::wasi::{Command, I32Exit};
use wasmparser::{Parser, Payload};
use wasmtime::Trap;

use crate::instrument::TransformArgs;
use crate::wasi::WasiArgs;
use crate::{files, terminal};
use checkpoint::{StopArgs, Stopper};

/// As in `wasmtime run`.
const TRAP_EXIT_CODE: u8 = 134;

const AFTER_HELP: &str = "\
Exit codes:
  The program's own, or 120 after a checkpoint, 121 for a deadlock, 122 for an overflow, 123 for a misuse
  of the scheduler, 124 for a timeout, and 134 for a trap. A module that cannot be loaded gives 1.

Examples:
  fermata run examples/tasks.wat
  fermata run --dir . --env HOME --timeout 30s app.wasm --verbose input.txt
  fermata run --dir . --timeout 50m --checkpoint job.checkpoint app.wasm";

/// Run a WASI program, and instrument it first if it needs that
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The module, as .wasm or .wat, and then the program's arguments
    #[arg(value_name = "MODULE [ARGS]", required = true, trailing_var_arg = true)]
    command: Vec<String>,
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
    let in_module = || path.display().to_string();
    let stopper = Stopper::new(args.stop)?;
    let input = files::read(path, files::MODULE)?;
    let runnable = runnable(path, &input, &args.transform, stopper.saves()).with_context(in_module)?;
    let context = args.wasi.context(path, arguments)?;
    match runnable {
        Runnable::Plain(command) => {
            stopper.start_clock();
            Ok(command.run(context).map_or_else(|error| stopped(&error), |()| ExitCode::SUCCESS))
        }
        Runnable::Interruptible(linker, program) => {
            let store = checkpoint::store(&linker, context)?;
            stopper.drive(async { program.instantiate(store)?.call_until("_start", (), &stopper.trigger).await })
        }
    }
}

/// Compiles the module. It is instrumented if it is to be saved, or has imports that only fermata provides.
fn runnable(path: &Path, input: &[u8], transform: &TransformArgs, is_saved: bool) -> anyhow::Result<Runnable> {
    let (binary, options) = (wasm_fermata::to_binary(input)?, transform.options()?.emit_exnref(true));
    if is_saved {
        let linker = checkpoint::linker()?;
        let program = linker.compile(&binary, options.interruptible(true))?;
        program.check_command()?;
        terminal::warnings(&program.output().report.warnings);
        return Ok(Runnable::Interruptible(linker, Box::new(program)));
    }
    if !needs_instrumenting(&binary).map_err(wasm_fermata::Error::from)? {
        return Ok(Runnable::Plain(Command::load(&binary)?));
    }
    let output = wasm_fermata::transform(&binary, &options)?;
    terminal::warnings(&output.report.warnings);
    terminal::line(&format!(
        "note: instrumented {} in memory; to run it elsewhere, write it out with `fermata instrument`",
        path.display()
    ));
    Ok(Runnable::Plain(Command::load(&output.wasm)?))
}

fn needs_instrumenting(binary: &[u8]) -> wasmparser::Result<bool> {
    for payload in Parser::new(0).parse_all(binary) {
        let Payload::ImportSection(section) = payload? else { continue };
        for import in section.into_imports() {
            if matches!(import?.module, "fermata" | "asyncify") {
                return Ok(true);
            }
        }
    }
    Ok(false)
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
    if let Some(backtrace) = error.downcast_ref::<wasmtime::WasmBacktrace>() {
        backtrace.to_string().lines().skip(1).for_each(terminal::line);
    }
    if error.downcast_ref() == Some(&Trap::StackOverflow) {
        terminal::line("help: this is an overflow of the engine's own stack; make the recursion shallower");
    }
    ExitCode::from(TRAP_EXIT_CODE)
}

//! `fermata run`.

mod timeout;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use wasm_fermata::wasi::{Command, I32Exit};
use wasmparser::{Parser, Payload};
use wasmtime::Trap;

use crate::instrument::TransformArgs;
use crate::wasi::WasiArgs;
use crate::{files, terminal};

/// As in `wasmtime run`.
const TRAP_EXIT_CODE: u8 = 134;

const AFTER_HELP: &str = "\
Exit codes:
  The program's own, or 121 for a deadlock, 122 for an overflow, 123 for a misuse of the scheduler,
  124 for a timeout, and 134 for a trap. A module that cannot be loaded gives 1.

Examples:
  fermata run examples/tasks.wat
  fermata run --dir . --env HOME --timeout 30s app.wasm --verbose input.txt";

/// Run a WASI program, and instrument it first if it needs that
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The module, as .wasm or .wat, and then the program's arguments
    #[arg(value_name = "MODULE [ARGS]", required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// Stop the program after this long: seconds, or a number with ms, s, m or h
    #[arg(long, value_name = "DURATION", value_parser = timeout::parse)]
    timeout: Option<Duration>,
    #[command(flatten)]
    wasi: WasiArgs,
    #[command(flatten)]
    transform: TransformArgs,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (path, arguments) = (Path::new(&args.command[0]), &args.command[1..]);
    let in_module = || path.display().to_string();
    let input = files::read(path, files::MODULE)?;
    let wasm = runnable(path, &input, &args.transform).with_context(in_module)?;
    let command = Command::load(&wasm).with_context(in_module)?;
    let context = args.wasi.context(path, arguments)?;
    if let Some(limit) = args.timeout {
        timeout::start(limit);
    }
    Ok(command.run(context).map_or_else(|error| stopped(&error), |()| ExitCode::SUCCESS))
}

/// The module as a binary, instrumented if it has imports that only fermata provides.
fn runnable(path: &Path, input: &[u8], transform: &TransformArgs) -> anyhow::Result<Vec<u8>> {
    let binary = wasm_fermata::to_binary(input)?;
    if !needs_instrumenting(&binary).map_err(wasm_fermata::Error::from)? {
        return Ok(binary.into_owned());
    }
    let output = wasm_fermata::transform(&binary, &transform.options()?)?;
    terminal::warnings(&output.report.warnings);
    terminal::line(&format!(
        "note: instrumented {} in memory; to run it elsewhere, write it out with `fermata instrument`",
        path.display()
    ));
    Ok(output.wasm)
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

/// Reports why a program did not return, unless it chose to exit.
fn stopped(error: &wasmtime::Error) -> ExitCode {
    if let Some(&I32Exit(code)) = error.downcast_ref() {
        // A process keeps only the low byte, which must not turn a failure into a success.
        return ExitCode::from((code as u8).max(u8::from(code != 0)));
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

//! The `fermata` command, which is also `wasm-opt`, `wasm-metadce` or `wasm2js` when it is called by that name.

mod binaryen;
mod completions;
mod explain;
mod files;
mod header;
mod instrument;
mod job;
mod opt;
mod progress;
#[cfg(feature = "run")]
mod resume;
#[cfg(feature = "run")]
mod run;
mod setup;
#[cfg(feature = "run")]
mod snapshot;
mod terminal;
#[cfg(feature = "run")]
mod verify;
#[cfg(feature = "run")]
mod wasi;
mod wasm2js;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use wasm_fermata::wasm_opt;

/// The passes allocate small objects on every thread, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  fermata instrument app.wasm -o out.wasm --blocking env.sleep
  fermata opt app.wasm --asyncify -O2 -o out.wasm
  fermata setup emscripten .fermata
  fermata run examples/tasks.wat
  fermata explain app.wasm main";

/// Lets a WebAssembly program pause and resume on any engine.
#[derive(Parser)]
#[command(name = "fermata", version, after_help = EXAMPLES)]
enum Command {
    Instrument(instrument::Args),
    Opt(opt::Args),
    #[cfg(feature = "run")]
    Run(run::Args),
    #[cfg(feature = "run")]
    Resume(resume::Args),
    Explain(explain::Args),
    #[cfg(feature = "run")]
    Verify(verify::Args),
    #[cfg(feature = "run")]
    Snapshot(snapshot::Args),
    Setup(setup::Args),
    Header(header::Args),
    Completions(completions::Args),
    #[command(skip)]
    Wasm2js(wasm2js::Args),
}

fn main() -> ExitCode {
    parse(&std::env::args_os().collect::<Vec<_>>()).and_then(dispatch).unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::FAILURE
    })
}

fn parse(arguments: &[OsString]) -> anyhow::Result<Command> {
    let program = Path::new(arguments.first().map_or(Default::default(), OsString::as_os_str));
    let is_called = |name: &str| program.file_stem().is_some_and(|stem| stem == name);
    match arguments {
        [_, rest @ ..] if let Some(name) = ["wasm-opt", "wasm-metadce"].into_iter().find(|name| is_called(name)) => {
            opt::parse(name, rest, setup::binaryen_behind(program)?).map(Command::Opt)
        }
        [_, rest @ ..] if is_called("wasm2js") => wasm2js::parse(program, rest).map(Command::Wasm2js),
        [_, command, rest @ ..] if command == "opt" => opt::parse("fermata opt", rest, None).map(Command::Opt),
        [_, command, ..] if ["instrument", "explain", "verify"].iter().any(|name| command == name) => {
            Ok(Command::parse_from(wasm_opt::with_default_level(arguments)))
        }
        _ => Ok(Command::parse_from(arguments)),
    }
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Instrument(args) => instrument::main(args),
        Command::Opt(args) => opt::main(args),
        #[cfg(feature = "run")]
        Command::Run(args) => run::main(args),
        #[cfg(feature = "run")]
        Command::Resume(args) => resume::main(args),
        Command::Explain(args) => explain::main(args),
        #[cfg(feature = "run")]
        Command::Verify(args) => verify::main(args),
        #[cfg(feature = "run")]
        Command::Snapshot(args) => snapshot::main(args),
        Command::Setup(args) => setup::main(args),
        Command::Wasm2js(args) => wasm2js::main(args),
        Command::Header(args) => header::main(args),
        Command::Completions(args) => completions::main(args),
    }
}

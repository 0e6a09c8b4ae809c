//! The `fermata` command.

mod explain;
mod files;
mod header;
mod instrument;
#[cfg(feature = "run")]
mod run;
mod terminal;
#[cfg(feature = "run")]
mod verify;

use std::process::ExitCode;

use clap::Parser;

/// Lets a WebAssembly program pause and resume on any engine.
#[derive(Parser)]
#[command(name = "fermata", version)]
enum Command {
    Instrument(instrument::Args),
    #[cfg(feature = "run")]
    Run(run::Args),
    Explain(explain::Args),
    #[cfg(feature = "run")]
    Verify(verify::Args),
    Header(header::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Instrument(args) => instrument::main(args),
        #[cfg(feature = "run")]
        Command::Run(args) => run::main(args),
        Command::Explain(args) => explain::main(args),
        #[cfg(feature = "run")]
        Command::Verify(args) => verify::main(args),
        Command::Header(args) => header::main(args),
    };
    outcome.unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::FAILURE
    })
}

//! `fermata snapshot`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::host::{Error, upgrade_snapshot};

use crate::files::{self, Kind};
use crate::terminal::mistake;

const SNAPSHOT: Kind = Kind("snapshot");

/// Work on the files that the library saves suspended programs in
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Convert a snapshot of format 1, so that this release and every later one can restore it
    #[command(
        after_help = "Example:\n  fermata snapshot upgrade old.snapshot --module instrumented.wasm -o new.snapshot"
    )]
    Upgrade {
        /// The snapshot
        old: PathBuf,
        /// The module that it belongs to: `Program::output().wasm`, from the release that saved it
        #[arg(long, value_name = "INSTRUMENTED")]
        module: PathBuf,
        /// Where to write the result
        #[arg(short, long, value_name = "NEW")]
        output: PathBuf,
    },
}

pub fn main(Args { command: Command::Upgrade { old, module, output } }: Args) -> anyhow::Result<ExitCode> {
    let new = match upgrade_snapshot(&files::read(&old, SNAPSHOT)?, &files::read(&module, files::MODULE)?) {
        Err(Error::ForeignSnapshot) => {
            let message = format!("{} is not the module that {} was saved from", module.display(), old.display());
            return Err(mistake(
                message,
                "give `Program::output().wasm`, from the release and the options that saved it",
            ));
        }
        result => result.with_context(|| old.display().to_string())?,
    };
    files::write(&[(&output, SNAPSHOT, &new)]).map(|()| ExitCode::SUCCESS)
}

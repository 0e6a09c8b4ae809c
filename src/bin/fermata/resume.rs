//! `fermata resume`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::files;
use crate::run::checkpoint::{self, CHECKPOINT, StopArgs, Stopper};
use crate::run::engine::EngineArgs;
use crate::wasi::DirectoryArgs;

const AFTER_HELP: &str = "\
The checkpoint has the program, its arguments and its environment. It is code: resume only one that you trust.
The exit codes are those of `fermata run`.

Example:
  fermata resume --dir . --timeout 50m --checkpoint job.checkpoint job.checkpoint";

/// Go on with a program that `fermata run --checkpoint` has saved
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The checkpoint
    file: PathBuf,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    stop: StopArgs,
    #[command(flatten)]
    directories: DirectoryArgs,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let stopper = Stopper::new(&args.stop)?;
    args.engine.run(|engine| {
        let linker = checkpoint::linker(engine)?;
        let store = checkpoint::store(&linker, args.directories.builder()?.build_p1())?;
        let call = linker.restore::<(), ()>(store, &files::read(&args.file, CHECKPOINT)?);
        let call = call.with_context(|| format!("cannot resume {}", args.file.display()))?;
        stopper.drive(call.finish_until(&stopper.trigger))
    })
}

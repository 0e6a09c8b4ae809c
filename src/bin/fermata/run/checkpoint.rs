//! `--checkpoint`: runs a program under the library's driver, and saves it when time is up or a signal comes.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Context;
use wasm_fermata::host::{Data, Ending, Error, Linker, Trigger, Wasi, is_snapshot};
use wasm_fermata::wasi::WasiP1Ctx;
use wasmtime::{Engine, Store, Trap};

use super::{signals, timeout};
use crate::files::{self, Kind};
use crate::terminal::{self, mistake};

pub const CHECKPOINT: Kind = Kind("checkpoint");

/// Next to the scheduler's codes and that of a timeout.
const SAVED_EXIT_CODE: u8 = 120;

/// Saving seldom takes longer.
const PATIENCE: Duration = Duration::from_secs(10);

// The options that `run` and `resume` share.
#[derive(Clone, clap::Args)]
pub struct StopArgs {
    /// Stop the program after this long: seconds, or a number with ms, s, m or h
    #[arg(long, value_name = "DURATION", value_parser = timeout::parse)]
    pub timeout: Option<Duration>,
    /// At the timeout, SIGINT or SIGTERM, save the program to this file, for `fermata resume`
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

/// When a program stops, and where it is saved.
#[derive(Clone)]
pub struct Stopper {
    pub trigger: Trigger,
    is_starting: Arc<AtomicBool>,
    args: StopArgs,
}

impl Stopper {
    /// Call it before the process has a second thread.
    pub fn new(args: &StopArgs) -> anyhow::Result<Self> {
        let stopper = Self { trigger: Trigger::new(), is_starting: Arc::default(), args: args.clone() };
        if let Some(path) = &args.checkpoint {
            check_destination(path).with_context(|| format!("cannot save a checkpoint to {}", path.display()))?;
            let stopper = stopper.clone();
            signals::on_termination(move || stopper.request());
        }
        Ok(stopper)
    }

    pub fn saves(&self) -> bool {
        self.args.checkpoint.is_some()
    }

    /// Loading does not count towards the timeout, so that every run gets somewhere.
    pub fn start_clock(&self) {
        let (Some(limit), stopper) = (self.args.timeout, self.clone()) else { return };
        std::thread::spawn(move || {
            std::thread::sleep(limit);
            if stopper.saves() { stopper.request() } else { timeout::expire(limit) }
        });
    }

    /// Runs the module's start function, in which nothing can be saved.
    pub fn starting<T>(&self, instantiate: impl FnOnce() -> T) -> T {
        self.is_starting.store(true, SeqCst);
        let instance = instantiate();
        self.is_starting.store(false, SeqCst);
        instance
    }

    /// Runs a call that was made with the trigger.
    pub fn drive(&self, call: impl Future<Output = Result<Ending<(), ()>, Error>>) -> anyhow::Result<ExitCode> {
        self.start_clock();
        match (pollster::block_on(call), &self.args.checkpoint) {
            (Ok(Ending::Saved { snapshot, .. }), Some(path)) => {
                write(path, &snapshot)?;
                terminal::line(&format!("note: saved the program; go on with `fermata resume {}`", path.display()));
                Ok(ExitCode::from(SAVED_EXIT_CODE))
            }
            (Ok(_), _) => Ok(ExitCode::SUCCESS),
            (Err(Error::Exit(code)), Some(_)) if code as u8 == SAVED_EXIT_CODE => {
                terminal::line(&format!("note: the program exited with {code}, which would mean saved; giving 1"));
                Ok(ExitCode::FAILURE)
            }
            (Err(Error::Exit(code)), _) => Ok(super::exited(code)),
            (Err(Error::Trap(trap) | Error::StackOverflow(trap)), _) => Ok(super::stopped(&trap)),
            (Err(Error::TrapWhileSuspending(trap)), _) if trap.downcast_ref() == Some(&Trap::StackOverflow) => {
                Ok(super::stopped(&trap))
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    /// Asks for a checkpoint, and waits for the process to end.
    fn request(&self) {
        self.trigger.pull();
        for round in 0u64.. {
            let was_starting = self.is_starting.load(SeqCst);
            std::thread::sleep(PATIENCE);
            if was_starting && self.is_starting.load(SeqCst) {
                terminal::line("error: the module's start function is still running, and cannot be saved");
                terminal::line("help: do that work in `_start`");
                std::process::exit(timeout::EXIT_CODE);
            }
            if round == 0 {
                terminal::line(
                    "note: not saved yet; loading, large files, a slow call or a live reference can delay that",
                );
            }
        }
    }
}

pub fn linker(engine: &Engine) -> Result<Linker<()>, Error> {
    let mut linker = Linker::new(engine);
    linker.wasi()?;
    Ok(linker)
}

pub fn store(linker: &Linker<()>, context: WasiP1Ctx) -> anyhow::Result<Store<Data<()>>> {
    let stdin =
        same_file::Handle::stdin().and_then(|stdin| stdin.as_file().try_clone()).context("cannot read stdin")?;
    Ok(Store::new(linker.engine(), Data::new(()).with_wasi(Wasi::new(context).stdin(stdin).show_stacks(super::show))))
}

/// Finds out now what would otherwise lose all the program's work.
fn check_destination(path: &Path) -> anyhow::Result<()> {
    const HELP: &str = "name a new file, or an earlier checkpoint";
    let is_file = std::fs::metadata(path).map_or(path.file_name().is_some(), |found| found.is_file());
    if !is_file || files::is_stdout(path) {
        return Err(mistake("it is no ordinary file", HELP));
    }
    match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        opened => {
            let mut start = Vec::new();
            if opened?.take(20).read_to_end(&mut start)? > 0 && !is_snapshot(&start) {
                return Err(mistake("it holds something else", HELP));
            }
        }
    }
    Ok(tempfile::tempfile_in(directory(path)?).map(drop)?)
}

fn write(path: &Path, snapshot: &[u8]) -> anyhow::Result<()> {
    // It has all of the program's memory and environment, so a new file is for its owner alone.
    #[cfg(unix)]
    // SAFETY: this call has no conditions.
    unsafe {
        libc::umask(0o077)
    };
    files::write(&[(path, CHECKPOINT, snapshot)])?;
    // The new name lasts only once its directory is on disk.
    #[cfg(unix)]
    File::open(directory(path)?)?.sync_all().with_context(|| format!("cannot sync {}", path.display()))?;
    Ok(())
}

/// Where the file is, behind any symbolic link.
fn directory(path: &Path) -> std::io::Result<PathBuf> {
    let mut file = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    file.pop();
    Ok(file)
}

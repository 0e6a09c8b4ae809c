//! Runs WASI commands, as they are or suspending at their imports.

mod clock;
mod node;
mod suspend;
mod threads;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use wasmtime::{Linker, Module, Store};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::Outcome;
use crate::command::ABORTED;
use clock::Times;
use suspend::Suspender;

const OUTPUT_LIMIT: usize = 1 << 28;

/// The most that a capture may take, header included. It is one page, which every guest has.
const BUFFER_SIZE: usize = 1 << 16;

/// The surroundings of a WASI command: arguments, environment, input and directories.
///
/// The `run` methods fail if the module cannot be started or breaks the ABI. A trap is an [`Outcome`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Wasi {
    args: Vec<String>,
    env: Vec<(String, String)>,
    stdin: Vec<u8>,
    dirs: Vec<(PathBuf, String)>,
}

/// The WASI imports at which to suspend. Each call unwinds the whole stack, rewinds it, and only then takes effect.
#[derive(Clone, Copy, Debug)]
pub enum Suspend<'a> {
    /// Those with these names, such as `fd_write`.
    At(&'a [&'a str]),
    /// All of them.
    Everywhere,
}

impl Suspend<'_> {
    fn includes(self, name: &str) -> bool {
        match self {
            Self::At(names) => names.contains(&name),
            Self::Everywhere => true,
        }
    }
}

/// What one run of a guest did and cost.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its output and exit code.
    pub outcome: Outcome,
    /// The wall time in `_start`, less the host's own work for each suspension.
    pub time: Duration,
    /// The same in CPU time of the guest's thread. Node has no such clock, and gives the wall time.
    pub cpu_time: Duration,
    /// How often it was suspended and resumed.
    pub suspensions: u64,
    /// The bytes of the largest capture, without the header.
    pub peak_buffer: usize,
}

struct Host {
    wasi: WasiP1Ctx,
    suspender: Suspender,
}

impl Wasi {
    /// No arguments, variables, input or directories.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds arguments, which follow the program's name.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets the standard input, all of which is ready at once.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// Lets the guest read and write the directory `host`, under the name `guest`.
    pub fn dir(mut self, host: impl Into<PathBuf>, guest: &str) -> Self {
        self.dirs.push((host.into(), guest.into()));
        self
    }

    /// Runs a module on plain wasmtime, which knows nothing of suspension.
    pub fn run(&self, module: &Module) -> Result<Run> {
        self.on_wasmtime(module, None)
    }

    /// Runs an instrumented module on wasmtime, suspending and resuming it at every call of some imports.
    pub fn run_suspending(&self, module: &Module, suspend: Suspend) -> Result<Run> {
        self.on_wasmtime(module, Some(suspend))
    }

    /// Runs a binary module on Node's plain WASI.
    pub fn run_on_node(&self, wasm: &[u8]) -> Result<Run> {
        node::run(self, wasm, Suspend::At(&[]))
    }

    /// Runs an instrumented binary module on Node, suspending and resuming it at every call of some imports.
    pub fn run_suspending_on_node(&self, wasm: &[u8], suspend: Suspend) -> Result<Run> {
        node::run(self, wasm, suspend)
    }

    /// Runs a binary module for wasi-threads on real threads, under Node. It gets only the arguments.
    pub fn run_on_real_threads(&self, wasm: &[u8]) -> Result<Outcome> {
        node::run_threads(self, wasm)
    }

    /// The same on wasmtime, for a program whose threads all return. It gives what that printed.
    pub fn run_on_wasmtime_threads(&self, module: &Module) -> Result<String> {
        threads::run(self, module)
    }

    fn on_wasmtime(&self, module: &Module, suspend: Option<Suspend>) -> Result<Run> {
        let (stdout, stderr) = (MemoryOutputPipe::new(OUTPUT_LIMIT), MemoryOutputPipe::new(OUTPUT_LIMIT));
        let wasi = self.context()?.stdout(stdout.clone()).stderr(stderr.clone()).build_p1();
        let mut store = Store::new(module.engine(), Host { wasi, suspender: Suspender::default() });
        let mut linker = Linker::new(module.engine());
        p1::add_to_linker_sync(&mut linker, |host: &mut Host| &mut host.wasi)?;
        let instance = match suspend {
            Some(suspend) => suspend::instantiate(&mut store, &linker, module, suspend)?,
            None => linker.instantiate(&mut store, module)?,
        };
        let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;

        let began = Times::now();
        let ended = match suspend {
            Some(_) => suspend::drive(&mut store, &start),
            None => start.call(&mut store, ()),
        };
        let suspender = &store.data().suspender;
        let Times { wall: time, cpu: cpu_time } = began.elapsed() - suspender.host_time;

        let mut outcome = Outcome::new(&stdout.contents(), &stderr.contents(), 0);
        if let Err(error) = ended {
            if let Some(exit) = error.downcast_ref::<I32Exit>() {
                outcome.code = exit.0;
            } else if error.is::<wasmtime::Trap>() {
                outcome.code = ABORTED;
                outcome.stderr += &format!("{error:?}\n");
            } else {
                return Err(error.into());
            }
        }
        Ok(Run { outcome, time, cpu_time, suspensions: suspender.suspensions, peak_buffer: suspender.peak_buffer })
    }

    fn context(&self) -> Result<WasiCtxBuilder> {
        let mut builder = WasiCtxBuilder::new();
        builder.arg("guest").args(&self.args).envs(&self.env).stdin(MemoryInputPipe::new(self.stdin.clone()));
        for (host, guest) in &self.dirs {
            builder.preopened_dir(host, guest, FsPerms::ReadWrite)?;
        }
        Ok(builder)
    }
}

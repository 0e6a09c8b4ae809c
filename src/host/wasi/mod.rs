//! WASI preview 1 for the driver: a guest's sleeps and streams are awaited, and its state can be saved.
//!
//! wasmtime's implementation does the work on files. It cannot do the waiting, since its futures borrow the store, and
//! other calls need that meanwhile. Nor can it give a descriptor a chosen number. So this layer has the standard
//! streams, `poll_oneoff` and the guest's table of descriptors, and passes everything else on.

pub(crate) mod calls;
mod descriptors;
mod files;
mod imports;
mod pipes;
mod poll;
mod restore;
mod save;
mod streams;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::sync::{Arc, Weak};

use wasmtime::WasmBacktrace;
use wasmtime::component::Resource;
use wasmtime_wasi::cli::WasiCliView;
use wasmtime_wasi::filesystem::{self, WasiFilesystemView};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p1::{WasiP1Ctx, types};
use wasmtime_wasi::p2::bindings::filesystem::preopens::Host as _;
use wiggle::GuestMemory;

use descriptors::{Descriptor, Origin};
pub(super) use imports::{MODULE, define};
pub use pipes::inherit_stdio;
use streams::Streams;

/// A failure is an errno for the guest, or else a trap.
type Outcome<T = ()> = Result<T, types::Error>;

/// What one instance sees of WASI. It goes into the store with [`Data::with_wasi`](super::Data::with_wasi).
pub struct Wasi {
    context: WasiP1Ctx,
    streams: Streams,
    roots: Vec<Root>,
    descriptors: BTreeMap<u32, Descriptor>,
    /// After a restore, this has the arguments and the environment.
    process: Option<WasiP1Ctx>,
    /// Added to the context's monotonic clock, with wrapping.
    clock_offset: u64,
    /// When the latest `poll_oneoff` began, for as long as it waits.
    poll_began: Weak<u64>,
    /// When the `poll_oneoff` that a restored call is about to repeat first began.
    repeated_poll: Option<u64>,
    /// The numbers that the guest knows files by, where a restore has changed them.
    inodes: HashMap<u64, u64>,
    claims: Vec<restore::Claim>,
    show_stack: Option<fn(&WasmBacktrace)>,
}

/// A directory that the host gave. It stays open here even if the guest closes it.
struct Root {
    name: String,
    host: types::Fd,
    handle: Resource<filesystem::Descriptor>,
}

impl Wasi {
    /// Takes over a context that no guest has used.
    pub fn new(mut context: WasiP1Ctx) -> Self {
        context.set_hostcall_fuel(usize::MAX);
        let directories = context.filesystem().get_directories().expect("a new table has room");
        let roots: Vec<_> =
            (3u32..).zip(directories).map(|(host, (handle, name))| Root { name, host: host.into(), handle }).collect();
        let origins = (0..3).map(Origin::Stream).chain((0..roots.len()).map(Origin::Root));
        Self {
            streams: Streams::of(context.cli()),
            descriptors: (0u32..).zip(origins).map(|(fd, origin)| (fd, Descriptor::new(fd.into(), origin))).collect(),
            context,
            roots,
            process: None,
            clock_offset: 0,
            poll_began: Weak::new(),
            repeated_poll: None,
            inodes: HashMap::new(),
            claims: Vec::new(),
            show_stack: None,
        }
    }

    /// Takes standard input from a file, a pipe or a terminal, and reads no more of it than the guest asks for.
    ///
    /// The context's own streams read ahead, and a snapshot lacks what they hold.
    #[must_use]
    pub fn stdin(mut self, file: File) -> Self {
        self.streams.input = streams::Input::File(Arc::new(file));
        self
    }

    /// In a deadlock, `show` is given the call stack of each task, just after the scheduler has said what that waits for.
    #[must_use]
    pub fn show_stacks(mut self, show: fn(&WasmBacktrace)) -> Self {
        self.show_stack = Some(show);
        self
    }

    fn process(&mut self) -> &mut WasiP1Ctx {
        self.process.as_mut().unwrap_or(&mut self.context)
    }

    fn now(&mut self, clock: types::Clockid) -> Outcome<u64> {
        let time = self.context.clock_time_get(&mut no_memory(), clock, 0)?;
        Ok(if clock == types::Clockid::Monotonic { time.wrapping_add(self.clock_offset) } else { time })
    }
}

impl From<WasiP1Ctx> for Wasi {
    fn from(context: WasiP1Ctx) -> Self {
        Self::new(context)
    }
}

fn no_memory() -> GuestMemory<'static> {
    GuestMemory::Unshared(&mut [])
}

/// Completes work on a file, which at most waits for a thread of tokio's blocking pool.
fn complete<T>(work: impl Future<Output = T>) -> T {
    // Once its task has spent its budget, tokio would make the work wait for a yield that cannot come.
    pollster::block_on(tokio::task::coop::unconstrained(work))
}

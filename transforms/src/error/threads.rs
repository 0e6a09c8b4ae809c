//! Why a module's threads cannot become green ones, and what to do about it.

/// Why a module's threads cannot become green ones.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ThreadsError {
    /// The module's memories are not what wasi-threads has.
    #[error("green threads need exactly one memory, which is shared and 32-bit")]
    Memory,
    /// The module has a shared memory, and its host may start threads in some other way.
    #[error(
        "the module has a shared memory but no `wasi.thread-spawn`, so `{import}` may start threads of another kind"
    )]
    OtherAbi {
        /// An import that is not WASI's, as `module.name`.
        import: String,
    },
    /// The import or the export of wasi-threads is missing or has another type.
    #[error("green threads need `wasi.thread-spawn(i32) -> i32` and the export `wasi_thread_start(i32, i32)`")]
    NoEntry,
    /// The module changes something of which each thread has its own, and that cannot be kept in memory.
    #[error("the module changes {what}, of which each thread has its own; green threads would share it")]
    PerThread {
        /// What it changes.
        what: &'static str,
    },
}

impl ThreadsError {
    pub(crate) fn help(&self) -> &'static str {
        match self {
            Self::Memory | Self::OtherAbi { .. } => {
                "build for wasm32-wasip1-threads, with -pthread; Emscripten's pthreads are not supported"
            }
            Self::NoEntry => "link with --export=wasi_thread_start",
            Self::PerThread { .. } => "run it on an engine with threads, without --green-threads",
        }
    }
}

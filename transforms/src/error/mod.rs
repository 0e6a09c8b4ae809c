//! Why a module could not be transformed, and what to do about it.

mod scheduler;
mod threads;

pub use scheduler::SchedulerError;
pub use threads::ThreadsError;

/// A failure of [`transform`](crate::transform). Its text names the cause, and [`help`](Self::help) the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input has no content.
    #[error("the file is empty")]
    Empty,
    /// The input is in neither of WebAssembly's formats.
    #[error(
        "this is not WebAssembly: at offset 0x0 there is neither the binary header nor a module in the text format"
    )]
    NotWebAssembly,
    /// The input is 4 GiB or more.
    #[error("the file is larger than the limit of 4 GiB")]
    InputTooLarge,
    /// The text format has a mistake.
    #[error("invalid text format: {message}")]
    Text {
        /// The mistake, with its line and column.
        message: String,
    },
    /// The binary is truncated, malformed or invalid.
    #[error("invalid module: {message} (at offset {offset:#x})")]
    Invalid {
        /// What the validator found.
        message: String,
        /// Where it found it, in bytes from the start of the binary.
        offset: usize,
    },
    /// The input is a component.
    #[error("this is a component, not a core module")]
    Component,
    /// The input has not been linked.
    #[error("this is a relocatable object file: it has a `linking` section")]
    Relocatable,
    /// The input has been through fermata or Asyncify before.
    #[error("the module is already instrumented: it exports `{export}`")]
    AlreadyInstrumented {
        /// The export that shows it.
        export: String,
    },
    /// `FERMATA_BLOCKING` or `FERMATA_NONBLOCKING` may no longer mark the function that it was written on.
    #[error(
        "another tool has rewritten the module since it was linked, so FERMATA_BLOCKING and FERMATA_NONBLOCKING may mark the wrong functions"
    )]
    StaleAttributes,
    /// An import from `asyncify` is not one of the five controls, or has the wrong type.
    #[error("the import `asyncify.{name}` {problem}")]
    BadControl {
        /// The name of the import.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A module that starts and stops unwinds itself was to be made interruptible.
    #[error(
        "the module imports from `asyncify`, so it cannot be interrupted: its runtime would take that unwind for its own"
    )]
    InterruptsOwnRuntime,
    /// The only-list was combined with another list.
    #[error("the only-list cannot be combined with an add-list or a remove-list")]
    OnlyWithOtherList,
    /// A function is to be both added and removed.
    #[error("`{function}` is in both the add-list and the remove-list")]
    AddedAndRemoved {
        /// The function's name.
        function: String,
    },
    /// A function list names an import.
    #[error("the {list} names `{entry}`, which is an import")]
    ImportInList {
        /// Which list.
        list: &'static str,
        /// The entry.
        entry: String,
    },
    /// A function list was given for a module without names.
    #[error("the {list} cannot match anything: the module is stripped of its function names")]
    Stripped {
        /// Which list.
        list: &'static str,
    },
    /// The memory that was chosen for buffers does not exist.
    #[error("the module exports no memory named `{name}`")]
    NoSuchMemory {
        /// The name that was asked for.
        name: String,
    },
    /// Buffers cannot go where the options put them.
    #[error("cannot add a memory for buffers: {problem}")]
    SecondaryMemory {
        /// Why not.
        problem: &'static str,
    },
    /// The module already uses a name that the output has to export.
    #[error("the module already exports something named `{name}`")]
    ExportTaken {
        /// The name.
        name: String,
    },
    /// A function that can suspend has to return a value that cannot be made.
    #[error("`{function}` can suspend, but no value of its result type exists for it to return while unwinding")]
    UninhabitedResult {
        /// The function's name.
        function: String,
    },
    /// A function of the output would be too large for engines.
    #[error("`{function}` would have {count} {what}, and engines accept at most {limit}")]
    FunctionLimit {
        /// The function's name.
        function: String,
        /// What it has too many of.
        what: &'static str,
        /// How many it would have.
        count: usize,
        /// How many are allowed.
        limit: usize,
    },
    /// The output would be too large for engines.
    #[error("the output would have {count} {what}, and engines accept at most {limit}")]
    ModuleLimit {
        /// What it has too many of.
        what: &'static str,
        /// How many it would have.
        count: usize,
        /// How many are allowed.
        limit: usize,
    },
    /// Another tool has inlined across the runtime boundary.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// The scheduler cannot be linked.
    #[error(transparent)]
    Scheduler(#[from] SchedulerError),
    /// The module's threads cannot become green ones.
    #[error(transparent)]
    Threads(#[from] ThreadsError),
    /// Debug info cannot be rewritten.
    #[error(transparent)]
    Debug(#[from] DebugError),
}

impl Error {
    /// What to do about it, in one sentence.
    pub fn help(&self) -> String {
        let help = match self {
            Self::Empty | Self::NotWebAssembly => {
                "pass a .wasm file, or a .wat file saved as UTF-8, and check that the step that makes it succeeded"
            }
            Self::InputTooLarge => "strip its debug info, or move that to a separate file",
            Self::Text { .. } => "correct the text at that position",
            Self::Invalid { .. } => {
                "correct or rebuild the module: it has a mistake, is truncated, or uses a proposal beyond WebAssembly 3.0"
            }
            Self::Component => {
                "run fermata on the core module before making the component (for C, target wasm32-wasip1)"
            }
            Self::Relocatable => "link it first, without --relocatable or --emit-relocs, and run fermata on the result",
            Self::AlreadyInstrumented { .. } => "run fermata on the linker's output, once",
            Self::StaleAttributes => {
                "link with Binaryen's wasm-opt off PATH and without --compress-relocations, and run fermata first"
            }
            Self::BadControl { .. } => {
                "the controls are start_unwind(header), stop_unwind(), start_rewind(header), stop_rewind() and get_state() -> i32"
            }
            Self::InterruptsOwnRuntime => "write the coroutines as tasks, or do without checkpoints",
            Self::OnlyWithOtherList => "put the functions to instrument in the only-list, and drop the other lists",
            Self::AddedAndRemoved { .. } => "take it out of one of them",
            Self::ImportInList { .. } => "say which imports block with --blocking, or with asyncify-imports",
            Self::Stripped { .. } => {
                "keep the name section until fermata has run: link without --strip-all and with no wasm-opt on PATH, and give -g to one that you run"
            }
            Self::NoSuchMemory { .. } => "export the memory that holds the buffers, and give the name of that export",
            Self::SecondaryMemory { .. } => "either choose an existing memory, or add one of 1 to 65536 pages",
            Self::ExportTaken { .. } => "rename that export",
            Self::UninhabitedResult { .. } => "make that result nullable, or remove the function if it never suspends",
            Self::FunctionLimit { .. } => {
                "split the function, use -Oz, or put it on the remove-list if it never suspends"
            }
            Self::ModuleLimit { .. } => "split the module, or name the imports that block so that less is instrumented",
            Self::Damaged(_) => {
                "run fermata on the linker's output, before any optimiser that inlines (clang runs the `wasm-opt` on PATH, \
                 so make that fermata), and mark runtime functions and what they call noinline; \
                 if the runtime is sound, pass --allow-damaged-runtime"
            }
            Self::Scheduler(error) => return error.help(),
            Self::Threads(error) => error.help(),
            Self::Debug(_) => "give the map that the linker wrote for this module, or none",
        };
        help.to_owned()
    }
}

impl From<wasmparser::BinaryReaderError> for Error {
    fn from(error: wasmparser::BinaryReaderError) -> Self {
        Self::Invalid { message: error.message().to_owned(), offset: error.offset() }
    }
}

/// How another tool has damaged a runtime, by inlining code that can suspend into it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// Code that should be skipped by an unwind runs between the call that unwinds and `stop_unwind`.
    #[error(
        "inlining by another tool has damaged `{function}`: it calls `{callee}`, which suspends, \
         in the middle of an unwind"
    )]
    SuspendsWhileUnwinding {
        /// The runtime function.
        function: String,
        /// What it calls before `stop_unwind`.
        callee: String,
    },
    /// Code that should be skipped by an unwind follows `start_unwind` in the same function.
    #[error(
        "inlining by another tool has damaged `{function}`: after `start_unwind` it runs on to \
         another suspension instead of returning"
    )]
    RunsOnAfterUnwinding {
        /// The runtime function.
        function: String,
    },
}

/// Why debug info cannot be rewritten.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DebugError {
    /// What was given as the input's source map is not one.
    #[error("the input's source map cannot be read: {reason}")]
    InvalidSourceMap {
        /// What is wrong with it.
        reason: String,
    },
}

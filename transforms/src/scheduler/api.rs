//! The public face of this step.

/// The text of `fermata.h`, which gives C and C++ programs tasks, channels and inlining hints.
pub const C_HEADER: &str = wasm_fermata_runtime::HEADER;

/// Why the scheduler stopped a program. It prints a message, and exits through WASI with the failure's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskFailure {
    /// Every task waits, and for nothing that can happen.
    Deadlock = 121,
    /// A task was about to overrun its C stack or its buffer.
    Overflow = 122,
    /// The program broke a rule of the scheduler, for example by re-entering a blocking export.
    Misuse = 123,
}

impl TaskFailure {
    /// The program's exit code.
    pub fn exit_code(self) -> i32 {
        self as i32
    }

    /// The failure that an exit code stands for, unless the program chose that code itself.
    pub fn from_exit_code(code: i32) -> Option<Self> {
        [Self::Deadlock, Self::Overflow, Self::Misuse].into_iter().find(|failure| failure.exit_code() == code)
    }
}

/// Why the scheduler cannot be linked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SchedulerError {
    /// The scheduler has no such operation.
    #[error("the scheduler has no operation `fermata.{name}`")]
    UnknownImport {
        /// The name of the import.
        name: String,
    },
    /// An import that the scheduler replaces has the wrong type.
    #[error("the import `{import}` must have the type {expected}")]
    WrongType {
        /// The import, as `module.name`.
        import: String,
        /// The right type, in the text format.
        expected: String,
    },
    /// The module uses an operation that needs the scheduler's memory, and never provides that.
    #[error("the module imports `fermata.{name}`, but not `fermata.init`")]
    NoInit {
        /// The operation.
        name: String,
    },
    /// The module also starts and stops unwinds itself.
    #[error("the module imports from both `fermata` and `asyncify`, but the scheduler must own every unwind")]
    OwnRuntime,
    /// The options let the host suspend an import.
    #[error("`{import}` is listed as blocking, but the scheduler must own every unwind")]
    HostSuspends {
        /// The import, as `module.name`.
        import: String,
    },
    /// An option rules out what the scheduler needs.
    #[error("{option} cannot be used on a module that imports from `fermata`: {reason}")]
    IncompatibleOption {
        /// The option, as the command line spells it.
        option: &'static str,
        /// What the scheduler needs.
        reason: &'static str,
    },
    /// The first memory is missing, or WASI could not use it.
    #[error("the scheduler needs a first memory that is 32-bit, with no other export named `memory`")]
    NoMemory,
    /// The module spawns tasks, but has no table for their entries.
    #[error("the module imports `fermata.spawn`, but its first table is not a 32-bit table of functions")]
    NoTable,
    /// The module seems to have a C stack, and it is not clear which global points to it.
    #[error("cannot tell which global, if any, is the pointer to the C stack")]
    UnclearStackPointer,
}

impl SchedulerError {
    pub(crate) fn help(&self) -> String {
        let help = match self {
            Self::UnknownImport { .. } | Self::WrongType { .. } => {
                "rebuild with the header that `fermata header` prints; docs/tasks.md lists the imports"
            }
            Self::NoInit { .. } => "call init(region, size, errno_address) once, before the other operations",
            Self::OwnRuntime => "write the coroutines as tasks, or use no `fermata` import",
            Self::HostSuspends { .. } => "drop --blocking or asyncify-imports: the scheduler knows which imports wait",
            Self::IncompatibleOption { .. } => "drop that option",
            Self::NoMemory => "build for wasm32, and export the memory as `memory`",
            Self::NoTable => "put the tasks' entries in table 0, and pass their indices to spawn",
            Self::UnclearStackPointer => {
                "name or export it as `__stack_pointer`; if there is none, keep the names of the globals"
            }
        };
        help.to_owned()
    }
}

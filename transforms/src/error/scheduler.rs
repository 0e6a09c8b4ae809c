//! Why the scheduler cannot be linked, and what to do about it.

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
    #[error("the module imports from both `fermata` and `asyncify`, but the scheduler must be its only runtime")]
    OwnRuntime,
    /// The module spawns tasks, and has thread-locals that lend out borrows.
    #[error(
        "the module uses the crate `scoped-tls`, and a task could outlive a borrow that another has lent through it"
    )]
    ScopedLocals,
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
            Self::ScopedLocals => {
                "use threads, with --green-threads; or, if no task waits inside `set` or `with`, call `fermata_guest::allow_scoped_locals`"
            }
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

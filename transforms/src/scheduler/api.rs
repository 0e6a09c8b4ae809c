//! The public face of this step.

/// The text of `fermata.h`, which gives C and C++ programs tasks, channels and inlining hints.
pub const C_HEADER: &str = wasm_fermata_runtime::HEADER;

/// The text of `fermata.mjs`, a host in JavaScript under which only the task that calls an import waits for it.
pub const JAVASCRIPT_HOST: &str = wasm_fermata_runtime::JAVASCRIPT_HOST;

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

//! What can go wrong while driving a module.

/// A failure of the host driver, or of what is built on it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The module cannot be instrumented.
    #[error(transparent)]
    Transform(#[from] crate::Error),
    /// The module or the options do not suit what was asked.
    #[error(transparent)]
    Mistake(#[from] crate::Mistake),
    /// Wasmtime cannot compile or link the module, or an export is missing or has another type.
    #[error(transparent)]
    Wasmtime(wasmtime::Error),
    /// The module is not of a kind that a host can suspend.
    #[error("the host cannot suspend this module: {0}")]
    Unsupported(&'static str),
    /// The guest trapped, or an import failed. The instance's other calls are not disturbed.
    #[error(transparent)]
    Trap(wasmtime::Error),
    /// The guest called `proc_exit`, with this code.
    #[error("the guest exited with code {0}")]
    Exit(i32),
    /// The call was stopped before it overran its C stack. The instance's other calls are not disturbed.
    #[error("a call overflowed its C stack: raise `Program::stack_size`, and link with a larger -z stack-size")]
    StackOverflow(#[source] wasmtime::Error),
    /// The guest trapped between the start and the end of an unwind or a rewind.
    #[error(
        "the guest trapped while suspending or resuming: is a function list wrong, or an ordinary import on the stack?"
    )]
    TrapWhileSuspending(#[source] wasmtime::Error),
    /// An import had to wait, in a call that was not instrumented for it.
    #[error("an import has to wait in a call that cannot suspend; check the function lists")]
    CannotSuspend(#[source] wasmtime::Error),
    /// An import panicked in an earlier call, and left the instance in an unknown state.
    #[error("the instance cannot be used after one of its imports panicked")]
    Panicked,
    /// The reactor's `_initialize` waited, and then failed under an earlier call.
    #[error("the instance cannot be used, because its `_initialize` has failed")]
    Uninitialised,
    /// A call was saved in the middle of a computation, perhaps inside the allocator. It has to go on before any other.
    #[error("the instance has a call that was interrupted; resume that first")]
    Interrupted,
    /// A call that can suspend was refused before it began, because it could not be given a C stack.
    #[error("there is no C stack for this call: {0}")]
    NoStack(&'static str),
    /// Some of the program's state would be missing from a snapshot.
    #[error("cannot save the program: {0}")]
    CannotSave(&'static str),
    /// The bytes are not a whole snapshot.
    #[error("this is not a snapshot, or it is damaged")]
    DamagedSnapshot,
    /// The snapshot belongs to another module, or to one in which fewer imports block.
    #[error("the snapshot was saved from another module, or with fewer blocking imports")]
    ForeignSnapshot,
    /// The snapshot has format 1, and has to go through [`upgrade_snapshot`](super::upgrade_snapshot) first.
    #[error("the snapshot has format 1: run `fermata snapshot upgrade OLD --module INSTRUMENTED -o NEW`")]
    OldSnapshot,
    /// A later release saved the snapshot.
    #[error("the snapshot has a newer format than this release knows: update fermata")]
    NewerSnapshot,
}

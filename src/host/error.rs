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

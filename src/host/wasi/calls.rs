//! What the driver's WASI has in common with the plain one of `fermata run`.

use wasmtime::{AsContextMut, Caller, Extern, Result, bail};
use wasmtime_wasi::I32Exit;
use wiggle::GuestMemory;

/// The descriptor, vectors and count of the empty write with which the scheduler says that a deadlocked task is on the stack.
pub const DEADLOCK_WRITE: (i32, i32, i32) = (2, 0, 0);

/// wasmtime's own traps on a code above 125, such as that of `return -1`.
pub fn proc_exit(code: i32) -> Result<()> {
    Err(I32Exit(code).into())
}

/// Gives `call` the store's data, the caller's memory, and the fuel that limits what one call may copy.
pub fn with_memory<T, R>(
    caller: &mut Caller<'_, T>,
    call: impl FnOnce(&mut T, &mut GuestMemory, usize) -> Result<R>,
) -> Result<R> {
    let (export, fuel) = (caller.get_export("memory"), caller.as_context_mut().hostcall_fuel());
    match &export {
        Some(Extern::Memory(memory)) => {
            let (bytes, data) = memory.data_and_store_mut(caller);
            call(data, &mut GuestMemory::Unshared(bytes), fuel)
        }
        Some(Extern::SharedMemory(memory)) => call(caller.data_mut(), &mut GuestMemory::Shared(memory.data()), fuel),
        _ => bail!("WASI needs the module to export its memory as `memory`"),
    }
}

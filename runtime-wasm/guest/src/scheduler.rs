//! The `fermata.*` imports, and the safe operations that need nothing more.

use alloc::alloc::{Layout, alloc, dealloc};
use core::cell::Cell;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

const REGION_SIZE: usize = 8192;
const HOLD_IN_THREAD: i32 = 0x10000;

/// On other targets the imports panic, so that code which uses them still builds there.
macro_rules! imports {
    ($($link:literal fn $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        #[cfg(target_arch = "wasm32")]
        #[link(wasm_import_module = "fermata")]
        unsafe extern "C" {
            $(#[link_name = $link] pub fn $name($($parameter: $ty),*) $(-> $result)?;)*
        }
        $(
            #[cfg(not(target_arch = "wasm32"))]
            pub unsafe fn $name($(_: $ty),*) $(-> $result)? {
                panic!("fermata's tasks run only on wasm32")
            }
        )*
    };
}

pub type Entry = unsafe extern "C" fn(*mut u8) -> usize;
pub type Finish = unsafe extern "C" fn(*mut u8, usize);

pub mod raw {
    use super::{Entry, Finish, c_char};

    imports! {
        "init" fn init(region: *mut u8, size: usize, errno: *mut i32);
        "stack_limit" fn stack_limit(lowest: *const u8);
        "set_buffer" fn set_buffer(buffer: *mut u8, size: usize);
        "set_allocator" fn set_allocator(
            allocate: unsafe extern "C" fn(usize) -> *mut u8, free: unsafe extern "C" fn(*mut u8, usize)
        );
        "set_errno" fn set_errno(errno: *mut i32);
        "set_name" fn set_name(record: *mut u8, name: *const u8);
        "set_reason" fn set_reason(reason: *const c_char, object: *const u8);
        "hold" fn hold(change: i32);
        "allow_scoped_locals" fn allow_scoped_locals();
        "stack_bound" fn stack_bound(entry: Entry) -> i32;
        "wait" fn wait(address: *const u32, expected: u32, timeout: i64) -> u32;
        "can_block" fn can_block(entry: Entry) -> u32;
        "spawn" fn spawn(
            record: *mut u8, buffer_size: usize, stack: *mut u8, stack_size: usize,
            entry: Entry, argument: *mut u8, finish: Finish
        );
        "current" fn current() -> *mut u8;
        "yield" fn yield_now();
        "sleep" fn sleep(nanoseconds: u64);
        "wait_forever" fn wait_forever(address: *const u32, expected: u32) -> u32;
        "notify" fn notify(address: *const u32, count: u32) -> u32;
    }
}

#[repr(align(16))]
struct Region(#[expect(dead_code, reason = "only the scheduler reads it")] [u8; REGION_SIZE]);

static mut REGION: Region = Region([0; REGION_SIZE]);

/// Gives the scheduler its memory, the first time.
pub fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Relaxed) {
        // SAFETY: nothing else uses the region, and the linker knows where the stack ends.
        unsafe {
            #[cfg(target_arch = "wasm32")]
            raw::stack_limit(&raw const __stack_low);
            #[cfg(not(target_arch = "wasm32"))]
            raw::stack_limit(core::ptr::null());
            raw::init((&raw mut REGION).cast(), REGION_SIZE, errno());
            raw::set_allocator(allocate, free);
        }
        STARTED.store(true, Relaxed);
    }
}

/// The scheduler asks for at least one byte, and for less than `isize::MAX`.
unsafe extern "C" fn allocate(size: usize) -> *mut u8 {
    // SAFETY: see above.
    Layout::from_size_align(size, 16).map_or(core::ptr::null_mut(), |layout| unsafe { alloc(layout) })
}

unsafe extern "C" fn free(block: *mut u8, size: usize) {
    // SAFETY: `allocate` made it with this layout.
    unsafe { dealloc(block, Layout::from_size_align_unchecked(size, 16)) }
}

/// Keeps the other tasks of this thread from running, even if the allocator has to wait for another thread.
pub fn held<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: the two calls are balanced, and have no other precondition.
    unsafe { raw::hold(HOLD_IN_THREAD) };
    let result = action();
    // SAFETY: as above.
    unsafe { raw::hold(-HOLD_IN_THREAD) };
    result
}

/// Lets a program that spawns tasks use the crate `scoped-tls`. Calling it anywhere does that for the whole program.
///
/// # Safety
///
/// No task may wait inside a scoped thread-local's `set` or `with`. Tasks share thread-locals, so one could
/// otherwise keep a borrow that another has lent, after that has ended.
pub unsafe fn allow_scoped_locals() {
    // SAFETY: it does nothing.
    unsafe { raw::allow_scoped_locals() }
}

#[cfg(target_arch = "wasm32")]
unsafe extern "C" {
    static __stack_low: u8;
}

pub fn errno() -> *mut i32 {
    #[cfg(target_os = "wasi")]
    {
        unsafe extern "C" {
            safe fn __errno_location() -> *mut i32;
        }
        __errno_location()
    }
    #[cfg(not(target_os = "wasi"))]
    core::ptr::null_mut()
}

/// Whether no spawned task is running.
pub fn is_main() -> bool {
    // SAFETY: it only reads a global.
    let current = unsafe { raw::current() };
    current.is_null() || current == (&raw mut REGION).cast()
}

/// Waits until every task that is ready has had a turn.
pub fn yield_now() {
    // SAFETY: it has no precondition. Before `init` there is no other task, and it returns at once.
    unsafe { raw::yield_now() }
}

/// Waits for at least this long, while other tasks run.
pub fn sleep(duration: Duration) {
    start();
    // SAFETY: the scheduler has its memory.
    unsafe { raw::sleep(duration.as_nanos().try_into().unwrap_or(u64::MAX)) }
}

/// A queue of waiting tasks. No task of this thread runs between a test and the wait after it, so no wake-up is lost.
#[derive(Default)]
pub struct Signal(Cell<u32>);

impl Signal {
    pub const fn new() -> Self {
        Self(Cell::new(0))
    }

    /// A deadlock's message puts the reason before the address of `object`.
    pub fn wait(&self, reason: &'static CStr, object: *const u8) {
        start();
        // SAFETY: the scheduler has its memory, and the word and the text outlive the wait.
        unsafe {
            raw::set_reason(reason.as_ptr(), object);
            raw::wait_forever(self.0.as_ptr(), 0);
        }
    }

    /// Returns whether it was woken in time.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        start();
        // SAFETY: as in `wait`.
        unsafe { raw::wait(self.0.as_ptr(), 0, timeout.as_nanos().try_into().unwrap_or(i64::MAX)) == 0 }
    }

    pub fn wake(&self, count: u32) {
        // SAFETY: the address is only a key.
        unsafe { raw::notify(self.0.as_ptr(), count) };
    }
}

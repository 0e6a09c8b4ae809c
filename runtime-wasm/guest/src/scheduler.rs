//! The `fermata.*` imports, and the safe operations that need nothing more.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

/// The scheduler's own 8 KiB, and main's buffer.
const REGION_SIZE: usize = 8192 + 65536;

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
    use super::{Entry, Finish};

    imports! {
        "init" fn init(region: *mut u8, size: usize, errno: *mut i32);
        "stack_limit" fn stack_limit(lowest: *const u8);
        "set_buffer" fn set_buffer(buffer: *mut u8, size: usize);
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
    if !STARTED.swap(true, Relaxed) {
        // SAFETY: nothing else uses the region, and the linker knows where the stack ends.
        unsafe {
            #[cfg(target_arch = "wasm32")]
            raw::stack_limit(&raw const __stack_low);
            #[cfg(not(target_arch = "wasm32"))]
            raw::stack_limit(core::ptr::null());
            raw::init((&raw mut REGION).cast(), REGION_SIZE, errno());
        }
    }
}

#[cfg(target_arch = "wasm32")]
unsafe extern "C" {
    static __stack_low: u8;
}

fn errno() -> *mut i32 {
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

/// A queue of waiting tasks. Nothing runs between a test and the wait after it, so no wake-up is lost.
#[derive(Default)]
pub struct Signal(u32);

impl Signal {
    pub fn wait(&self) {
        start();
        // SAFETY: the scheduler has its memory, and the word outlives the wait.
        unsafe { raw::wait_forever(&self.0, self.0) };
    }

    pub fn wake(&self, count: u32) {
        // SAFETY: the address is only a key.
        unsafe { raw::notify(&self.0, count) };
    }
}

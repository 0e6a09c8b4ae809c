//! Spawning and joining, and the memory of a task.

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::boxed::Box;
use alloc::rc::Rc;
use core::cell::{Cell, RefCell};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::{fmt, ptr};

use crate::scheduler::{self, Signal, raw};

const DEFAULT_STACK_SIZE: usize = 65536;
const DEFAULT_BUFFER_SIZE: usize = 16384;
const RECORD_SIZE: usize = 160;
const STACK_RESERVE: usize = 512;

/// Queues a task, and returns without running it. The program ends when main does.
///
/// # Panics
///
/// If there is no memory for the task. [`Builder::spawn`] returns an error instead.
pub fn spawn<T: 'static>(body: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    Builder::new().spawn(body).expect("memory for a task")
}

/// Spawns a task with chosen sizes.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Builder {
    stack_size: Option<usize>,
    buffer_size: Option<usize>,
}

/// The allocator had no room for a stack or a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// The right to wait for a task's result. Dropping it lets the task run on.
pub struct JoinHandle<T>(Rc<Ending<T>>);

struct Ending<T> {
    result: RefCell<Option<T>>,
    ended: Signal,
}

/// A block of memory. For a task, this lies between the stack and the record.
#[repr(align(16))]
struct Allocation {
    start: *mut u8,
    layout: Layout,
}

impl Builder {
    /// A stack of 64 KiB and a buffer of 16 KiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes for the task's arrays, and for the values that it borrows.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: Some(bytes), ..self }
    }

    /// The bytes for its other live values while it waits.
    pub fn buffer_size(self, bytes: usize) -> Self {
        Self { buffer_size: Some(bytes), ..self }
    }

    /// As [`spawn`].
    pub fn spawn<T: 'static>(self, body: impl FnOnce() -> T + 'static) -> Result<JoinHandle<T>, OutOfMemory> {
        let ending = Rc::new(Ending { result: RefCell::new(None), ended: Signal::default() });
        let handle = JoinHandle(Rc::clone(&ending));
        self.start(move || {
            ending.result.replace(Some(body()));
            ending.ended.wake(1);
        })?;
        Ok(handle)
    }

    fn start<F: FnOnce() + 'static>(self, body: F) -> Result<(), OutOfMemory> {
        scheduler::start();
        // SAFETY: it only looks the function up.
        let blocks = unsafe { raw::can_block(enter::<F>) } != 0;
        let stack_size = self.stack_size.unwrap_or(DEFAULT_STACK_SIZE).saturating_add(STACK_RESERVE + 15) & !15;
        let buffer_size = if blocks { self.buffer_size.unwrap_or(DEFAULT_BUFFER_SIZE) } else { 0 };
        let shared_stack = (!blocks && self.stack_size.is_none()).then(shared_stack).transpose()?;
        let own_stack = if shared_stack.is_some() { 0 } else { stack_size };
        let size = own_stack.saturating_add(size_of::<Allocation>() + RECORD_SIZE).saturating_add(buffer_size);
        let allocation = Allocation::new(size)?;
        let stack = shared_stack.unwrap_or(allocation.start);
        let argument = Box::into_raw(Box::new(body)).cast();
        // SAFETY: the parts are aligned and inside the allocation, which lives until `finish`. A task
        // on the shared stack runs to its end before another starts.
        unsafe {
            let middle = allocation.start.add(own_stack).cast::<Allocation>();
            middle.write(allocation);
            raw::spawn(middle.add(1).cast(), buffer_size, stack, stack_size, enter::<F>, argument, finish);
        }
        Ok(())
    }
}

/// There is one for each closure, so that the analysis can tell which of them block.
unsafe extern "C" fn enter<F: FnOnce()>(body: *mut u8) -> usize {
    // SAFETY: this is the box that `start` made, and a task starts once.
    let body = unsafe { Box::from_raw(body.cast::<F>()) };
    body();
    0
}

unsafe extern "C" fn finish(record: *mut u8, _result: usize) {
    // SAFETY: `start` wrote it before the record, and the scheduler is done with the task.
    drop(unsafe { record.cast::<Allocation>().sub(1).read() });
}

fn shared_stack() -> Result<*mut u8, OutOfMemory> {
    static STACK: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
    if STACK.load(Relaxed).is_null() {
        STACK.store(core::mem::ManuallyDrop::new(Allocation::new(DEFAULT_STACK_SIZE + STACK_RESERVE)?).start, Relaxed);
    }
    Ok(STACK.load(Relaxed))
}

/// Gives main a buffer of this size, in place of its 64 KiB.
///
/// # Panics
///
/// If a spawned task calls it.
pub fn set_main_buffer(bytes: usize) -> Result<(), OutOfMemory> {
    struct MainBuffer(Cell<Option<Allocation>>);
    // SAFETY: there is one thread. On other targets, the first import panics before this is reached.
    unsafe impl Sync for MainBuffer {}
    static BUFFER: MainBuffer = MainBuffer(Cell::new(None));

    scheduler::start();
    assert!(scheduler::is_main(), "only main can replace its buffer");
    let buffer = Allocation::new(bytes.max(1))?;
    // SAFETY: main is running, so its old buffer is empty, and the new one stays until it is replaced.
    unsafe { raw::set_buffer(buffer.start, bytes) };
    BUFFER.0.set(Some(buffer));
    Ok(())
}

impl Allocation {
    fn new(size: usize) -> Result<Self, OutOfMemory> {
        let layout = Layout::from_size_align(size, 16).map_err(|_| OutOfMemory)?;
        // SAFETY: no caller asks for zero bytes.
        let start = unsafe { alloc(layout) };
        if start.is_null() { Err(OutOfMemory) } else { Ok(Self { start, layout }) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start, self.layout) }
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the task to end, and returns its result.
    pub fn join(self) -> T {
        loop {
            if let Some(result) = self.0.result.take() {
                return result;
            }
            self.0.ended.wait();
        }
    }

    /// Whether [`join`](Self::join) would return without waiting.
    pub fn is_finished(&self) -> bool {
        self.0.result.borrow().is_some()
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("there is no memory for the task's stack or buffer")
    }
}

impl core::error::Error for OutOfMemory {}

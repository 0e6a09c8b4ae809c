//! Spawning and joining, and the memory of a task.

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::boxed::Box;
use alloc::rc::Rc;
use core::cell::{Cell, RefCell};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::time::Duration;
use core::{fmt, ptr};

use crate::scheduler::{self, Signal, raw};

const DEFAULT_STACK_SIZE: usize = 65536;
const LONGEST_NAME: usize = 31;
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

/// Spawns a task with a name, or with fixed sizes.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Builder {
    stack_size: Option<usize>,
    buffer_size: Option<usize>,
    name: [u8; LONGEST_NAME + 1],
}

/// The allocator had no room for a stack or a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// The right to wait for a task's result. Dropping it lets the task run on.
pub struct JoinHandle<T> {
    ending: Rc<Ending<T>>,
    record: *const u8,
}

struct Ending<T> {
    result: RefCell<Option<T>>,
    ended: Signal,
}

/// What lies between a task's stack and its record.
#[repr(align(16))]
struct Middle {
    #[expect(dead_code, reason = "dropping it frees the task")]
    allocation: Allocation,
    name: [u8; LONGEST_NAME + 1],
}

struct Allocation {
    start: *mut u8,
    layout: Layout,
}

impl Builder {
    /// A stack as large as the task can need, or of 64 KiB where that is unknown, and a buffer that grows.
    pub fn new() -> Self {
        Self::default()
    }

    /// What messages call the task. The first 31 bytes count.
    pub fn name(self, name: &str) -> Self {
        let mut bytes = [0; LONGEST_NAME + 1];
        bytes[..LONGEST_NAME].iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
        Self { name: bytes, ..self }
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
        let shared = Rc::clone(&ending);
        let record = self.start(move || {
            shared.result.replace(Some(body()));
            shared.ended.wake(1);
        })?;
        Ok(JoinHandle { ending, record })
    }

    /// Returns the task's record.
    fn start<F: FnOnce() + 'static>(self, body: F) -> Result<*const u8, OutOfMemory> {
        scheduler::start();
        // SAFETY: the address is this thread's, and the others only look the function up.
        let (blocks, bound) = unsafe {
            raw::set_errno(scheduler::errno());
            (raw::can_block(enter::<F>) != 0, usize::try_from(raw::stack_bound(enter::<F>)).ok())
        };
        let chosen = self.stack_size.or(bound);
        let stack_size = chosen.unwrap_or(DEFAULT_STACK_SIZE).saturating_add(STACK_RESERVE + 15) & !15;
        let buffer_size = self.buffer_size.filter(|_| blocks).unwrap_or(0);
        let shared_stack = (!blocks && chosen.is_none()).then(shared_stack).transpose()?;
        let own_stack = if shared_stack.is_some() { 0 } else { stack_size };
        let size = own_stack.saturating_add(size_of::<Middle>() + RECORD_SIZE).saturating_add(buffer_size);
        let allocation = Allocation::new(size)?;
        let stack = shared_stack.unwrap_or(allocation.start);
        let argument = Box::into_raw(Box::new(body)).cast();
        // SAFETY: the parts are aligned and inside the allocation, which lives until `finish`. A task
        // on the shared stack runs to its end before another starts.
        unsafe {
            let middle = allocation.start.add(own_stack).cast::<Middle>();
            middle.write(Middle { allocation, name: self.name });
            let record = middle.add(1).cast();
            raw::spawn(record, buffer_size, stack, stack_size, enter::<F>, argument, finish);
            if self.name[0] != 0 {
                raw::set_name(record, (&raw const (*middle).name).cast());
            }
            Ok(record)
        }
    }
}

/// There is one for each closure, so that the analysis can tell which of them block.
unsafe extern "C" fn enter<F: FnOnce()>(body: *mut u8) -> usize {
    // The box goes first. With threads that may wait, and after the body a joiner could then end the thread.
    // SAFETY: this is the box that `start` made, and a task starts once.
    let body = *unsafe { Box::from_raw(body.cast::<F>()) };
    body();
    0
}

unsafe extern "C" fn finish(record: *mut u8, _result: usize) {
    // SAFETY: `start` wrote it before the record, and the scheduler is done with the task.
    drop(unsafe { record.cast::<Middle>().sub(1).read() });
}

fn shared_stack() -> Result<*mut u8, OutOfMemory> {
    static STACK: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
    if STACK.load(Relaxed).is_null() {
        STACK.store(core::mem::ManuallyDrop::new(Allocation::new(DEFAULT_STACK_SIZE + STACK_RESERVE)?).start, Relaxed);
    }
    Ok(STACK.load(Relaxed))
}

/// Gives main a fixed buffer of this size, in place of one that grows.
///
/// # Panics
///
/// If a spawned task calls it.
pub fn set_main_buffer(bytes: usize) -> Result<(), OutOfMemory> {
    struct MainBuffer(Cell<Option<Allocation>>);
    // SAFETY: it is reached only on wasm32 without threads.
    unsafe impl Sync for MainBuffer {}
    static BUFFER: MainBuffer = MainBuffer(Cell::new(None));

    scheduler::start();
    // With threads, every buffer grows.
    if cfg!(target_feature = "atomics") {
        return Ok(());
    }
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
            if let Some(result) = self.ending.result.take() {
                return result;
            }
            self.ending.ended.wait(c"to join task ", self.record);
        }
    }

    /// As [`join`](Self::join), but gives the handle back after the timeout.
    pub fn join_timeout(self, timeout: Duration) -> Result<T, Self> {
        if !self.is_finished() {
            self.ending.ended.wait_timeout(timeout);
        }
        let result = self.ending.result.take();
        result.ok_or(self)
    }

    /// Whether [`join`](Self::join) would return without waiting.
    pub fn is_finished(&self) -> bool {
        self.ending.result.borrow().is_some()
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("there is no memory for the task's stack or buffer")
    }
}

impl core::error::Error for OutOfMemory {}

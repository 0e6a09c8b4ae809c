//! Waiting for a condition, for a group of tasks, and for something that is done once.

use alloc::rc::Rc;
use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicU32, Ordering};
use core::time::Duration;

use crate::scheduler::{self, Signal, raw};

/// A condition variable. It needs no mutex, since no other task runs between a test and the wait after it.
#[derive(Default)]
pub struct Condvar(Signal);

impl Condvar {
    /// One that no task waits for.
    pub const fn new() -> Self {
        Self(Signal::new())
    }

    /// Waits to be notified. It never wakes for another reason.
    pub fn wait(&self) {
        self.0.wait(c"for the condition at ", ptr::from_ref(self).cast());
    }

    /// Waits for as long as `condition` holds, testing it first and after each notification.
    pub fn wait_while(&self, mut condition: impl FnMut() -> bool) {
        while condition() {
            self.wait();
        }
    }

    /// As [`wait`](Self::wait), but returns `false` after the timeout.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        self.0.wait_timeout(timeout)
    }

    /// Wakes the task that has waited longest.
    pub fn notify_one(&self) {
        self.0.wake(1);
    }

    /// Wakes every task that waits.
    pub fn notify_all(&self) {
        self.0.wake(u32::MAX);
    }
}

/// Counts unfinished pieces of work. Clones share the count.
#[derive(Clone, Default)]
pub struct WaitGroup(Rc<(Cell<usize>, Signal)>);

impl WaitGroup {
    /// A count of zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the count.
    pub fn add(&self, count: usize) {
        self.0.0.set(self.0.0.get() + count);
    }

    /// Lowers it by one.
    ///
    /// # Panics
    ///
    /// If it is zero.
    pub fn done(&self) {
        let (count, finished) = &*self.0;
        count.set(count.get().checked_sub(1).expect("a wait group is added to before it is done"));
        if count.get() == 0 {
            finished.wake(u32::MAX);
        }
    }

    /// Waits until the count has been zero.
    pub fn wait(&self) {
        if self.0.0.get() > 0 {
            self.0.1.wait(c"for the wait group at ", Rc::as_ptr(&self.0).cast());
        }
    }
}

/// Runs one function, which may wait, however many tasks ask for that. It can be a `static`.
#[derive(Default)]
pub struct Once(AtomicU32);

const NEW: u32 = 0;
const RUNNING: u32 = 1;
const DONE: u32 = 2;

impl Once {
    /// One that has not run.
    pub const fn new() -> Self {
        Self(AtomicU32::new(NEW))
    }

    /// The first call runs `function`. Any other waits until that has returned.
    pub fn call_once(&self, function: impl FnOnce()) {
        if self.0.compare_exchange(NEW, RUNNING, Ordering::Acquire, Ordering::Acquire).is_ok() {
            function();
            self.0.store(DONE, Ordering::Release);
            // SAFETY: the address is only a key.
            unsafe { raw::notify(self.0.as_ptr(), u32::MAX) };
        } else if !self.is_completed() {
            scheduler::start();
            // SAFETY: the scheduler has its memory, and the word and the text outlive the wait.
            unsafe {
                raw::set_reason(c"for the once flag at ".as_ptr(), ptr::from_ref(self).cast());
                raw::wait_forever(self.0.as_ptr(), RUNNING);
            }
        }
    }

    /// Whether the function has returned.
    pub fn is_completed(&self) -> bool {
        self.0.load(Ordering::Acquire) == DONE
    }
}

//! A lock that is never handed to a waiter.
//!
//! An import's future may ask for its own instance, and then not be polled until its call is resumed. A fair
//! lock would pass to that future, and everyone else would wait for ever.

use std::ops::{Deref, DerefMut};

use tokio::sync::{Mutex, MutexGuard, Notify};

pub struct Lock<T> {
    value: Mutex<T>,
    released: Notify,
}

/// The fields are dropped in this order, so waiters find the lock free.
pub struct Guard<'l, T> {
    value: MutexGuard<'l, T>,
    _waiters: WakeOnDrop<'l>,
}

struct WakeOnDrop<'l>(&'l Notify);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), released: Notify::new() }
    }

    pub async fn acquire(&self) -> Guard<'_, T> {
        loop {
            let released = self.released.notified();
            if let Ok(value) = self.value.try_lock() {
                return Guard { value, _waiters: WakeOnDrop(&self.released) };
            }
            released.await;
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl Drop for WakeOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_waiters();
    }
}

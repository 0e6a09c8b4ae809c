//! Asks a running call to save itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::sync::Notify;

/// Tells [`Instance::call_until`](super::Instance::call_until) when to save. Its clones are handles to the same trigger.
///
/// A guest that computes keeps its thread, so pull it from another. It stays pulled until a call has been saved.
#[derive(Clone, Default)]
pub struct Trigger(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// 0 at rest, 1 once it is pulled, and otherwise one more than the checks that have yet to pass.
    countdown: AtomicU64,
    changed: Notify,
}

const PULLED: u64 = 1;

impl Trigger {
    /// A trigger that has not been pulled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the call saved as soon as it can be.
    pub fn pull(&self) {
        self.pull_after(0);
    }

    /// Pulls it once an interruptible guest has checked so many times, which it does after a fixed amount of work.
    ///
    /// Unlike a timer, this gives a test the same moment in every run.
    pub fn pull_after(&self, checks: u32) {
        self.0.countdown.store(PULLED + u64::from(checks), SeqCst);
        self.0.changed.notify_waiters();
    }

    /// Counts one check, and returns whether it is pulled.
    pub(super) fn check(&self) -> bool {
        self.0.countdown.fetch_update(SeqCst, SeqCst, |left| (left > PULLED).then(|| left - 1)) == Err(PULLED)
    }

    pub(super) fn is_pulled(&self) -> bool {
        self.0.countdown.load(SeqCst) == PULLED
    }

    pub(super) async fn pulled(&self) {
        loop {
            let changed = self.0.changed.notified();
            if self.is_pulled() {
                return;
            }
            changed.await;
        }
    }

    pub(super) fn reset(&self) {
        self.0.countdown.store(0, SeqCst);
    }
}

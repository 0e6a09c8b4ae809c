//! Reports how far a long run has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A step of the pipeline that takes time in proportion to the module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Validating the input.
    Reading,
    /// Inlining, merging and removing functions.
    Optimising,
    /// Adding unwind and rewind code.
    Instrumenting,
    /// Encoding the output.
    Writing,
    /// Rewriting DWARF and source maps.
    DebugInfo,
}

/// What [`Options::on_progress`](crate::Options::on_progress) receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The step under way.
    pub phase: Phase,
    /// How many of its items, usually functions, are finished.
    pub done: usize,
    /// How many items it has.
    pub total: usize,
}

#[derive(Clone, Default)]
pub struct Observer(pub Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl std::fmt::Debug for Observer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Observer")
    }
}

/// Counts the finished items of one phase, from any thread.
pub struct Tracker<'o> {
    observer: &'o Observer,
    phase: Phase,
    done: AtomicUsize,
    total: usize,
}

impl<'o> Tracker<'o> {
    pub fn start(observer: &'o Observer, phase: Phase, total: usize) -> Self {
        let tracker = Self { observer, phase, done: 0.into(), total };
        if let Observer(Some(observe)) = tracker.observer {
            observe(Progress { phase, done: 0, total });
        }
        tracker
    }

    pub fn advance(&self) {
        let Observer(Some(observe)) = self.observer else { return };
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        if done == self.total || done.is_multiple_of((self.total / 100).max(1)) {
            observe(Progress { phase: self.phase, done, total: self.total });
        }
    }
}

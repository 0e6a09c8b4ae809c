//! The host's half of the ABI for tasks: only the task that called an import waits for it.
//!
//! The scheduler calls `poll_oneoff` once every task waits, and every few milliseconds otherwise. The futures of parked
//! tasks run in there, and end it as soon as one is done. Its task is then woken, and repeats the call to get the answer.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use wasmtime::{AsContextMut, Result, Store, TypedFunc};

use super::suspender::{Answer, Wait};

pub struct Tasks {
    park: TypedFunc<(), u32>,
    wake: TypedFunc<u32, ()>,
    resumed: TypedFunc<(), u32>,
    waits: Mutex<Waits>,
}

#[derive(Default)]
struct Waits {
    futures: FuturesUnordered<BoxFuture<'static, (u32, Result<Answer>)>>,
    /// The tasks whose futures those are.
    waiting: BTreeSet<u32>,
    /// The tasks that can be woken, and have yet to be.
    due: Vec<u32>,
    answers: HashMap<u32, Result<Answer>>,
}

impl Tasks {
    /// `None` for a module without the scheduler.
    pub fn of<T>(instance: wasmtime::Instance, store: &mut Store<T>) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            park: instance.get_typed_func(&mut *store, "fermata_park").ok()?,
            wake: instance.get_typed_func(&mut *store, "fermata_wake").ok()?,
            resumed: instance.get_typed_func(&mut *store, "fermata_resumed").ok()?,
            waits: Mutex::default(),
        }))
    }

    /// The answer, if this call of an import is the one that a woken task repeats.
    pub fn answer(&self, store: impl AsContextMut) -> Result<Option<Answer>> {
        let task = self.resumed.call(store, ())?;
        self.waits().answers.remove(&task).transpose()
    }

    /// Parks the running task. If there is none, it gives the wait back.
    pub fn park(&self, store: impl AsContextMut, wait: Wait) -> Result<Option<Wait>> {
        let task @ 1.. = self.park.call(store, ())? else { return Ok(Some(wait)) };
        let mut waits = self.waits();
        waits.futures.push(Box::pin(async move { (task, wait.await) }));
        waits.waiting.insert(task);
        Ok(None)
    }

    /// Ready once a task can be woken.
    ///
    /// No snapshot can hold an answer. So while one is due, the answers in hand have to run out before more come in.
    pub fn poll_due(&self, context: &mut Context, is_snapshot_due: bool) -> Poll<()> {
        let mut waits = self.waits();
        let takes_answers = !is_snapshot_due || waits.answers.is_empty();
        while takes_answers && let Poll::Ready(Some((task, answer))) = waits.futures.poll_next_unpin(context) {
            waits.waiting.remove(&task);
            waits.answers.insert(task, answer);
            waits.due.push(task);
        }
        if waits.due.is_empty() { Poll::Pending } else { Poll::Ready(()) }
    }

    pub fn wake_due(&self, mut store: impl AsContextMut) -> Result<()> {
        let due = std::mem::take(&mut self.waits().due);
        due.into_iter().try_for_each(|task| self.wake.call(&mut store, task))
    }

    /// Whether an import has given an answer that its task has yet to take.
    pub fn holds_answers(&self) -> bool {
        !self.waits().answers.is_empty()
    }

    pub fn parked(&self) -> Vec<u32> {
        let waits = self.waits();
        waits.waiting.iter().chain(&waits.due).copied().collect()
    }

    /// Has the tasks that a snapshot left parked woken without an answer, so that each starts its import again.
    pub fn restore(&self, parked: Vec<u32>) {
        self.waits().due = parked;
    }

    pub fn drop_futures(&self) {
        let _futures = std::mem::take(&mut self.waits().futures);
    }

    fn waits(&self) -> MutexGuard<'_, Waits> {
        self.waits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

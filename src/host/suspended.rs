//! A call that is suspended.

use std::pin::pin;
use std::task::Poll;

use super::machine::{self, Entry, Machine, Resumption, Stop};
use super::snapshot::{self, format::Stack};
use super::suspender::{Answer, Wait};
use super::{Error, Instance, Trigger};

/// How far a call has come.
pub enum Step<T: 'static, Results> {
    /// It has returned these.
    Finished(Results),
    /// It waits for an import.
    Suspended(Suspended<T, Results>),
}

/// What became of a call that ran under a [`Trigger`].
pub enum Ending<T: 'static, Results> {
    /// It has returned these.
    Finished(Results),
    /// It has been saved.
    Saved {
        /// What [`Suspended::save`] would give.
        snapshot: Vec<u8>,
        /// The call, which can also go on here.
        call: Suspended<T, Results>,
    },
}

/// A call that waits for an import.
///
/// Dropping it drops the import's future and frees the call's C stack. The guest's code does not run
/// again, so as after a trap, what that code had allocated or locked stays so.
pub struct Suspended<T: 'static, Results> {
    lease: Lease<T>,
    entry: Entry<T, Results>,
    capture: Vec<u8>,
    import: Import,
}

enum Import {
    Waiting(Wait),
    Answered(wasmtime::Result<Answer>),
    /// After a restore or an interrupt.
    StartsAgain,
}

/// A call's hold on its stack, which is given back even if the call is dropped.
pub(super) struct Lease<T: 'static> {
    pub instance: Instance<T>,
    pub stack: Option<Stack>,
}

impl<T, Results> Step<T, Results> {
    pub(super) async fn until(mut self, trigger: &Trigger) -> Result<Ending<T, Results>, Error> {
        loop {
            let mut call = match self {
                Self::Finished(results) => return Ok(Ending::Finished(results)),
                Self::Suspended(call) => call,
            };
            if call.is_due(trigger).await {
                match call.save().await {
                    Ok(snapshot) => {
                        trigger.reset();
                        return Ok(Ending::Saved { snapshot, call });
                    }
                    Err(Error::CannotSave(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            self = call.resume_under(Some(trigger)).await?;
        }
    }
}

impl<T, Results> Suspended<T, Results> {
    pub(super) fn restored(instance: Instance<T>, entry: Entry<T, Results>, stack: Stack, capture: Vec<u8>) -> Self {
        Self { lease: Lease { instance, stack: Some(stack) }, entry, capture, import: Import::StartsAgain }
    }

    /// The instance that the call belongs to.
    pub fn instance(&self) -> &Instance<T> {
        &self.lease.instance
    }

    /// How many bytes the call's frames take.
    pub fn capture_size(&self) -> usize {
        self.capture.len()
    }

    /// Waits for the import, then runs the call until it returns or suspends again.
    pub async fn resume(self) -> Result<Step<T, Results>, Error> {
        self.resume_under(None).await
    }

    /// Resumes the call as often as it takes to return.
    pub async fn finish(mut self) -> Result<Results, Error> {
        loop {
            match self.resume().await? {
                Step::Finished(results) => return Ok(results),
                Step::Suspended(call) => self = call,
            }
        }
    }

    /// As [`finish`](Self::finish), under a trigger. See [`Instance::call_until`].
    pub async fn finish_until(self, trigger: &Trigger) -> Result<Ending<T, Results>, Error> {
        if let Some(obstacle) = snapshot::lasting_obstacle(&mut *self.lease.instance.lock().await?) {
            return Err(Error::CannotSave(obstacle));
        }
        match self.import {
            // Saving it again at once would get it nowhere.
            Import::StartsAgain => self.resume_under(Some(trigger)).await?.until(trigger).await,
            _ => Step::Suspended(self).until(trigger).await,
        }
    }

    /// Records the call with the instance's memories, globals and [`Wasi`](super::Wasi), for
    /// [`Program::restore`](super::Program::restore).
    ///
    /// The rest of the host's state is not included. It fails with [`Error::CannotSave`] if another call is
    /// suspended, or if the module holds references, which have no form as bytes.
    pub async fn save(&mut self) -> Result<Vec<u8>, Error> {
        let machine = &mut *self.lease.instance.lock().await?;
        let stack = self.lease.stack.expect("a call that has suspended has a stack");
        snapshot::save(machine, &self.entry.export, stack, &self.capture)
    }

    async fn resume_under(mut self, trigger: Option<&Trigger>) -> Result<Step<T, Results>, Error> {
        self.answered().await;
        let instance = self.lease.instance.clone();
        let machine = &mut *instance.lock().await?;
        self.advance(machine, trigger)
    }

    /// Waits for the import or the trigger, and says whether the call is to be saved. An answer is never thrown away.
    async fn is_due(&mut self, trigger: &Trigger) -> bool {
        let is_interrupted = matches!(self.import, Import::StartsAgain);
        let (mut answered, mut pulled) = (pin!(self.answered()), pin!(trigger.pulled()));
        std::future::poll_fn(|context| match answered.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(is_interrupted),
            Poll::Pending => pulled.as_mut().poll(context).map(|()| true),
        })
        .await
    }

    pub(super) async fn answered(&mut self) {
        if let Import::Waiting(wait) = &mut self.import {
            self.import = Import::Answered(wait.await);
        }
    }

    /// Call it after `answered`.
    pub(super) fn advance(
        self,
        machine: &mut Machine<T>,
        trigger: Option<&Trigger>,
    ) -> Result<Step<T, Results>, Error> {
        let answer = match self.import {
            Import::Answered(answer) => Some(answer.map_err(machine::failure)?),
            _ => None,
        };
        self.lease.advance(machine, self.entry, Some(Resumption { capture: self.capture, answer }), trigger)
    }
}

impl<T> Lease<T> {
    pub fn advance<Results>(
        mut self,
        machine: &mut Machine<T>,
        entry: Entry<T, Results>,
        resumption: Option<Resumption>,
        trigger: Option<&Trigger>,
    ) -> Result<Step<T, Results>, Error> {
        let ending = match machine.run(&entry, self.stack.as_mut(), resumption, trigger) {
            Ok(Stop::Suspended { capture, wait }) => {
                let import = wait.map_or(Import::StartsAgain, Import::Waiting);
                return Ok(Step::Suspended(Suspended { lease: self, entry, capture, import }));
            }
            Ok(Stop::Returned(results)) => Ok(Step::Finished(results)),
            Err(error) => Err(error),
        };
        let released =
            self.stack.take().map_or(Ok(()), |stack| machine.stacks.release(&mut machine.store, stack, false));
        ending.and_then(|step| released.map(|()| step))
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        if let Some(stack) = self.stack {
            self.instance.abandon(stack);
        }
    }
}

//! An instance whose calls can be awaited, and a call that is suspended.

use std::sync::{Arc, Mutex, PoisonError};

use wasmtime::{AsContextMut, StoreContextMut, WasmParams, WasmResults};

use super::lock::{Guard, Lock};
use super::machine::{Entry, Machine, Resumption, Stop};
use super::snapshot::{self, format::Stack};
use super::suspender::Wait;
use super::{Data, Error};

/// An instance of a [`Program`](super::Program). Its clones are handles to the same instance.
///
/// One call runs at a time, but any number may be suspended.
pub struct Instance<T: 'static>(Arc<Shared<T>>);

struct Shared<T: 'static> {
    machine: Lock<Machine<T>>,
    /// The stacks of dropped calls. A destructor cannot wait for the machine, so its next user takes them back.
    dropped: Mutex<Vec<Stack>>,
}

/// How far a call has come.
pub enum Step<T: 'static, Results> {
    /// It has returned these.
    Finished(Results),
    /// It waits for an import.
    Suspended(Suspended<T, Results>),
}

/// A call that waits for an import.
///
/// Dropping it drops the import's future and frees the call's C stack. The guest's code does not run
/// again, so as after a trap, what that code had allocated or locked stays so.
pub struct Suspended<T: 'static, Results> {
    lease: Lease<T>,
    entry: Entry<T, Results>,
    capture: Vec<u8>,
    /// Absent after a restore.
    wait: Option<Wait>,
}

/// A call's hold on its stack, which is given back even if the call is dropped.
struct Lease<T: 'static> {
    instance: Instance<T>,
    stack: Option<Stack>,
}

impl<T> Instance<T> {
    pub(super) fn new(machine: Machine<T>) -> Self {
        Self(Arc::new(Shared { machine: Lock::new(machine), dropped: Default::default() }))
    }

    /// Calls an export and waits until it returns. Dropping the future cancels the call.
    ///
    /// While another call is suspended, one that can suspend needs a C stack from the guest's exported
    /// `malloc`. If it cannot have one, it fails with [`Error::NoStack`] before any of it runs.
    pub async fn call<Params, Results>(&self, export: &str, params: Params) -> Result<Results, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        match self.start(export, params).await? {
            Step::Finished(results) => Ok(results),
            Step::Suspended(call) => call.finish().await,
        }
    }

    /// Calls an export, and runs it until it returns or first suspends.
    pub async fn start<Params, Results>(&self, export: &str, params: Params) -> Result<Step<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        let machine = &mut *self.lock().await?;
        let entry = machine.entry(export, params)?;
        let stack = entry.can_suspend.then(|| machine.stacks.acquire(&mut machine.store)).transpose()?;
        Lease { instance: self.clone(), stack }.advance(machine, entry, None)
    }

    /// Gives access to the store and the exports while no call is running.
    ///
    /// Functions that can suspend are not among these exports: use [`call`](Self::call).
    pub async fn with<R>(
        &self,
        access: impl FnOnce(StoreContextMut<'_, Data<T>>, wasmtime::Instance) -> R,
    ) -> Result<R, Error> {
        let machine = &mut *self.lock().await?;
        Ok(access(machine.store.as_context_mut(), machine.instance))
    }

    async fn lock(&self) -> Result<Guard<'_, Machine<T>>, Error> {
        let mut guard = self.0.machine.acquire().await;
        let Machine { stacks, store, .. } = &mut *guard;
        if stacks.is_running {
            return Err(Error::Panicked);
        }
        while let Some(stack) = self.dropped(Vec::pop) {
            stacks.release(store, stack, true)?;
        }
        Ok(guard)
    }

    fn dropped<R>(&self, change: impl FnOnce(&mut Vec<Stack>) -> R) -> R {
        change(&mut self.0.dropped.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> Clone for Instance<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, Results> Suspended<T, Results> {
    pub(super) fn restored(instance: Instance<T>, entry: Entry<T, Results>, stack: Stack, capture: Vec<u8>) -> Self {
        Self { lease: Lease { instance, stack: Some(stack) }, entry, capture, wait: None }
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
        let Self { lease, entry, capture, wait } = self;
        let answer = match wait {
            Some(wait) => Some(wait.await.map_err(Error::Trap)?),
            None => None,
        };
        let instance = lease.instance.clone();
        let machine = &mut *instance.lock().await?;
        lease.advance(machine, entry, Some(Resumption { capture: &capture, answer }))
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

    /// Records the call with the instance's memories and globals, for [`Program::restore`](super::Program::restore).
    ///
    /// The host's own state, such as open files, is not included. It fails with [`Error::CannotSave`]
    /// if another call is suspended, or if the module keeps references, which have no form as bytes.
    pub async fn save(&mut self) -> Result<Vec<u8>, Error> {
        let machine = &mut *self.lease.instance.lock().await?;
        let stack = self.lease.stack.filter(|_| machine.stacks.in_use() == 1);
        let stack = stack.ok_or(Error::CannotSave("another call is suspended in the same instance"))?;
        snapshot::save(machine, &self.entry.export, stack, &self.capture)
    }
}

impl<T> Lease<T> {
    fn advance<Results>(
        mut self,
        machine: &mut Machine<T>,
        entry: Entry<T, Results>,
        resumption: Option<Resumption>,
    ) -> Result<Step<T, Results>, Error> {
        let ending = match machine.run(&entry, self.stack.as_mut(), resumption) {
            Ok(Stop::Suspended { capture, wait }) => {
                return Ok(Step::Suspended(Suspended { lease: self, entry, capture, wait: Some(wait) }));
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
            self.instance.dropped(|dropped| dropped.push(stack));
        }
    }
}

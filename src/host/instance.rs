//! An instance whose calls can be awaited.

use std::sync::{Arc, Mutex, PoisonError};

use wasmtime::{AsContextMut, StoreContextMut, WasmParams, WasmResults};

use super::lock::{Guard, Lock};
use super::machine::{Entry, Machine};
use super::snapshot::{self, format::Stack};
use super::suspended::Lease;
use super::tasks::Tasks;
use super::{Data, Ending, Error, Step, Trigger};

/// What WASI has a host call once, before any other export of a reactor.
const INITIALIZE: &str = "_initialize";

/// An instance of a [`Program`](super::Program). Its clones are handles to the same instance.
///
/// One call runs at a time, but any number may be suspended.
pub struct Instance<T: 'static> {
    shared: Arc<Shared<T>>,
    /// How far an `_initialize` that had to wait has come, or `None` after its failure. It holds `shared` itself.
    initialising: Option<Arc<Lock<Progress<T>>>>,
}

type Progress<T> = Option<Step<T, ()>>;

struct Shared<T: 'static> {
    machine: Lock<Machine<T>>,
    /// The stacks of dropped calls. A destructor cannot wait for the machine, so its next user takes them back.
    dropped: Mutex<Vec<Stack>>,
    tasks: Option<Arc<Tasks>>,
}

impl<T> Instance<T> {
    pub(super) fn new(machine: Machine<T>) -> Self {
        let tasks = machine.store.data().tasks.clone();
        Self {
            shared: Arc::new(Shared { machine: Lock::new(machine), dropped: Default::default(), tasks }),
            initialising: None,
        }
    }

    pub(super) fn initialise(mut machine: Machine<T>) -> Result<Self, Error> {
        let Ok(entry) = machine.entry(INITIALIZE, ()) else { return Ok(Self::new(machine)) };
        let mut instance = Self::new(machine);
        let step = instance.begin(&mut *pollster::block_on(instance.lock())?, entry, None)?;
        instance.initialising = matches!(step, Step::Suspended(_)).then(|| Arc::new(Lock::new(Some(step))));
        Ok(instance)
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

    /// Runs a command for WASI to its end, and returns its exit code.
    pub async fn run(&self) -> Result<i32, Error> {
        match self.call("_start", ()).await {
            Ok(()) => Ok(0),
            Err(Error::Exit(code)) => Ok(code),
            Err(error) => Err(error),
        }
    }

    /// Calls an export, and runs it until it returns or first suspends.
    pub async fn start<Params, Results>(&self, export: &str, params: Params) -> Result<Step<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        self.start_under(export, params, None).await
    }

    /// As [`call`](Self::call), but once the trigger is pulled, the call is saved at the first moment that allows it.
    ///
    /// That is while it waits for an import or, in a module that was compiled with
    /// [`Options::interruptible`](crate::Options::interruptible), while it computes. For a module that can never be
    /// saved, it fails with [`Error::CannotSave`] before any of it runs.
    pub async fn call_until<Params, Results>(
        &self,
        export: &str,
        params: Params,
        trigger: &Trigger,
    ) -> Result<Ending<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        if let Some(obstacle) = snapshot::lasting_obstacle(&mut *self.lock().await?) {
            return Err(Error::CannotSave(obstacle));
        }
        self.start_under(export, params, Some(trigger)).await?.until(trigger).await
    }

    /// Gives access to the store and the exports while no call is running.
    ///
    /// Functions that can suspend are not among these exports: use [`call`](Self::call). Call none while a call is
    /// [interrupted](Error::Interrupted).
    pub async fn with<R>(
        &self,
        access: impl FnOnce(StoreContextMut<'_, Data<T>>, wasmtime::Instance) -> R,
    ) -> Result<R, Error> {
        let machine = &mut *self.lock().await?;
        Ok(access(machine.store.as_context_mut(), machine.instance))
    }

    async fn start_under<Params, Results>(
        &self,
        export: &str,
        params: Params,
        trigger: Option<&Trigger>,
    ) -> Result<Step<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        self.initialised().await?;
        let machine = &mut *self.lock().await?;
        if machine.is_interrupted {
            return Err(Error::Interrupted);
        }
        let mut entry = machine.entry(export, params)?;
        if export == INITIALIZE {
            // It has run, and libc traps if it runs twice. An export of another type is no reactor's.
            entry = machine.idle_entry(export, params).unwrap_or(entry);
        }
        self.begin(machine, entry, trigger)
    }

    fn begin<Results>(
        &self,
        machine: &mut Machine<T>,
        entry: Entry<T, Results>,
        trigger: Option<&Trigger>,
    ) -> Result<Step<T, Results>, Error> {
        let stack = entry.can_suspend.then(|| machine.stacks.acquire(&mut machine.store)).transpose()?;
        Lease { instance: self.clone(), stack }.advance(machine, entry, None, trigger)
    }

    /// Takes `_initialize` to its end. If this future is dropped, the next one goes on.
    async fn initialised(&self) -> Result<(), Error> {
        let Some(progress) = &self.initialising else { return Ok(()) };
        let progress = &mut *progress.acquire().await;
        while let Some(Step::Suspended(call)) = progress {
            call.answered().await;
            let machine = &mut *self.lock().await?;
            if let Some(Step::Suspended(call)) = progress.take() {
                *progress = Some(call.advance(machine, None)?);
            }
        }
        progress.as_ref().map(drop).ok_or(Error::Uninitialised)
    }

    pub(super) async fn lock(&self) -> Result<Guard<'_, Machine<T>>, Error> {
        let mut guard = self.shared.machine.acquire().await;
        let Machine { stacks, store, is_interrupted, .. } = &mut *guard;
        if stacks.is_running {
            return Err(Error::Panicked);
        }
        while !*is_interrupted && let Some(stack) = self.dropped(Vec::pop) {
            stacks.release(store, stack, true)?;
        }
        Ok(guard)
    }

    /// Cleans up after a call that was dropped while suspended. Its tasks can never go on.
    pub(super) fn abandon(&self, stack: Stack) {
        self.dropped(|dropped| dropped.push(stack));
        self.shared.tasks.iter().for_each(|tasks| tasks.drop_futures());
    }

    fn dropped<R>(&self, change: impl FnOnce(&mut Vec<Stack>) -> R) -> R {
        change(&mut self.shared.dropped.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> Clone for Instance<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), initialising: self.initialising.clone() }
    }
}

//! Runs one call of an instance until it ends or suspends.

use std::sync::Arc;

use wasmtime::{Func, Store, WasmParams, WasmResults, format_err};
use wasmtime_wasi::I32Exit;

use super::compiled::Compiled;
use super::snapshot::{self, Lineage, format::Stack};
use super::stacks::{Overflow, StackPlan, Stacks};
use super::suspender::{self, Answer, Controls, NotReady, Phase, Wait};
use super::tasks::Tasks;
use super::{Data, Error, Linker, Trigger};
use crate::driver_exports::{FUEL, START, SUSPENDING_PREFIX};

pub struct Machine<T: 'static> {
    pub store: Store<Data<T>>,
    pub instance: wasmtime::Instance,
    pub stacks: Stacks,
    pub compiled: Arc<Compiled>,
    pub lineage: Arc<Lineage>,
    /// Whether a call has stopped in the middle of a computation, so that no other guest code may run.
    pub is_interrupted: bool,
    controls: Arc<Controls>,
    /// Whether the state is still to be set to 0. That takes a call, which can run out of fuel.
    needs_stop: bool,
}

type Invoke<T, Results> = Box<dyn Fn(&mut Store<Data<T>>) -> wasmtime::Result<Results> + Send>;

/// An export with its arguments.
pub struct Entry<T: 'static, Results> {
    pub export: String,
    pub can_suspend: bool,
    invoke: Invoke<T, Results>,
}

/// Where a call that suspended goes on from.
pub struct Resumption {
    pub capture: Vec<u8>,
    pub answer: Option<Answer>,
}

pub enum Stop<Results> {
    Returned(Results),
    /// After an interrupt there is nothing to wait for.
    Suspended {
        capture: Vec<u8>,
        wait: Option<Wait>,
    },
}

/// Where an instance's state comes from.
#[derive(PartialEq, Eq)]
pub enum Birth {
    StartFunction,
    Snapshot,
}

impl<T> Machine<T> {
    pub fn new(
        linker: &Linker<T>,
        mut store: Store<Data<T>>,
        compiled: Arc<Compiled>,
        stacks: &StackPlan,
        lineage: Arc<Lineage>,
        birth: Birth,
    ) -> Result<Self, Error> {
        let linked = linker.instantiate_pre(&compiled.module).map_err(Error::Wasmtime)?;
        let instance = linked.instantiate(&mut store).map_err(failure)?;
        if let Some(start) = instance.get_func(&mut store, START).filter(|_| birth == Birth::StartFunction) {
            start.call(&mut store, &[], &mut []).map_err(failure)?;
        }
        let controls = Arc::new(Controls::of(instance, &mut store).map_err(Error::Wasmtime)?);
        store.data_mut().controls = Some(controls.clone());
        let is_interruptible = compiled.module.imports().any(|import| import.module() == "fermata_host");
        store.data_mut().fuel = instance.get_global(&mut store, FUEL).filter(|_| is_interruptible);
        // Parked tasks are woken from the `poll_oneoff` of the driver's own WASI.
        store.data_mut().tasks = Tasks::of(instance, &mut store).filter(|_| store.data().wasi.is_some());
        let stacks = Stacks::new(stacks, instance, &mut store);
        Ok(Self { store, instance, stacks, compiled, lineage, is_interrupted: false, controls, needs_stop: false })
    }

    pub fn entry<Params, Results>(&mut self, export: &str, params: Params) -> Result<Entry<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        let suspending = self.instance.get_func(&mut self.store, &format!("{SUSPENDING_PREFIX}{export}"));
        let function = suspending.or_else(|| self.instance.get_func(&mut self.store, export));
        self.entry_for(export, function, suspending.is_some(), params)
    }

    /// Stands in for an export that must not run again.
    pub fn idle_entry<Params, Results>(&mut self, export: &str, params: Params) -> Result<Entry<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        let nothing = Func::wrap(&mut self.store, || ());
        self.entry_for(export, Some(nothing), false, params)
    }

    fn entry_for<Params, Results>(
        &self,
        export: &str,
        function: Option<Func>,
        can_suspend: bool,
        params: Params,
    ) -> Result<Entry<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        let function = function.ok_or_else(|| format_err!("the module exports no such function"));
        let function = function.and_then(|function| function.typed::<Params, Results>(&self.store));
        let function = function.map_err(|error| Error::Wasmtime(error.context(format!("cannot call `{export}`"))))?;
        let invoke = Box::new(move |store: &mut Store<Data<T>>| function.call(store, params));
        Ok(Entry { export: export.to_owned(), can_suspend, invoke })
    }

    /// A call that can suspend has a `stack`. The trigger interrupts it only at a moment when it can be saved.
    pub fn run<Results>(
        &mut self,
        entry: &Entry<T, Results>,
        mut stack: Option<&mut Stack>,
        mut resumption: Option<Resumption>,
        trigger: Option<&Trigger>,
    ) -> Result<Stop<Results>, Error> {
        self.store.data_mut().trigger = trigger.cloned();
        self.is_interrupted = false;
        loop {
            match self.run_once(entry, stack.as_deref_mut(), resumption)? {
                Stop::Suspended { capture, wait: None } if snapshot::passing_obstacle(self).is_some() => {
                    resumption = Some(Resumption { capture, answer: None });
                }
                stop => {
                    self.is_interrupted = matches!(stop, Stop::Suspended { wait: None, .. });
                    return Ok(stop);
                }
            }
        }
    }

    fn run_once<Results>(
        &mut self,
        entry: &Entry<T, Results>,
        stack: Option<&mut Stack>,
        resumption: Option<Resumption>,
    ) -> Result<Stop<Results>, Error> {
        self.stop()?;
        self.store.data_mut().phase = match resumption {
            Some(Resumption { capture, answer }) => {
                self.controls.start_rewind(&mut self.store, &capture).map_err(Error::Trap)?;
                Phase::Rewinding(answer)
            }
            None if entry.can_suspend => Phase::Running,
            None => Phase::Outside,
        };
        let result = self.stacks.run_on(&mut self.store, stack, &entry.invoke);
        let noticed = suspender::notice_failure(&mut self.store);
        let phase = std::mem::take(&mut self.store.data_mut().phase);
        self.needs_stop = matches!(phase, Phase::Unwinding(_) | Phase::Rewinding(_));
        self.stop()?;
        noticed.map_err(Error::Trap)?;
        match (result, phase) {
            (Ok(results), Phase::Outside | Phase::Running) => Ok(Stop::Returned(results)),
            (Ok(_), Phase::Unwinding(wait)) => {
                Ok(Stop::Suspended { capture: self.controls.capture(&self.store).map_err(Error::Trap)?, wait })
            }
            (Ok(_), Phase::Rewinding(_)) => {
                Err(Error::TrapWhileSuspending(format_err!("the call returned before its rewind was over")))
            }
            (Err(error), Phase::Unwinding(_) | Phase::Rewinding(_)) => Err(Error::TrapWhileSuspending(error)),
            (Err(error), _) => match self.store.data_mut().last_words.as_mut().map(std::mem::take) {
                Some(writes) => Ok(Stop::Suspended { capture: Vec::new(), wait: Some(fail_after(writes, error)) }),
                None => Err(failure(error)),
            },
        }
    }

    fn stop(&mut self) -> Result<(), Error> {
        if self.needs_stop {
            self.controls.stop(&mut self.store).map_err(Error::Trap)?;
            self.needs_stop = false;
        }
        Ok(())
    }
}

fn fail_after(writes: Vec<Wait>, error: wasmtime::Error) -> Wait {
    Box::pin(async {
        for write in writes {
            write.await?;
        }
        Err(error)
    })
}

/// Classifies an error from guest code that was neither unwinding nor rewinding.
pub fn failure(error: wasmtime::Error) -> Error {
    match error.downcast_ref() {
        Some(&I32Exit(code)) => Error::Exit(code),
        None if error.is::<NotReady>() => Error::CannotSuspend(error),
        None if error.is::<Overflow>() => Error::StackOverflow(error),
        None => Error::Trap(error),
    }
}

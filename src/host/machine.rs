//! Runs one call of an instance until it ends or suspends.

use std::sync::Arc;

use wasmtime::{Store, WasmParams, WasmResults, format_err};

use super::compiled::Compiled;
use super::snapshot::format::{Source, Stack};
use super::stacks::{StackPlan, Stacks};
use super::suspender::{Answer, Controls, NotReady, Phase, Wait};
use super::{Data, Error};
use crate::driver_exports::SUSPENDING_PREFIX;

pub struct Machine<T: 'static> {
    pub store: Store<Data<T>>,
    pub instance: wasmtime::Instance,
    pub stacks: Stacks,
    pub compiled: Arc<Compiled>,
    pub source: Source,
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
pub struct Resumption<'c> {
    pub capture: &'c [u8],
    pub answer: Option<Answer>,
}

pub enum Stop<Results> {
    Returned(Results),
    Suspended { capture: Vec<u8>, wait: Wait },
}

impl<T> Machine<T> {
    pub fn new(
        mut store: Store<Data<T>>,
        instance: wasmtime::Instance,
        stacks: &StackPlan,
        compiled: Arc<Compiled>,
        source: Source,
    ) -> wasmtime::Result<Self> {
        let controls = Arc::new(Controls::of(instance, &mut store)?);
        store.data_mut().controls = Some(controls.clone());
        let stacks = Stacks::new(stacks, instance, &mut store);
        Ok(Self { store, instance, stacks, compiled, source, controls, needs_stop: false })
    }

    pub fn entry<Params, Results>(&mut self, export: &str, params: Params) -> Result<Entry<T, Results>, Error>
    where
        Params: WasmParams + Copy + 'static,
        Results: WasmResults + 'static,
    {
        let suspending = self.instance.get_func(&mut self.store, &format!("{SUSPENDING_PREFIX}{export}"));
        let function = match suspending {
            Some(function) => function.typed::<Params, Results>(&self.store),
            None => self.instance.get_typed_func(&mut self.store, export),
        };
        let function = function.map_err(|error| Error::Wasmtime(error.context(format!("cannot call `{export}`"))))?;
        let invoke = Box::new(move |store: &mut Store<Data<T>>| function.call(store, params));
        Ok(Entry { export: export.to_owned(), can_suspend: suspending.is_some(), invoke })
    }

    /// A call that can suspend has a `stack`.
    pub fn run<Results>(
        &mut self,
        entry: &Entry<T, Results>,
        stack: Option<&mut Stack>,
        resumption: Option<Resumption>,
    ) -> Result<Stop<Results>, Error> {
        self.stop()?;
        self.store.data_mut().phase = match resumption {
            Some(Resumption { capture, answer }) => {
                self.controls.start_rewind(&mut self.store, capture).map_err(Error::Trap)?;
                Phase::Rewinding(answer)
            }
            None if entry.can_suspend => Phase::Running,
            None => Phase::Outside,
        };
        let result = self.stacks.run_on(&mut self.store, stack, &entry.invoke);
        let phase = std::mem::take(&mut self.store.data_mut().phase);
        self.needs_stop = matches!(phase, Phase::Unwinding(_) | Phase::Rewinding(_));
        self.stop()?;
        match (result, phase) {
            (Ok(results), Phase::Outside | Phase::Running) => Ok(Stop::Returned(results)),
            (Ok(_), Phase::Unwinding(wait)) => {
                Ok(Stop::Suspended { capture: self.controls.capture(&self.store).map_err(Error::Trap)?, wait })
            }
            (Ok(_), Phase::Rewinding(_)) => {
                Err(Error::TrapWhileSuspending(format_err!("the call returned before its rewind was over")))
            }
            (Err(error), Phase::Unwinding(_) | Phase::Rewinding(_)) => Err(Error::TrapWhileSuspending(error)),
            (Err(error), _) => Err(failure(error)),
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

/// Classifies an error from guest code that was neither unwinding nor rewinding.
pub fn failure(error: wasmtime::Error) -> Error {
    if error.is::<NotReady>() { Error::CannotSuspend(error) } else { Error::Trap(error) }
}

//! A module that has been instrumented and compiled for the driver.

use std::sync::{Arc, Mutex, PoisonError};

use wasmtime::{Store, WasmParams, WasmResults};

use super::compiled::Compiled;
use super::machine::{self, Machine};
use super::snapshot::format::{self, Envelope, Source, StackPointer, State};
use super::stacks::StackPlan;
use super::suspender::BUFFER_PAGES;
use super::{Data, Error, Instance, Suspended, snapshot};
use crate::{Globals, Options, Output, Suspender};

/// An instrumented and compiled module, with its imports. [`Linker::compile`](super::Linker::compile) makes one.
pub struct Program<T: 'static> {
    linker: wasmtime::Linker<Data<T>>,
    compiled: Arc<Compiled>,
    output: Output,
    stacks: StackPlan,
    source: Source,
    /// Snapshots of one earlier release tend to come together, and share a module.
    last_restored: Mutex<Option<Arc<Compiled>>>,
}

impl<T> Program<T> {
    pub(super) fn new(linker: wasmtime::Linker<Data<T>>, input: &[u8], options: Options) -> Result<Self, Error> {
        let binary = crate::to_binary(input)?;
        let options = options.instrument(true).globals(Globals::Private).secondary_memory(BUFFER_PAGES);
        let explanation = match crate::explain(&binary, &options) {
            Ok(explanation) if explanation.suspender() == Suspender::Host => explanation,
            Ok(_) | Err(crate::Error::Scheduler(_)) => {
                return Err(Error::Unsupported("it suspends itself, with tasks or with `asyncify.*` imports"));
            }
            Err(error) => return Err(error.into()),
        };
        let options = if explanation.shares_functions() { options.asserts(true) } else { options };
        let output = crate::transform(&binary, &options.driver_exports(true))?;
        let compiled = Arc::new(Compiled::new(linker.engine(), output.wasm.clone())?);
        let stacks = StackPlan::new(&binary, explanation.stack_pointer()).map_err(crate::Error::from)?;
        let imports = explanation.functions().iter().filter(|function| function.import.is_some());
        let blocking = imports.filter(|import| import.can_suspend).map(|import| import.index).collect();
        let source = Source { inputs: [input, &binary].map(format::hash), blocking };
        Ok(Self { linker, compiled, output, stacks, source, last_restored: Mutex::default() })
    }

    /// The module as it was compiled, and the report of its transformation.
    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Sets the size of the C stack that a call gets from the guest's `malloc` when the linker's is in use.
    ///
    /// By default it is no smaller than the linker's. Nothing checks either for overflow.
    #[must_use]
    pub fn stack_size(mut self, bytes: u32) -> Self {
        self.stacks.size = Some(bytes);
        self
    }

    /// Declares that the module keeps no stack in memory, so that calls may overlap freely.
    ///
    /// This is needed only if it has a memory and a mutable integer global, but no recognisable stack pointer.
    #[must_use]
    pub fn without_stack(mut self) -> Self {
        self.stacks.may_have_stack = false;
        self
    }

    /// Makes an instance, which takes over the store. A start function cannot suspend.
    pub fn instantiate(&self, store: Store<Data<T>>) -> Result<Instance<T>, Error> {
        self.machine(store, self.compiled.clone(), &self.stacks, self.source.clone()).map(Instance::new)
    }

    /// Makes an instance in the state that [`Suspended::save`] recorded, and returns its suspended call.
    ///
    /// Resuming it starts the import that it waited for again, with the same arguments. The instance runs
    /// the instrumented module that the snapshot carries, so trust a snapshot as you would code. One that was
    /// saved from another input gives [`Error::ForeignSnapshot`].
    pub fn restore<Params, Results>(
        &self,
        store: Store<Data<T>>,
        snapshot: &[u8],
    ) -> Result<Suspended<T, Results>, Error>
    where
        Params: WasmParams + Copy + Default + 'static,
        Results: WasmResults + 'static,
    {
        let envelope = Envelope::decode(snapshot)?;
        let source = self.source_after(envelope.source.as_ref())?;
        let pointer = match envelope.stack_pointer {
            StackPointer::Absent => None,
            StackPointer::Global(index) => Some(index),
            StackPointer::Unrecorded => self.stacks.pointer,
        };
        let mut stacks = self.stacks.clone();
        stacks.may_have_stack |= pointer.is_some();
        stacks.pointer = pointer;
        let inflated = format::inflate(envelope.state)?;
        let state = State::decode(&inflated)?;
        let mut machine = self.machine(store, self.compiled_for(&envelope)?, &stacks, source)?;
        snapshot::restore(&state, &mut machine).map_err(Error::Wasmtime)?;
        machine.stacks.adopt(state.stack);
        let entry = machine.entry(state.export, Params::default())?;
        Ok(Suspended::restored(Instance::new(machine), entry, state.stack, state.capture.to_vec()))
    }

    /// What an instance records of its source once it has been restored from a snapshot with this one.
    fn source_after(&self, saved: Option<&Source>) -> Result<Source, Error> {
        let Some(saved) = saved else { return Ok(self.source.clone()) };
        let is_same_input = saved.inputs.iter().any(|input| self.source.inputs.contains(input));
        // The saved code would run on through an unwind that any other import started.
        let can_wait = self.source.blocking.iter().all(|import| saved.blocking.binary_search(import).is_ok());
        if is_same_input && can_wait { Ok(saved.clone()) } else { Err(Error::ForeignSnapshot) }
    }

    fn compiled_for(&self, envelope: &Envelope) -> Result<Arc<Compiled>, Error> {
        let last = || self.last_restored.lock().unwrap_or_else(PoisonError::into_inner);
        let known = [Some(self.compiled.clone()), last().clone()];
        if let Some(compiled) = known.into_iter().flatten().find(|compiled| compiled.hash == envelope.module_hash) {
            return Ok(compiled);
        }
        let compiled = Arc::new(Compiled::new(self.linker.engine(), format::inflate(envelope.module)?)?);
        *last() = Some(compiled.clone());
        Ok(compiled)
    }

    fn machine(
        &self,
        mut store: Store<Data<T>>,
        compiled: Arc<Compiled>,
        stacks: &StackPlan,
        source: Source,
    ) -> Result<Machine<T>, Error> {
        let linked = self.linker.instantiate_pre(&compiled.module).map_err(Error::Wasmtime)?;
        let instance = linked.instantiate(&mut store).map_err(machine::failure)?;
        if let Ok(start) = instance.get_typed_func::<(), ()>(&mut store, crate::driver_exports::START) {
            start.call(&mut store, ()).map_err(machine::failure)?;
        }
        Machine::new(store, instance, stacks, compiled, source).map_err(Error::Wasmtime)
    }
}

//! A module that has been instrumented and compiled for the driver.

use std::sync::Arc;

use wasmtime::{Module, Store, WasmParams, WasmResults};

use super::machine::{self, Machine};
use super::prepare::{self, Prepared};
use super::snapshot::{Snapshot, StateLayout};
use super::stacks::StackPlan;
use super::suspender::BUFFER_PAGES;
use super::{Data, Error, Instance, Suspended};
use crate::{Globals, Options, Output, Suspender};

/// An instrumented and compiled module, with its imports. [`Linker::compile`](super::Linker::compile) makes one.
pub struct Program<T: 'static> {
    linker: wasmtime::Linker<Data<T>>,
    module: Module,
    output: Output,
    stacks: StackPlan,
    layout: Arc<StateLayout>,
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
        let Prepared { wasm, globals, memories, may_have_stack, data_ends } = prepare::prepare(&binary, &explanation)?;
        let options = if explanation.shares_functions() { options.asserts(true) } else { options };
        let output = crate::transform(&wasm, &options)?;
        let module = Module::from_binary(linker.engine(), &output.wasm).map_err(Error::Wasmtime)?;
        let stacks = StackPlan { pointer: explanation.stack_pointer(), may_have_stack, data_ends, size: None };
        let layout = Arc::new(StateLayout::new(&output.wasm, globals, memories)?);
        Ok(Self { linker, module, output, stacks, layout })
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
        self.machine(store).map(Instance::new)
    }

    /// Makes an instance in the state that [`Suspended::save`] recorded, and returns its suspended call.
    ///
    /// Resuming it starts the import that it waited for again, with the same arguments. A snapshot
    /// belongs to the exact code that made it: any other gives [`Error::ForeignSnapshot`].
    pub fn restore<Params, Results>(
        &self,
        store: Store<Data<T>>,
        snapshot: &[u8],
    ) -> Result<Suspended<T, Results>, Error>
    where
        Params: WasmParams + Copy + Default + 'static,
        Results: WasmResults + 'static,
    {
        let snapshot = Snapshot::decode(snapshot, &self.layout)?;
        let mut machine = self.machine(store)?;
        snapshot.restore(&mut machine).map_err(Error::Wasmtime)?;
        machine.stacks.adopt(snapshot.stack);
        let entry = machine.entry(snapshot.export, Params::default())?;
        Ok(Suspended::restored(Instance::new(machine), entry, snapshot.stack, snapshot.capture.to_vec()))
    }

    fn machine(&self, mut store: Store<Data<T>>) -> Result<Machine<T>, Error> {
        let linked = self.linker.instantiate_pre(&self.module).map_err(Error::Wasmtime)?;
        let instance = linked.instantiate(&mut store).map_err(machine::failure)?;
        Machine::new(store, instance, &self.stacks, self.layout.clone()).map_err(Error::Wasmtime)
    }
}

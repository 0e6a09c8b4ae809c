//! A module that has been instrumented and compiled for the driver.

use std::sync::{Arc, Mutex, PoisonError};

use wasmtime::{Store, WasmParams, WasmResults};

use super::compiled::Compiled;
use super::machine::{Birth, Machine};
use super::snapshot::format::{self, Envelope, Source};
use super::snapshot::{self, Lineage};
use super::stacks::StackPlan;
use super::suspender::buffer_pages;
use super::{Data, Error, Instance, Linker, Suspended, references};
use crate::{Globals, Options, Output, Suspender};

/// An instrumented and compiled module, with its imports. [`Linker::compile`] makes one.
pub struct Program<T: 'static> {
    linker: Linker<T>,
    compiled: Arc<Compiled>,
    output: Output,
    pub(super) stacks: StackPlan,
    lineage: Arc<Lineage>,
    /// Snapshots of one earlier release tend to come together, and share a module.
    last_restored: Mutex<Option<Arc<Compiled>>>,
}

impl<T> Program<T> {
    pub(super) fn new(linker: Linker<T>, input: &[u8], options: Options) -> Result<Self, Error> {
        let binary = crate::to_binary(input)?;
        let options = options.ignore_imports(true).blocking(&linker.blocking);
        let options =
            options.instrument(true).globals(Globals::Private).secondary_memory(buffer_pages(linker.engine()));
        // Wasmtime has no legacy exceptions.
        let options = options.emit_exnref(true);
        let explanation = crate::explain(&binary, &options)?;
        if explanation.suspender() == Suspender::OwnRuntime {
            return Err(Error::Unsupported("it suspends itself, with `asyncify.*` imports"));
        }
        let options = if explanation.shares_functions() { options.asserts(true) } else { options };
        let mut output = crate::transform(&binary, &options.driver_exports(true))?;
        // A linker serves many modules, so it is no mistake if this one lacks some of its imports.
        let is_about_linker =
            |text: String| linker.blocking.iter().any(|import| text.contains(&format!("`{import}` matches no")));
        output.report.warnings.retain(|warning| !is_about_linker(warning.to_string()));
        let compiled = Arc::new(Compiled::new(linker.engine(), output.wasm.clone())?);
        let stacks = StackPlan::new(&binary, explanation.stack_pointer()).map_err(crate::Error::from)?;
        let imports = explanation.functions().iter().filter(|function| function.import.is_some());
        let blocking = imports.filter(|import| import.can_suspend).map(|import| import.index).collect();
        let lineage = Arc::new(Lineage {
            source: Some(Source { inputs: [input, &binary].map(format::hash), blocking }),
            blocking: linker.blocking.clone(),
            stores_references: references::are_stored(&binary).map_err(crate::Error::from)?,
        });
        Ok(Self { linker, compiled, output, stacks, lineage, last_restored: Mutex::default() })
    }

    /// The module as it was compiled, and the report of its transformation.
    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Checks that the module is a command, which exports `_start`, and that the linker has all its imports.
    pub fn check_command(&self) -> Result<(), Error> {
        crate::wasi::link_command(&self.linker, &self.compiled.module).map(drop)
    }

    /// Sets the size of the C stack that a call gets from the guest's `malloc` when the linker's is in use.
    ///
    /// By default it is no smaller than the linker's. A call that needs more fails with [`Error::StackOverflow`].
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

    /// Makes an instance, which takes over the store, and runs a reactor's `_initialize`.
    ///
    /// A start function cannot suspend. `_initialize` can, and then the first call waits for the rest of it.
    pub fn instantiate(&self, store: Store<Data<T>>) -> Result<Instance<T>, Error> {
        let (compiled, lineage) = (self.compiled.clone(), self.lineage.clone());
        Instance::initialise(Machine::new(&self.linker, store, compiled, &self.stacks, lineage, Birth::StartFunction)?)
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
        snapshot::restore::<T, Params, Results>(&self.linker, Some(self), store, snapshot)
    }

    /// What an instance records of its source once it has been restored from a snapshot with this one.
    pub(super) fn source_after(&self, saved: Option<&Source>) -> Result<Option<Source>, Error> {
        let (Some(saved), Some(own)) = (saved, &self.lineage.source) else { return Ok(self.lineage.source.clone()) };
        let is_same_input = saved.inputs.iter().any(|input| own.inputs.contains(input));
        // The saved code would run on through an unwind that any other import started.
        let can_wait = own.blocking.iter().all(|import| saved.blocking.binary_search(import).is_ok());
        if is_same_input && can_wait { Ok(Some(saved.clone())) } else { Err(Error::ForeignSnapshot) }
    }

    pub(super) fn compiled_for(&self, envelope: &Envelope) -> Result<Arc<Compiled>, Error> {
        let last = || self.last_restored.lock().unwrap_or_else(PoisonError::into_inner);
        let known = [Some(self.compiled.clone()), last().clone()];
        if let Some(compiled) = known.into_iter().flatten().find(|compiled| compiled.hash == envelope.module_hash) {
            return Ok(compiled);
        }
        let compiled = Arc::new(Compiled::new(self.linker.engine(), format::inflate(envelope.module)?)?);
        *last() = Some(compiled.clone());
        Ok(compiled)
    }
}

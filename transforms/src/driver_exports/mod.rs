//! Changes a module's exports to what the wasmtime driver needs. Stored snapshots rely on these names.
//!
//! Mutable globals and memories are exported under private names, for switching C stacks and for
//! snapshots. Exports that can suspend move to private names: an ordinary import that looked one up
//! and called it would put a native frame in the way of the unwind.

mod segments;

use wasm_encoder::ExportKind;
pub use wasm_fermata_runtime::STACK_RESERVE;

use crate::analysis::{Analysis, Runtime, Selection, stack_pointer};
use crate::ir::{Body, Export, FuncId, GlobalSource, Module};
use crate::{preempt, scheduler};

/// Followed by the index of a mutable global that holds a number.
pub const GLOBAL_PREFIX: &str = "fermata.host.global:";
/// Followed by the index of a mutable global that holds a reference.
pub const REFERENCE_PREFIX: &str = "fermata.host.reference:";
/// Followed by the index of a memory.
pub const MEMORY_PREFIX: &str = "fermata.host.memory:";
/// Followed by the name of an export that can suspend.
pub const SUSPENDING_PREFIX: &str = "fermata.host.call:";
/// What was the start function. A restored instance must not run it again.
pub const START: &str = "fermata.host.start";
/// A function that drops the segments which, by the globals, were dropped before.
pub const DROP_AGAIN: &str = "fermata.host.drop_again";
/// A global that counts the references which suspended frames hold.
pub const WAITING_REFERENCES: &str = "fermata.host.waiting_references";
/// Says that the module has the scheduler. It is the first memory again.
pub const TASKS: &str = "fermata.host.tasks";
/// A global with the lowest value that the stack pointer may take. An overflow sets it to [`OVERFLOWED`], and traps.
pub const STACK_LIMIT: &str = "fermata.host.stack_limit";
/// A global that counts down to the next poll's call of the host.
pub const FUEL: &str = "fermata.host.fuel";
/// See [`STACK_LIMIT`].
pub const OVERFLOWED: i32 = -1;

/// How the names of the side table's globals begin. They describe its tables, which a new instance has empty.
const SIDE_TABLE: &str = "fermata.slot";
const SLOTS_USED: &str = "fermata.slots_used";

pub(crate) struct Driver {
    stack_pointer: Option<u32>,
    input_globals: usize,
}

impl Driver {
    /// Comes before the optimiser, which has to know that the host reads and writes the state.
    pub fn begin(module: &mut Module) -> Self {
        let driver = Self { stack_pointer: stack_pointer::find(module), input_globals: module.globals.len() };
        (0..module.globals.len() as u32).for_each(|index| export_global(module, index));
        for index in 0..module.memories.len() as u32 {
            export(module, format!("{MEMORY_PREFIX}{index}"), ExportKind::Memory, index);
        }
        driver
    }

    /// Comes after every step that adds a call which can suspend.
    pub fn before_instrumenting(
        &self,
        module: &mut Module,
        selection: &Selection,
        checks_stack: bool,
        has_tasks: bool,
    ) {
        if has_tasks {
            export(module, TASKS.into(), ExportKind::Memory, 0);
        }
        // Calls cannot overlap without an allocator.
        let can_overlap = ["malloc", "free"].iter().all(|name| module.export(name).is_some());
        if let Some(pointer) = self.stack_pointer.filter(|_| checks_stack && can_overlap && !has_tasks) {
            let mark = |limit| Body::generate(&[], |code| _ = code.i32_const(OVERFLOWED).global_set(limit));
            let limit = scheduler::check_stack_for_host(module, pointer, mark);
            export(module, STACK_LIMIT.into(), ExportKind::Global, limit);
        }
        let analysis = Analysis::new(module, selection);
        // The scheduler's wrappers end its own unwinds, and pass the host's on.
        let can_suspend = |id| analysis.reason(id).is_some() || analysis.runtime(id) == Some(Runtime::Bottom);
        for export in &mut module.exports {
            if export.kind == ExportKind::Func && can_suspend(FuncId(export.index)) {
                export.name = format!("{SUSPENDING_PREFIX}{}", export.name).into();
            }
        }
    }

    pub fn after_instrumenting(&self, module: &mut Module) {
        if let Some(start) = module.start.take() {
            export(module, START.into(), ExportKind::Func, start.0);
        }
        if let Some(drop_again) = segments::record_drops(module) {
            export(module, DROP_AGAIN.into(), ExportKind::Func, drop_again.0);
        }
        for index in self.input_globals as u32..module.globals.len() as u32 {
            match module.globals[index as usize].name.as_deref() {
                Some(SLOTS_USED) => export(module, WAITING_REFERENCES.into(), ExportKind::Global, index),
                Some(name) if name.starts_with(SIDE_TABLE) => {}
                Some(preempt::FUEL) => {
                    export(module, FUEL.into(), ExportKind::Global, index);
                    export_global(module, index);
                }
                _ => export_global(module, index),
            }
        }
    }
}

fn export_global(module: &mut Module, index: u32) {
    let global = &module.globals[index as usize];
    if global.ty.mutable && !matches!(global.source, GlobalSource::Removed) {
        let prefix = if global.ty.val_type.is_reference() { REFERENCE_PREFIX } else { GLOBAL_PREFIX };
        export(module, format!("{prefix}{index}"), ExportKind::Global, index);
    }
}

fn export(module: &mut Module, name: String, kind: ExportKind, index: u32) {
    module.exports.push(Export { name: name.into(), kind, index });
}

//! Links the task scheduler into a module that imports from `fermata`.
//!
//! The scheduler is a small module in runtime-wasm/core. Linking copies the functions that the guest
//! needs from it, and makes them the definitions of the guest's imports:
//!
//! ```wat
//! (import "fermata" "yield" (func $yield))    ;; becomes (func $yield ... (call $start_unwind ...))
//! (export "_start" (func $main))              ;; becomes a wrapper that runs $main as a task
//! ```
//!
//! The result is an ordinary module with a runtime of its own, which the next step instruments.

pub mod api;
mod can_block;
mod entry;
mod imports;
mod linker;
mod stack;

use wasm_encoder::ExportKind;
use wasmparser::Operator;

use crate::analysis::{Analysis, Control, Selection, Source};
use crate::ir::{Constant, Export, Module};
use crate::{Error, SchedulerError};
use imports::Imports;
use linker::Linker;

pub use stack::find_stack_pointer;

pub fn is_used(module: &Module) -> bool {
    module.function_imports().any(|(_, import)| import.module == imports::SCHEDULER)
}

/// Makes exactly the waits block. `is_listed` says that the user chose the blocking imports.
pub fn select_blocking(module: &Module, selection: &mut Selection, is_listed: bool) -> Result<(), SchedulerError> {
    if module.function_imports().any(|(_, import)| import.module == Control::MODULE) {
        return Err(SchedulerError::OwnRuntime);
    }
    let imports = Imports::of(module);
    imports.require_init()?;
    if is_listed && let Some(&import) = selection.blocking.iter().filter(|&&id| !imports.replaces(id)).min() {
        return Err(SchedulerError::HostSuspends { import: module.display_name(import) });
    }
    selection.blocking = imports.waits().collect();
    Ok(())
}

/// Returns whether the module needed it.
pub fn link(module: &mut Module, selection: &mut Selection, checks_stack: bool) -> Result<bool, Error> {
    if !is_used(module) {
        return Ok(false);
    }
    export_memory(module)?;
    let imports = Imports::of(module);
    let analysis = Analysis::new(module, selection);
    let blocks = analysis.reach.functions.map(Option::is_some);
    let stack = stack::Plan::new(module, &imports)?;
    let uses = imports.uses(module, stack.is_some())?;

    let core = linker::read_core();
    let mut linker = Linker::new(module, &core, uses, stack.as_ref().map(|stack| stack.pointer));
    if let Some(stack) = stack.filter(|_| checks_stack) {
        stack.add_checks(&mut linker);
    }
    imports.replace(&mut linker, &blocks)?;
    entry::wrap_blocking_entries(&mut linker, &blocks);
    if analysis.graph.targets.contents(Source::Reference).open {
        entry::guard_host_calls(&mut linker);
    }
    linker.module.on_buffer_overflow = Some(linker.function("link.buffer_overflow"));
    linker.finish();
    // The waits now have bodies, which call the controls.
    selection.blocking.clear();
    Ok(true)
}

/// WASI looks for the memory by name.
fn export_memory(module: &mut Module) -> Result<(), SchedulerError> {
    if module.memories.first().is_none_or(|memory| memory.ty.memory64) {
        return Err(SchedulerError::NoMemory);
    }
    match module.export("memory") {
        None => module.exports.push(Export { name: "memory".into(), kind: ExportKind::Memory, index: 0 }),
        Some(Export { kind: ExportKind::Memory, index: 0, .. }) => {}
        Some(_) => return Err(SchedulerError::NoMemory),
    }
    Ok(())
}

fn i32_constant(constant: &Constant) -> Option<u32> {
    match constant.operators().collect::<Vec<_>>()[..] {
        [Operator::I32Const { value }, Operator::End] => Some(value as u32),
        _ => None,
    }
}

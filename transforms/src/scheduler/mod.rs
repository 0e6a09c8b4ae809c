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
use crate::{Error, Globals, Options, SchedulerError};
use imports::Imports;
use linker::Linker;

pub use stack::find_stack_pointer;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    without_stack_checks: bool,
}

pub fn is_used(module: &Module) -> bool {
    module.function_imports().any(|(_, import)| import.module == imports::SCHEDULER)
}

/// Makes exactly the waits block, if the module uses the scheduler.
pub fn select_blocking(module: &Module, selection: &mut Selection, options: &Options) -> Result<(), SchedulerError> {
    if !is_used(module) {
        return Ok(());
    }
    if module.function_imports().any(|(_, import)| import.module == Control::MODULE) {
        return Err(SchedulerError::OwnRuntime);
    }
    refuse_options(module, options)?;
    let imports = Imports::of(module);
    imports.require_init()?;
    let is_listed = options.blocking.iter().any(|pattern| !pattern.trim().is_empty());
    if is_listed && let Some(&import) = selection.blocking.iter().filter(|&&id| !imports.replaces(id)).min() {
        return Err(SchedulerError::HostSuspends { import: module.display_name(import) });
    }
    selection.blocking = imports.waits().collect();
    Ok(())
}

fn refuse_options(module: &Module, options: &Options) -> Result<(), SchedulerError> {
    let in_first_memory = "tasks keep their buffers in the first memory";
    let chosen_memory = options.memory.as_ref().and_then(|name| module.export(name));
    let (option, reason) = if options.ignore_indirect {
        ("--ignore-indirect", "a task may wait behind any function pointer")
    } else if options.globals == Globals::Imported {
        ("--import-globals", "the scheduler must own every unwind")
    } else if options.secondary_memory_pages.is_some() {
        ("--secondary-memory", in_first_memory)
    } else if chosen_memory.is_some_and(|export| export.index != 0) {
        ("--memory", in_first_memory)
    } else {
        return Ok(());
    };
    Err(SchedulerError::IncompatibleOption { option, reason })
}

/// Returns whether the module needed it.
pub fn link(module: &mut Module, selection: &mut Selection, options: &Options) -> Result<bool, Error> {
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
    if let Some(stack) = stack.filter(|_| !options.scheduler.without_stack_checks) {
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

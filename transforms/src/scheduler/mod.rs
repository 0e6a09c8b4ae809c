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
mod stack;

use wasm_encoder::ExportKind;

use crate::analysis::{Analysis, Control, Selection, Source};
use crate::ir::{Body, Export, Import, Module};
use crate::link::{Bindings, Linker};
use crate::{Error, SchedulerError, TaskFailure};
use entry::Handlers;
use imports::Imports;
use stack::CStack;
pub use stack::check_stack_for_host;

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
    let stack = CStack::find(module, &imports)?;
    let conditions = imports.conditions(module, stack.is_some())?;
    let globals = Vec::from_iter(stack.as_ref().map(|stack| ("stack_pointer", stack.pointer)));
    let (handlers, guest) = (Handlers::of(module), module.functions.ids().collect());

    let mut linker =
        Linker::new(module, wasm_fermata_runtime::CORE, Bindings { conditions, globals, ..Bindings::default() });
    if let Some(stack) = stack.filter(|_| checks_stack) {
        stack.add_checks(&mut linker, guest);
    }
    imports.replace(&mut linker, &blocks)?;
    entry::wrap_blocking_entries(&mut linker, &blocks, handlers);
    if analysis.graph.targets.contents(Source::Reference).open {
        entry::guard_host_calls(&mut linker, handlers);
    }
    linker.module.on_buffer_overflow = Some(linker.function("link.buffer_overflow"));
    linker.finish_with(stop_with);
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

/// A body that prints a message of the core, which is the name of an import, and exits.
fn stop_with<'a>(linker: &mut Linker<'_, 'a>, message: &Import) -> Body<'a> {
    let failure = match message.module {
        "deadlock" => TaskFailure::Deadlock,
        "overflow" => TaskFailure::Overflow,
        _ => TaskFailure::Misuse,
    };
    let [say, stop] = ["link.say", "link.stop"].map(|name| linker.function(name));
    Body::generate(&[], |code| {
        for text in format!("fermata: {}\n", message.name).as_bytes().chunks(8) {
            code.i64_const(text.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte))).call(say.0);
        }
        code.i32_const(failure.exit_code()).call(stop.0);
    })
}

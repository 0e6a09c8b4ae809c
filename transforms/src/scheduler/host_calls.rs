//! Wraps the imports that are not WASI's.
//!
//! A function pointer that the host calls has no wrapper, and its unwind would pass silently through the host's frames.
//! So a guard forbids waits for the time of the call. It is also where a task waits that the host has parked.

use wasm_encoder::{BlockType, InstructionSink, ValType};

use super::handlers::Handlers;
use super::imports::SCHEDULER;
use crate::analysis::{Control, FunctionSet, Selection};
use crate::ir::{Body, Definition, FuncId, Function, Module};
use crate::link::{Linker, WASI};
use crate::lower::threads::THREADS;
use crate::preempt::INTERRUPT;

/// The imports that may call back.
pub fn foreign(module: &Module) -> impl Iterator<Item = FuncId> {
    let known = [WASI, SCHEDULER, THREADS, Control::MODULE, INTERRUPT.0];
    module.function_imports().filter(move |(_, import)| !known.contains(&import.module)).map(|(id, _)| id)
}

/// Without handlers, an exception passes every frame of the module on its way to the host, so none that goes on
/// could miss the restoring.
pub fn guard(linker: &mut Linker, selection: &mut Selection, all: bool, parkable: &FunctionSet, handlers: Handlers) {
    for guard in Vec::from_iter(foreign(linker.module).filter(|id| all || parkable.contains(id))) {
        let [begin, end] = ["link.begin_host_call", "link.end_host_call"].map(|name| linker.function(name));
        let await_host = parkable.contains(&guard).then(|| linker.function("link.await_host"));
        let module = &mut *linker.module;
        let name = format!("fermata.guard({})", module.display_name(guard));
        let saved = module.signature(guard).params().len() as u32;
        let guarded =
            Function { name: Some(name.into()), ..Function::new(module.functions[guard].ty, Definition::Removed) };
        let import = std::mem::replace(&mut module.functions[guard], guarded);
        let import = module.functions.push(import);
        if selection.blocking.remove(&guard) {
            selection.blocking.insert(import);
        }
        let restore = |code: &mut InstructionSink| _ = code.local_get(saved).call(end.0);
        let body = Body::generate(&[ValType::I32], |code| {
            code.loop_(BlockType::Empty).i32_const(await_host.is_some().into()).call(begin.0).local_set(saved);
            handlers.call(module, code, import, restore);
            restore(code);
            if let Some(await_host) = await_host {
                code.call(await_host.0).br_if(0);
            }
            code.return_().end().unreachable();
        });
        module.define(guard, body);
    }
}

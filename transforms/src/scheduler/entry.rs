//! Makes each way into the module that can block run as the main task.
//!
//! ```wat
//! (func $wrapper (param ...) (result ...)
//!   call $enter
//!   loop $resume
//!     (call $export (local.get 0) ...)
//!     (if (call $get_state) (then (call $stop_unwind) (call $run_others) (br $resume)))
//!     call $leave
//!     return))
//! ```
//!
//! It calls `stop_unwind` itself, so it is the bottom of the runtime, and no unwind reaches the host.

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, ExportKind, ValType};

use super::imports::{SCHEDULER, WASI};
use super::linker::Linker;
use crate::analysis::Control;
use crate::ir::{Body, Definition, FuncId, Function, PerFunction};

pub fn wrap_blocking_entries(linker: &mut Linker, blocks: &PerFunction<bool>) {
    let mut wrappers = FxHashMap::default();
    let mut wrap = |linker: &mut Linker, function: FuncId| match blocks[function] {
        true => *wrappers.entry(function).or_insert_with(|| wrapper(linker, function)),
        false => function,
    };
    linker.module.start = linker.module.start.map(|start| wrap(linker, start));
    for position in 0..linker.module.exports.len() {
        let export = &linker.module.exports[position];
        if export.kind == ExportKind::Func {
            linker.module.exports[position].index = wrap(linker, FuncId(export.index)).0;
        }
    }

    // An export may have been all that allowed a `ref.func`.
    let references = linker.module.bodies().flat_map(|(_, body)| &body.uses().references);
    let undeclared: Vec<_> = references.copied().filter(|function| wrappers.contains_key(function)).collect();
    if !undeclared.is_empty() {
        linker.module.declare_references(undeclared);
    }
}

fn wrapper(linker: &mut Linker, function: FuncId) -> FuncId {
    let [enter, run_others, leave] = ["link.enter", "link.run_others", "link.leave"].map(|name| linker.function(name));
    let [get_state, stop_unwind] = [Control::GetState, Control::StopUnwind].map(|control| linker.control(control));
    let module = &mut *linker.module;
    let body = Body::generate(&[], |code| {
        code.call(enter.0).loop_(BlockType::Empty);
        for parameter in 0..module.signature(function).params().len() {
            code.local_get(parameter as u32);
        }
        code.call(function.0);
        code.call(get_state.0).if_(BlockType::Empty).call(stop_unwind.0).call(run_others.0).br(1).end();
        code.call(leave.0).return_().end().unreachable();
    });
    let name = format!("fermata.run({})", module.display_name(function));
    module.add_function(name, module.functions[function].ty, body)
}

/// Forbids waits during each call to the host, for a module whose function pointers the host can call.
///
/// Such a call has no wrapper, and its unwind would pass silently through the host's frames.
pub fn guard_host_calls(linker: &mut Linker) {
    let imports = linker.module.function_imports();
    let foreign = imports.filter(|(_, import)| !matches!(import.module, WASI | SCHEDULER | Control::MODULE));
    for guard in foreign.map(|(id, _)| id).collect::<Vec<_>>() {
        let [begin, end] = ["link.begin_host_call", "link.end_host_call"].map(|name| linker.function(name));
        let module = &mut *linker.module;
        let name = format!("fermata.guard({})", module.display_name(guard));
        let saved = module.signature(guard).params().len() as u32;
        let guarded =
            Function { name: Some(name.into()), ..Function::new(module.functions[guard].ty, Definition::Removed) };
        let import = std::mem::replace(&mut module.functions[guard], guarded);
        let import = module.functions.push(import);
        module.functions[guard].definition = Definition::Body(Body::generate(&[ValType::I32], |code| {
            code.call(begin.0).local_set(saved);
            (0..saved).for_each(|parameter| _ = code.local_get(parameter));
            code.call(import.0).local_get(saved).call(end.0);
        }));
    }
}

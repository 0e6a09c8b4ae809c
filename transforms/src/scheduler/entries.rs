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
//! It calls `stop_unwind` itself, so it is the bottom of the runtime. Only an unwind that the host has started goes on
//! to the host. The rewind of that comes back through the wrapper, to main or to whatever `$run_others` was running.

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, InstructionSink};

use super::handlers::{Handlers, call_with_params};
use super::imports::Parts;
use crate::analysis::Control;
use crate::ir::{Body, FuncId, PerFunction, is_defaultable, push_default};
use crate::link::Linker;

const UNWINDING: i32 = 1;

pub fn wrap(linker: &mut Linker, waits: &PerFunction<bool>, parts: &Parts, handlers: Handlers) {
    let names = linker.module.display_names().map(|name| name.to_string());
    let entries: Vec<_> = linker.module.start.into_iter().chain(linker.module.exported_functions()).collect();
    let mut wrappers = FxHashMap::default();
    for function in entries.into_iter().filter(|&function| waits[function]) {
        let number = wrappers.len() as i32;
        wrappers.entry(function).or_insert_with(|| {
            let name = &names[function];
            let inner = if parts.output { super::drains::after(linker, function, name) } else { function };
            let body = wrapper(linker, inner, number, parts, handlers);
            linker.module.add_function(format!("fermata.run({name})"), linker.module.functions[function].ty, body)
        });
    }
    linker.module.start = linker.module.start.map(|start| wrappers.get(&start).copied().unwrap_or(start));
    linker.module.replace_exports(&wrappers);
}

fn wrapper<'a>(linker: &mut Linker, function: FuncId, number: i32, parts: &Parts, handlers: Handlers) -> Body<'a> {
    let [enter, run_others, leave] = ["link.enter", "link.run_others", "link.leave"].map(|name| linker.function(name));
    let [get_state, stop_unwind] = [Control::GetState, Control::StopUnwind].map(|control| linker.control(control));
    let host = parts.host_unwinds.then(|| (linker.function("link.is_elsewhere"), linker.global("link.is_switching")));
    let is_called_back = parts.threads.then(|| linker.function("link.is_called_back"));
    let module = &mut *linker.module;
    Body::generate(&[], |code| {
        if let Some(is_called_back) = is_called_back {
            call_with_params(module, code.call(is_called_back.0).if_(BlockType::Empty), function).return_().end();
        }
        code.i32_const(number).call(enter.0).loop_(BlockType::Empty).block(BlockType::Empty);
        if let Some((is_elsewhere, _)) = host {
            code.call(is_elsewhere.0).br_if(0);
        }
        handlers.call(module, code, function, |code| _ = code.call(leave.0));
        code.call(get_state.0).if_(BlockType::Empty);
        if let Some((_, is_switching)) = host {
            code.global_get(is_switching).if_(BlockType::Empty).call(stop_unwind.0).br(2).end().else_();
            code.call(leave.0).end().return_().end();
            code.call(run_others.0).call(get_state.0).i32_const(UNWINDING).i32_ne().br_if(0).end();
            push_placeholders(code, module.signature(function).results());
        } else {
            code.call(stop_unwind.0).br(1).end().call(leave.0).return_().end();
            code.call(run_others.0).br(0).end().unreachable();
        }
    })
}

fn push_placeholders(code: &mut InstructionSink, results: &[wasm_encoder::ValType]) {
    for &ty in results {
        if is_defaultable(ty) { push_default(code, ty) } else { _ = code.unreachable() }
    }
}

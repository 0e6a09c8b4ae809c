//! Writes out what is queued for full pipes before the program stops, or returns to its host.

use super::handlers::call_with_params;
use crate::ir::{Body, FuncId, Op};
use crate::link::Linker;

/// Returns a function that calls an export, and then drains.
pub fn after(linker: &mut Linker, function: FuncId, name: &str) -> FuncId {
    let drain = linker.function("link.drain_all");
    let module = &mut *linker.module;
    let body = Body::generate(&[], |code| _ = call_with_params(module, code, function).call(drain.0));
    module.add_function(format!("fermata.drain({name})"), module.functions[function].ty, body)
}

/// `abort` and a panic end in `unreachable`.
pub fn before_traps(linker: &mut Linker) {
    let drain = Op::call(linker.function("link.drain_all"));
    let functions = linker.module.functions_where(|id, _| linker.module.functions[id].input_range.is_some());
    linker.module.rewrite(functions, |code| {
        let input = code.take();
        for &instr in &input {
            if instr.op == Op::Unreachable {
                code.push_at(drain, instr.origin.serving());
            }
            code.instrs.push(instr);
        }
        code.instrs.len() > input.len()
    });
}

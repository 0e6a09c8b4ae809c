//! Traps when the state changes during a call that is not a site, which would otherwise go unnoticed.

use wasm_encoder::ValType;

use crate::analysis::Analysis;
use crate::ir::{Call, Code, Module, Op, Opcode};

pub fn add(module: &mut Module, analysis: &Analysis, state: u32) {
    let checked = module.functions_where(|id, uses| analysis.runtime(id).is_none() && !uses.calls.is_empty());
    module.rewrite(checked, |code| {
        add_checks(code, analysis, state);
        true
    });
}

fn add_checks(code: &mut Code, analysis: &Analysis, state: u32) {
    let input = code.take();
    // An instrumented function's own code runs only in state 0. Any other may be called in any state.
    let on_entry = (!analysis.is_instrumented(code.function)).then(|| code.add_local(ValType::I32));
    if let Some(local) = on_entry {
        code.push(Op::GlobalGet(state)).push(Op::Set(local));
    }
    for instr in input {
        code.instrs.push(instr);
        let Op::Call(Call { callee, tail: false }) = instr.op else { continue };
        match on_entry {
            Some(local) => code.push(Op::GlobalGet(state)).push(Op::Get(local)).numeric(Opcode::I32Ne).trap_if(),
            None if analysis.site(code.function, callee).is_none() => code.push(Op::GlobalGet(state)).trap_if(),
            None => {}
        }
    }
}

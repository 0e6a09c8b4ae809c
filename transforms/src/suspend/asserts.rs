//! Traps when the state changes during a call that is not a site, which would otherwise go unnoticed.

use rayon::prelude::*;
use wasm_encoder::{BlockType, ValType};

use crate::analysis::Analysis;
use crate::ir::{Body, BodyBuilder, Call, Definition, FuncId, Module};

pub fn add(module: &mut Module, analysis: &Analysis, state: u32) {
    let is_checked = |&(id, body): &(FuncId, &Body)| analysis.runtime(id).is_none() && !body.uses().calls.is_empty();
    let functions: Vec<_> = module.bodies().filter(is_checked).collect();
    let checked: Vec<_> =
        functions.into_par_iter().map(|(id, body)| (id, with_checks(module, analysis, state, id, body))).collect();
    for (id, body) in checked {
        module.functions[id].definition = Definition::Body(body);
    }
}

fn with_checks<'a>(module: &Module, analysis: &Analysis, state: u32, id: FuncId, body: &Body<'a>) -> Body<'a> {
    let mut builder = BodyBuilder::default();
    let mut locals = body.locals();
    // An instrumented function's own code runs only in state 0. Any other may be called in any state.
    let is_instrumented = analysis.is_instrumented(id);
    let on_entry = (!is_instrumented).then(|| {
        locals.push(ValType::I32);
        let local = (module.signature(id).params().len() + locals.len() - 1) as u32;
        builder.code().global_get(state).local_set(local);
        local
    });
    for (operator, range) in body.instructions() {
        builder.copy(body, range);
        if let Some(Call { callee, tail: false }) = Call::of(&operator)
            && !(is_instrumented && analysis.site(id, callee).is_some())
        {
            let mut code = builder.code();
            code.global_get(state);
            if let Some(on_entry) = on_entry {
                code.local_get(on_entry).i32_ne();
            }
            code.if_(BlockType::Empty).unreachable().end();
        }
    }
    builder.finish(&locals)
}

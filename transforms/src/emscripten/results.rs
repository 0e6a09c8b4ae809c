//! Passes all results but the first in globals, for `wasm2js`, which has no multi-value.
//!
//! ```wat
//! (func $pop (result i32 i32)          (func $pop (result i32)
//!   …)                                   … global.set $second)
//! call $pop                            call $pop  global.get $second
//! ```
//!
//! emcc does not say that a module is meant for that tool until it calls it, so the helpers that instrumentation
//! added are changed afterwards. Like them, a function must be called only directly, and leave only by its end.

use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use crate::analysis::FunctionSet;
use crate::ir::{Call, Callee, Code, FuncId, Label, Module, Op};

pub fn pass_in_globals(module: &mut Module) {
    let mut fixed: FunctionSet = module.exported_functions().chain(module.referenced_functions()).collect();
    for (call, _) in module.bodies().flat_map(|(_, body)| &body.uses().calls) {
        if let Call { callee: Callee::Direct(callee), tail: true } = *call {
            fixed.insert(callee);
        }
    }
    let candidates = module.functions_where(|id, uses| {
        let results = module.signature(id).results();
        let are_numbers = !results.iter().any(|ty| matches!(ty, ValType::Ref(_)));
        results.len() > 1 && are_numbers && !fixed.contains(&id) && !uses.has_tail_call()
    });

    let (mut globals, mut spilled) = (FxHashMap::default(), FxHashMap::<FuncId, Vec<u32>>::default());
    let mut types = Vec::new();
    for (id, _) in module.inspect(candidates, |code| leaves_early(code)).into_iter().filter(|(_, early)| !early) {
        let signature = module.signature(id).clone();
        let (first, others) = signature.results().split_at(1);
        let mut global = |key: (usize, &ValType)| {
            let name = format!("__fermata_result_{}", globals.len());
            *globals.entry((key.0, *key.1)).or_insert_with(|| module.add_global(name, *key.1))
        };
        spilled.insert(id, others.iter().enumerate().map(&mut global).collect());
        types.push((id, module.types.intern(signature.params(), first)));
    }

    let changed = module
        .functions_where(|id, uses| uses.direct_callees().chain([id]).any(|function| spilled.contains_key(&function)));
    module.rewrite(changed, |code| {
        let globals_of = |function| spilled.get(&function).into_iter().flatten().copied();
        for instr in code.take() {
            if instr.op == Op::End(Label::FUNCTION) && code.instrs.last().is_some_and(|last| last.op.continues()) {
                globals_of(code.function).rev().for_each(|global| _ = code.push(Op::GlobalSet(global)));
            }
            code.instrs.push(instr);
            if let Op::Call(Call { callee: Callee::Direct(callee), .. }) = instr.op {
                globals_of(callee).for_each(|global| _ = code.push(Op::GlobalGet(global)));
            }
        }
        true
    });
    types.into_iter().for_each(|(id, ty)| module.functions[id].ty = ty);
}

fn leaves_early(code: &Code) -> bool {
    code.instrs.iter().any(|instr| {
        let mut leaves = instr.op == Op::Return;
        code.for_each_target(instr.op, |label| leaves |= label == Label::FUNCTION);
        leaves
    })
}

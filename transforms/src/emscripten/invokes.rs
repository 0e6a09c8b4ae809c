//! Calls a function directly where JavaScript would only call it and wait for an exception that cannot come.
//!
//! ```wat
//! i32.const 7          ;; the slot of $add
//! local.get $x                                  local.get $x
//! call $invoke_ii                               call $add
//! ```
//!
//! Emscripten never changes a slot that a segment has filled.

use crate::analysis::{CallGraph, FunctionSet, reach};
use crate::ir::{Call, Callee, FuncId, Module, Op, Stack};

pub fn make_direct(module: &mut Module) -> Option<()> {
    let invokes = module.function_imports().filter(|(_, import)| import.module == "env");
    let invokes: FunctionSet =
        invokes.filter(|(_, import)| import.name.starts_with("invoke_")).map(|(id, _)| id).collect();
    // Without tags, only an import can throw.
    (!invokes.is_empty() && module.tags.is_empty()).then_some(())?;
    let (slots, inert) = (module.initial_slots(0)?, reach::inert(module, &CallGraph::new(module)));

    let callers = module.functions_where(|_, uses| uses.direct_callees().any(|callee| invokes.contains(&callee)));
    module.rewrite(callers, |code| {
        let module = code.module;
        let target = |invoke: FuncId, slot: Op| {
            let Op::I32(slot) = slot else { return None };
            let target = *slots.get(&(slot as u32))?;
            let (outer, inner) = (module.signature(invoke), module.signature(target));
            (inert[target] && outer.params()[1..] == *inner.params() && outer.results() == inner.results())
                .then_some(target)
        };
        let (mut producers, mut found) = (Stack::<usize>::default(), Vec::new());
        for (at, instr) in code.instrs.iter().enumerate() {
            if let Op::Call(Call { callee: Callee::Direct(invoke), tail: false }) = instr.op
                && invokes.contains(&invoke)
                && let Some(&slot) = producers.operands(code, instr.op).first()
            {
                found.extend(target(invoke, code.instrs[slot].op).map(|target| (slot, at, target)));
            }
            producers.step(code, instr.op, at);
        }
        for &(slot, call, target) in &found {
            (code.instrs[slot].op, code.instrs[call].op) = (Op::Nop, Op::call(target));
        }
        code.compact();
        !found.is_empty()
    });
    Some(())
}

//! Makes an indirect call direct where it can have only one target.

use rustc_hash::FxHashMap;

use super::OptimiseSettings;
use crate::analysis::{CallGraph, Control};
use crate::ir::{Call, Callee, FuncId, Module, Op};

pub fn directize(module: &mut Module, settings: &OptimiseSettings) {
    let graph = CallGraph::new(module);
    let slots_of = |table| {
        let is_fixed = settings.assumptions.initial_table_is_immutable
            || !(graph.targets.is_overwritten(table) || graph.targets.is_shared_with_host(table));
        is_fixed.then(|| module.initial_slots(table)).flatten().unwrap_or_default()
    };
    let slots: Vec<_> = (0..module.tables.len() as u32).map(slots_of).collect();
    // Any other index would trap.
    let is_single = |&id: &usize| {
        settings.assumptions.traps_never_happen && !graph.groups[id].open && graph.groups[id].targets.len() == 1
    };
    let only_target = |callee| graph.group_of(callee).filter(is_single).map(|id| graph.groups[id].targets[0]);

    if !settings.assumptions.traps_never_happen && slots.iter().all(|slots| slots.is_empty()) {
        return;
    }

    // A listed function's indirect calls are sites whatever they reach, and a call of a control makes a runtime.
    let callers = module.functions_where(|id, uses| {
        !settings.is_sealed(module, id)
            && uses.calls.iter().any(|(call, _)| matches!(call.callee, Callee::Indirect { .. }))
    });
    module.rewrite(callers, |code| {
        let (module, mut replacements) = (code.module, FxHashMap::default());
        for (index, pair) in code.instrs.windows(2).enumerate() {
            let Op::Call(Call { callee: callee @ Callee::Indirect { table, ty }, tail }) = pair[1].op else { continue };
            let in_slot =
                if let Op::I32(slot) = pair[0].op { slots[table as usize].get(&(slot as u32)).copied() } else { None };
            let has_type =
                |&target: &FuncId| module.types.canonical(module.functions[target].ty) == module.types.canonical(ty);
            if let Some(target) = in_slot
                .or_else(|| only_target(callee))
                .filter(has_type)
                .filter(|&target| Control::of(module, target).is_none())
            {
                replacements.insert(index + 1, Op::Call(Call { callee: Callee::Direct(target), tail }));
            }
        }
        if replacements.is_empty() {
            return false;
        }
        for (index, instr) in code.take().into_iter().enumerate() {
            match replacements.get(&index) {
                Some(&call) => code.push(Op::Drop).push_at(call, instr.origin),
                None => code.push_at(instr.op, instr.origin),
            };
        }
        true
    });
}

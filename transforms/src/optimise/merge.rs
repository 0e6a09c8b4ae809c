//! Merges functions that have the same type and the same code.
//!
//! Merging two functions can make their callers the same, as it often does with C++ templates. So
//! each body is split once into its *outline* and its call targets, and only the targets are
//! compared again. A C function pointer is an index in a table, and each function keeps its own,
//! so pointers to merged functions still differ.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::reach;
use crate::analysis::{CallGraph, Patterns};
use crate::ir::{Body, Call, Callee, Definition, FuncId, Function, Module, PerFunction, opcode, operator_at};
use crate::optimise::OptimiseSettings;

/// Each round reaches one caller further. Real chains end sooner, and a limit keeps the time linear.
const MAX_ROUNDS: usize = 16;

/// A function, and the targets of its direct calls in order.
type Member = (FuncId, Vec<FuncId>);

pub fn merge(module: &mut Module, settings: &OptimiseSettings) {
    let mut families = families(module, candidates(module, settings));
    let mut survivors: PerFunction<_> = module.functions.ids().collect();
    for _ in 0..MAX_ROUNDS {
        let merged: Vec<_> = families.iter_mut().flat_map(|family| take_duplicates(family, &survivors)).collect();
        if merged.is_empty() {
            break;
        }
        for (id, survivor) in merged {
            survivors[id] = survivor;
            module.functions[id].definition = Definition::MergedInto(survivor);
        }
    }
}

/// The functions that nothing tells apart but their code.
fn candidates(module: &Module, settings: &OptimiseSettings) -> Vec<FuncId> {
    let inert = (!settings.instruments).then(|| reach::inert(module, &CallGraph::new(module)));
    // A trap in a merged function would show the other one's file and line.
    let described = &settings.described;
    let lists = [&settings.lists.add, &settings.lists.remove, &settings.lists.only, &settings.lists.no_inline];
    let mut lists = lists.map(|list| Patterns::new(list));
    let mut is_singled_out = |function: &Function| {
        let name = function.name.as_deref().unwrap_or("");
        !function.annotations.is_empty()
            || !function.attributes.is_empty()
            || lists.iter_mut().any(|list| !list.is_empty() && list.matches_function(name))
    };
    let ids = module.bodies().map(|(id, _)| id).filter(|&id| inert.as_ref().is_none_or(|inert| inert[id]));
    ids.filter(|id| !described.contains(id) && !is_singled_out(&module.functions[*id])).collect()
}

/// Groups the functions that differ at most in their call targets. Each group is in the module's order.
fn families(module: &Module, candidates: Vec<FuncId>) -> Vec<Vec<Member>> {
    let body = |id: FuncId| module.functions[id].body().expect("a candidate is defined");
    let mut similar: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for id in candidates {
        similar.entry((module.types.canonical(module.functions[id].ty), body(id).bytes().len())).or_default().push(id);
    }
    let divide = |ids: &Vec<FuncId>| {
        let mut families: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for &id in ids {
            let (outline, targets) = split(body(id));
            families.entry((outline, body(id).annotations())).or_default().push((id, targets));
        }
        families.into_values().filter(|family| family.len() > 1)
    };
    similar.par_iter().filter(|(_, ids)| ids.len() > 1).flat_map_iter(|(_, ids)| divide(ids)).collect()
}

/// Returns the body with each direct call's target set to 0, and those targets.
fn split(body: &Body) -> (Vec<u8>, Vec<FuncId>) {
    let (mut outline, mut targets) = (body.bytes().to_vec(), Vec::new());
    for range in body.instruction_ranges() {
        let instruction = &mut outline[range.start as usize..range.end as usize];
        if matches!(instruction[0], opcode::CALL | opcode::RETURN_CALL)
            && let Some(Call { callee: Callee::Direct(target), .. }) = Call::of(&operator_at(instruction))
        {
            targets.push(target);
            instruction[1..].iter_mut().for_each(|byte| *byte &= 0x80);
        }
    }
    (outline, targets)
}

/// Takes out the members whose targets are by now an earlier member's, and pairs each with that one.
fn take_duplicates(family: &mut Vec<Member>, survivors: &PerFunction<FuncId>) -> Vec<(FuncId, FuncId)> {
    family.iter_mut().flat_map(|(_, targets)| targets).for_each(|target| *target = survivors[*target]);
    let mut firsts = FxHashMap::default();
    let pairs: Vec<_> = family.iter().map(|(id, targets)| (*id, *firsts.entry(targets).or_insert(*id))).collect();
    let mut is_first = pairs.iter().map(|(id, first)| id == first);
    family.retain(|_| is_first.next() == Some(true));
    pairs.into_iter().filter(|(id, first)| id != first).collect()
}

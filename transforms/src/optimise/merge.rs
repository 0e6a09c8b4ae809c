//! Merges functions that have the same type and the same code.
//!
//! Merging two functions can make their callers the same, as it often does with C++ templates. So
//! each body is split once into its *outline* and its call targets, and only the targets are
//! compared again. A C function pointer is an index in a table, and each function keeps its own,
//! so pointers to merged functions still differ. But a dynamic loader makes one pointer for each distinct
//! export, and any host can compare two, so an exported function is never merged.

use rustc_hash::FxHashMap;

use super::OptimiseSettings;
use crate::analysis::{CallGraph, FunctionSet, reach};
use crate::ir::{Definition, FuncId, Module, PerFunction};
use crate::parallel::*;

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
        }
    }
    // Each survivor comes before those that it stands for.
    survivors.ids().for_each(|id| survivors[id] = survivors[survivors[id]]);
    module.replace_functions(|id| survivors[id]);
    survivors
        .ids()
        .filter(|&id| survivors[id] != id)
        .for_each(|id| module.functions[id].definition = Definition::Removed);
}

/// The functions that nothing tells apart but their code.
pub fn candidates(module: &Module, settings: &OptimiseSettings) -> Vec<FuncId> {
    let inert = settings.awaits_lists.then(|| reach::inert(module, &CallGraph::new(module)));
    let exported: FunctionSet = module.exported_functions().collect();
    module.functions_where(|id, _| {
        let function = &module.functions[id];
        // A trap in a merged function would show the other one's file and line.
        let is_singled_out = [&exported, &settings.described, &settings.listed, &settings.never_inlined]
            .iter()
            .any(|set| set.contains(&id));
        !is_singled_out
            && module.task_buffers.is_none_or(|buffers| buffers.make_room != id)
            && function.annotations.is_empty()
            && function.attributes.is_empty()
            && inert.as_ref().is_none_or(|inert| inert[id])
    })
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
            let (outline, targets) = body(id).without_call_targets();
            families.entry((outline, body(id).annotations())).or_default().push((id, targets));
        }
        families.into_values().filter(|family| family.len() > 1).collect::<Vec<_>>()
    };
    let similar: Vec<_> = similar.values().filter(|ids| ids.len() > 1).collect();
    similar.into_par_iter().map(divide).collect::<Vec<_>>().into_iter().flatten().collect()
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

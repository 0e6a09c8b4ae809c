//! Removes the functions that nothing can call. Imports stay, since hosts may link them by position.

use super::OptimiseSettings;
use crate::analysis::{CallGraph, Source, reach};
use crate::ir::{Body, Callee, Definition, FuncId, Module};

pub fn remove(module: &mut Module) {
    let used = reach::used(module);
    for id in module.functions.ids() {
        if !used[id] && module.functions[id].body().is_some() {
            module.functions[id].definition = Definition::Removed;
        }
    }
}

/// Empties each function that is in a table, but whose type no indirect call that can run has.
pub fn empty_uncallable(module: &mut Module, settings: &OptimiseSettings) {
    let graph = CallGraph::new(module);
    if graph.targets.contents(Source::Reference).open || settings.uses_scheduler {
        return;
    }
    let (mut is_called, mut is_reached) = (module.functions.map(|_| false), vec![false; graph.groups.len()]);
    let mut pending: Vec<FuncId> = module.exported_functions().chain(module.start).collect();
    while let Some(id) = pending.pop() {
        let Some(body) = module.functions[id].body().filter(|_| !std::mem::replace(&mut is_called[id], true)) else {
            continue;
        };
        for (call, _) in &body.uses().calls {
            match (call.callee, graph.group_of(call.callee)) {
                (Callee::Direct(callee), _) => pending.push(callee),
                (_, Some(group)) if !std::mem::replace(&mut is_reached[group], true) => {
                    pending.extend(&graph.groups[group].targets)
                }
                _ => {}
            }
        }
    }
    for id in module.functions_where(|id, _| !is_called[id] && !settings.described.contains(&id)) {
        module.define(id, Body::generate(&[], |code| _ = code.unreachable()));
        module.functions[id].local_names.clear();
    }
}

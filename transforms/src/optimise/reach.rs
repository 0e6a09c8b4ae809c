//! Reachability over direct calls.

use crate::analysis::{CallGraph, Selection};
use crate::ir::{Callee, FuncId, Function, Module, PerFunction};

/// Marks `start`, and everything that `next` leads to from there.
pub fn flood<I: Iterator<Item = FuncId>>(
    module: &Module,
    start: impl Iterator<Item = FuncId>,
    next: impl Fn(FuncId) -> I,
) -> PerFunction<bool> {
    let mut marked = module.functions.map(|_| false);
    let mut pending: Vec<_> = start.collect();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut marked[id], true) {
            pending.extend(next(id));
        }
    }
    marked
}

/// Marks the functions that pass the test, and those that reach one by direct calls.
pub fn reaching(module: &Module, graph: &CallGraph, is_target: impl Fn(FuncId) -> bool) -> PerFunction<bool> {
    flood(module, module.functions.ids().filter(|&id| is_target(id)), |id| graph.callers[id].iter().copied())
}

/// Whether a list, or an attribute that stands for one, names the function.
pub fn is_listed(module: &Module, selection: Option<&Selection>, id: FuncId) -> bool {
    module.functions[id].attributes.iter().any(|text| Function::LIST_ATTRIBUTES.contains(text))
        || selection.is_some_and(|selection| selection.lists(id) || selection.removed.contains(&id))
}

/// Marks the functions that reach no import, no indirect call and no function that is marked for a list.
pub fn inert(module: &Module, graph: &CallGraph) -> PerFunction<bool> {
    let may_suspend = |id| match module.functions[id].body() {
        Some(body) => {
            is_listed(module, None, id)
                || body.uses().calls.iter().any(|(call, _)| !matches!(call.callee, Callee::Direct(_)))
        }
        None => true,
    };
    reaching(module, graph, may_suspend).map(|reaches| !reaches)
}

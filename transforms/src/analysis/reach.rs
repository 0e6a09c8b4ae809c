//! Reachability over direct calls.

use super::{CallGraph, Components};
use crate::ir::{Callee, FuncId, Module, PerFunction};

/// Marks `start`, and everything that `next` leads to from there.
pub fn flood_nodes<I: Iterator<Item = usize>>(nodes: usize, start: Vec<usize>, next: impl Fn(usize) -> I) -> Vec<bool> {
    let (mut marked, mut pending) = (vec![false; nodes], start);
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut marked[node], true) {
            pending.extend(next(node));
        }
    }
    marked
}

/// The same, among functions.
pub fn flood<I: Iterator<Item = FuncId>>(
    module: &Module,
    start: impl Iterator<Item = FuncId>,
    next: impl Fn(FuncId) -> I,
) -> PerFunction<bool> {
    let node = |id: FuncId| id.0 as usize;
    let next = |from: usize| next(FuncId(from as u32)).map(node);
    flood_nodes(module.functions.len(), start.map(node).collect(), next).into_iter().collect()
}

/// Marks the functions that pass the test, and those that reach one by direct calls.
pub fn reaching(module: &Module, graph: &CallGraph, is_target: impl Fn(FuncId) -> bool) -> PerFunction<bool> {
    flood(module, module.functions.ids().filter(|&id| is_target(id)), |id| graph.callers[id].iter().copied())
}

/// The functions that are named outside the code, with repeats.
pub fn roots(module: &Module) -> impl Iterator<Item = FuncId> {
    module.exported_functions().chain(module.start).chain(module.functions_in_constants())
}

/// Marks the functions that something can call.
pub fn used(module: &Module) -> PerFunction<bool> {
    flood(module, roots(module), |id| {
        let uses = module.functions[id].body().map(|body| body.uses());
        uses.into_iter().flat_map(|uses| uses.direct_callees().chain(uses.references.iter().copied()))
    })
}

/// Marks the functions that reach no import, no indirect call and no function that is marked for a list.
pub fn inert(module: &Module, graph: &CallGraph) -> PerFunction<bool> {
    let may_suspend = |id| match module.functions[id].body() {
        Some(body) => {
            module.functions[id].has_list_attribute()
                || body.uses().calls.iter().any(|(call, _)| !matches!(call.callee, Callee::Direct(_)))
        }
        None => true,
    };
    reaching(module, graph, may_suspend).map(|reaches| !reaches)
}

/// The functions that are in a cycle of direct calls.
pub fn recursive(module: &Module) -> PerFunction<bool> {
    let callees = |id: FuncId| module.functions[id].body().into_iter().flat_map(|body| body.uses().direct_callees());
    let nodes = |node: usize| callees(FuncId(node as u32)).map(|callee| callee.0 as usize);
    Components::new(module.functions.len(), nodes).is_in_cycle.into_iter().collect()
}

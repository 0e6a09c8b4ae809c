//! Finds the most that a call of each function can take of the C stack.
//!
//! The checks stay in place, so a bound that was too low would stop the task and harm nothing.

use crate::analysis::{CallGraph, Components};
use crate::ir::{FuncId, Module, PerFunction};

/// `callees` are the graph's, and `frames` has each function's own part, or `None` if that is not known.
pub fn of(
    module: &Module,
    graph: &CallGraph,
    callees: &[Vec<usize>],
    frames: &PerFunction<Option<u32>>,
) -> PerFunction<Option<u32>> {
    let functions = callees.len() - graph.groups.len();
    let mut bounds = vec![None; callees.len()];
    // In a cycle, the first to be visited finds a callee without a bound, and passes that on to the others.
    for node in Components::new(callees.len(), |node| callees[node].iter().copied()).postorder {
        let own = match node.checked_sub(functions) {
            Some(group) => (!graph.groups[group].open).then_some(0),
            None => frames[FuncId(node as u32)],
        };
        let deepest = callees[node].iter().try_fold(0, |deepest: u32, &callee| Some(deepest.max(bounds[callee]?)));
        bounds[node] =
            own.zip(deepest).and_then(|(own, deepest)| own.checked_add(deepest).filter(|&sum| sum < 1 << 30));
    }
    module.functions.ids().take(functions).map(|id| bounds[id.0 as usize]).collect()
}

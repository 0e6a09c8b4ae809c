//! What heap to stack needs to know of the calls in a module: their cycles, and which are barriers.

use super::frame;
use crate::analysis::{Analysis, Components, Selection, reach};
use crate::ir::{Callee, FuncId, Module, PerFunction};

/// Its nodes are the functions, and then the groups of indirect calls.
pub struct CallFacts {
    pub callees: Vec<Vec<usize>>,
    pub component: Vec<usize>,
    pub is_in_cycle: Vec<bool>,
    /// Callees come first.
    pub order: Vec<usize>,
    analysis: Analysis,
    /// Whether this run instruments, and so knows which indirect calls can suspend.
    knows_sites: bool,
    reaches_unknown: PerFunction<bool>,
    /// For each component, whether a call of it may move the stack pointer for good.
    is_unsettling: Vec<bool>,
}

impl CallFacts {
    pub fn new(module: &Module, selection: Option<&Selection>, pointer: Option<u32>) -> Self {
        let everything_blocks =
            || Selection { blocking: module.function_imports().map(|(id, _)| id).collect(), ..Selection::default() };
        let analysis = Analysis::new(module, &selection.cloned().unwrap_or_else(everything_blocks));
        let calls_indirectly = |id: FuncId| {
            let mut calls = module.functions[id].body().into_iter().flat_map(|body| &body.uses().calls);
            calls.any(|(call, _)| !matches!(call.callee, Callee::Direct(_)))
        };
        let knows_sites = selection.is_some();
        let reaches_unknown = reach::reaching(module, &analysis.graph, |id| !knows_sites && calls_indirectly(id));

        let callees = analysis.graph.callees(module);
        let Components { postorder: mut order, of: component, is_in_cycle } =
            Components::new(callees.len(), |node| callees[node].iter().copied());
        order.sort_by_key(|&node| component[node]);
        let mut is_unsettling = vec![false; component.len()];
        for &node in &order {
            let function = pointer.zip(module.functions.get(node));
            is_unsettling[component[node]] |= function.is_some_and(|(pointer, it)| frame::unsettles(it, pointer))
                || callees[node].iter().any(|&next| is_unsettling[component[next]]);
        }
        Self { callees, component, is_in_cycle, order, analysis, knows_sites, reaches_unknown, is_unsettling }
    }

    pub fn is_barrier(&self, callee: Callee) -> bool {
        let (reach, unsettles) = (&self.analysis.reach, |node: usize| self.is_unsettling[self.component[node]]);
        match (callee, self.analysis.graph.group_of(callee)) {
            (Callee::Direct(id), _) => {
                reach.functions[id].is_some() || self.reaches_unknown[id] || unsettles(id.0 as usize)
            }
            (_, Some(group)) if self.knows_sites => {
                reach.groups[group].is_some() || unsettles(reach.functions.len() + group)
            }
            _ => true,
        }
    }
}

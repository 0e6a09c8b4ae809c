//! Where inlining is allowed at all: it must not change which calls become sites.

use crate::analysis::{CallGraph, FunctionSet, Hint, reach};
use crate::ir::{FuncId, Module, PerFunction};
use crate::optimise::OptimiseSettings;

pub struct Rules<'r> {
    hints: PerFunction<Hint>,
    sealed: PerFunction<bool>,
    movable: PerFunction<bool>,
    /// The functions that have source lines. Code keeps its lines only inside one of them.
    described: &'r FunctionSet,
}

impl<'r> Rules<'r> {
    pub fn new(module: &Module, graph: &CallGraph, settings: &'r OptimiseSettings) -> Self {
        let mut movable =
            if settings.awaits_lists { reach::inert(module, graph) } else { module.functions.map(|_| true) };
        // Whether a call of a listed function is a site depends on who makes it.
        for listed in module.functions.ids().filter(|&id| settings.is_listed(module, id)) {
            graph.callers[listed].iter().for_each(|&caller| movable[caller] = false);
        }
        let hint = |(id, function)| {
            if settings.never_inlined.contains(&id) { Hint::Never } else { Hint::of_function(function) }
        };
        let sealed = module.functions.ids().map(|id| settings.is_sealed(module, id)).collect();
        Self { hints: module.functions.entries().map(hint).collect(), sealed, movable, described: &settings.described }
    }

    pub fn hint(&self, function: FuncId) -> Hint {
        self.hints[function]
    }

    pub fn may_inline(&self, callee: FuncId) -> bool {
        self.hints[callee] != Hint::Never && self.movable[callee] && !self.sealed[callee]
    }

    pub fn may_inline_into(&self, caller: FuncId) -> bool {
        !self.sealed[caller]
    }

    pub fn keeps_lines(&self, caller: FuncId, callee: FuncId) -> bool {
        !self.described.contains(&callee) || self.described.contains(&caller)
    }

    /// Whether a function that holds inlined code may be inlined in turn, and so vanish from backtraces.
    pub fn may_nest(&self, function: FuncId) -> bool {
        !self.described.contains(&function) || self.hints[function] == Hint::Always
    }
}

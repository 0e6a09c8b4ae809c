//! Where inlining is allowed at all: it must not change which calls become sites.

use super::template::Template;
use crate::Options;
use crate::analyse::{CallGraph, Patterns, Runtime, Selection};
use crate::module::{FuncId, Module, PerFunction};
use crate::optimise::hints::Hint;
use crate::optimise::{SCHEDULER_MODULE, imports_from, reach};

pub struct Rules {
    hints: PerFunction<Hint>,
    runtime: PerFunction<bool>,
    listed: PerFunction<bool>,
    inert: PerFunction<bool>,
    /// Whether a call of a listed function is a site depends on who makes it.
    calls_listed: PerFunction<bool>,
    instruments: bool,
    uses_scheduler: bool,
}

impl Rules {
    pub fn new(module: &Module, graph: &CallGraph, selection: Option<&Selection>, options: &Options) -> Self {
        let mut no_inline = Patterns::new(&options.optimise.no_inline);
        let listed: PerFunction<_> = module.functions.ids().map(|id| reach::is_listed(module, selection, id)).collect();
        let mut calls_listed = module.functions.map(|_| false);
        for id in listed.ids().filter(|&id| listed[id]) {
            graph.callers[id].iter().for_each(|&caller| calls_listed[caller] = true);
        }
        Self {
            hints: module.functions.map(|function| Hint::of_function(function, &mut no_inline)),
            runtime: module.functions.ids().map(|id| Runtime::of(module, id).is_some()).collect(),
            listed,
            inert: reach::inert(module, graph, selection),
            calls_listed,
            instruments: selection.is_some(),
            uses_scheduler: imports_from(module, SCHEDULER_MODULE),
        }
    }

    pub fn hint(&self, function: FuncId) -> Hint {
        self.hints[function]
    }

    /// Whether the function may be inlined anywhere.
    pub fn may_move(&self, callee: FuncId) -> bool {
        let is_fixed = self.runtime[callee] || self.listed[callee] || self.calls_listed[callee];
        self.hints[callee] != Hint::Never && !is_fixed && (self.instruments || self.inert[callee])
    }

    /// Whether a function that may be inlined may be inlined here.
    pub fn may_move_into(&self, callee: FuncId, caller: FuncId) -> bool {
        !self.runtime[caller] && (self.inert[callee] || !self.listed[caller])
    }

    /// The scheduler finds the stack pointer, and each lowering of it, in the shapes that compilers emit.
    pub fn allows_body(&self, template: &Template) -> bool {
        !(self.uses_scheduler && template.shape.uses_globals)
    }
}

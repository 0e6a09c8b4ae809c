//! Where inlining is allowed at all: it must not change which calls become sites.

use super::template::Template;
use crate::analysis::{CallGraph, FunctionSet, Patterns, Runtime, Selection};
use crate::ir::{FuncId, Module, PerFunction};
use crate::optimise::OptimiseSettings;
use crate::optimise::hints::Hint;
use crate::optimise::reach;

pub struct Rules {
    hints: PerFunction<Hint>,
    /// Runtime functions and listed ones. They are treated unlike others, so no code enters or leaves them.
    sealed: PerFunction<bool>,
    movable: PerFunction<bool>,
    /// The functions that have source lines. Code keeps its lines only inside one of them.
    described: FunctionSet,
    uses_scheduler: bool,
}

impl Rules {
    pub fn new(module: &Module, graph: &CallGraph, selection: Option<&Selection>, settings: &OptimiseSettings) -> Self {
        let mut no_inline = Patterns::new(&settings.lists.no_inline);
        let mut sealed = module.functions.map(|_| false);
        let mut movable = match selection {
            Some(_) => module.functions.map(|_| true),
            None => reach::inert(module, graph),
        };
        for id in module.functions.ids() {
            let is_listed = reach::is_listed(module, selection, id);
            sealed[id] = is_listed || Runtime::of(module, id).is_some();
            if is_listed {
                // Whether a call of a listed function is a site depends on who makes it.
                graph.callers[id].iter().for_each(|&caller| movable[caller] = false);
            }
        }
        let hints = module.functions.map(|function| Hint::of_function(function, &mut no_inline));
        Self { hints, sealed, movable, described: settings.described.clone(), uses_scheduler: settings.uses_scheduler }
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

    /// The scheduler finds the stack pointer, and each lowering of it, in the shapes that compilers emit.
    pub fn allows_body(&self, template: &Template) -> bool {
        !(self.uses_scheduler && template.shape.uses_globals)
    }
}

//! Makes a module smaller, with the few passes that find most of what is left after a compiler's own optimiser.
//!
//! Most run before instrumentation, which they save work, and respect the lists and the runtime boundary. The
//! rest run after it, when equal bytes mean equal behaviour. `function` has the order of those within a function.

pub mod api;
mod boundary;
mod control;
mod data;
mod direct_calls;
pub mod escort;
mod function;
mod globals;
mod heap;
mod inline;
mod locals;
mod merge;
mod order;
mod passes;
mod peephole;
mod signatures;
mod similar;
mod strip;
mod tails;
mod unused;

use rustc_hash::FxHashMap;

use crate::analysis::{FunctionSet, Runtime, Selection};
use crate::ir::{Code, FuncId, Module};
use crate::progress::{Observer, Phase, Tracker};
use crate::{Allocation, InlineLimits, OptLevel};

pub use api::Assumptions;
pub use boundary::mark as mark_boundary;
pub use heap::Allocators;
pub use locals::fit as fit_locals;
pub use passes::{Pass, Passes};
pub use strip::{StripSettings, strip};

const MOST_ROUNDS: usize = 12;

pub struct OptimiseSettings<'s> {
    pub level: OptLevel,
    pub passes: Passes,
    /// Whether to go on until a round gains nothing.
    pub converges: bool,
    pub assumptions: Assumptions,
    pub inline_limits: InlineLimits,
    pub allocators: &'s Allocators,
    pub never_inlined: FunctionSet,
    /// `None` in a run that does not instrument.
    pub selection: Option<Selection>,
    /// The functions that the lists for instrumentation name.
    pub listed: FunctionSet,
    /// Whether a later run may yet instrument the module, with lists that this one cannot know. Then only
    /// *inert* functions, which no option could make suspend, are inlined or merged.
    pub awaits_lists: bool,
    /// Whether an earlier run has. Then a function may return with its C frame still in use.
    pub is_instrumented: bool,
    /// Whether the scheduler is still to be linked. It calls through the table, and has to find the stack pointer.
    pub uses_scheduler: bool,
    /// The functions whose source lines the output will show.
    pub described: FunctionSet,
    /// Those whose variables it will show too, each with how many locals it has in the input.
    pub variables: FxHashMap<FuncId, usize>,
    pub observer: &'s Observer,
}

impl OptimiseSettings<'_> {
    /// Whether a list, or an attribute that stands for one, names the function.
    fn is_listed(&self, module: &Module, id: FuncId) -> bool {
        self.listed.contains(&id) || module.functions[id].has_list_attribute()
    }

    fn is_runtime(&self, module: &Module, id: FuncId) -> bool {
        Runtime::of(module, id).is_some()
    }

    /// Runtime functions and listed ones are treated unlike others, so no code enters or leaves them.
    fn is_sealed(&self, module: &Module, id: FuncId) -> bool {
        self.is_listed(module, id) || self.is_runtime(module, id)
    }

    /// With nothing to do between the two halves, each function is decoded once for both.
    fn finishes_early(&self) -> bool {
        self.selection.is_none() && !self.converges
    }

    /// How many of a function's locals debug info knows by their indices, if it has variables. One that was emptied has lost them.
    fn pinned_locals(&self, code: &Code) -> Option<usize> {
        self.variables.get(&code.function).map(|&count| count.min(code.locals.len()))
    }
}

/// A function is part of the runtime by the controls that it calls, even in a branch that is never taken.
fn rewritable(module: &Module, settings: &OptimiseSettings) -> Vec<FuncId> {
    module.functions_where(|id, _| !settings.is_runtime(module, id))
}

/// Returns what became of the module's allocations, if it looked at them.
pub fn before_instrumenting(module: &mut Module, settings: &OptimiseSettings) -> Vec<Allocation> {
    let runs = |pass| settings.passes.contains(pass);
    let remove_unused = |module: &mut Module| runs(Pass::RemoveUnused).then(|| unused::remove(module));
    if runs(Pass::RemoveUnused) {
        unused::empty_uncallable(module, settings);
    }
    // Calls from unused functions would make inlining look dearer than it is.
    remove_unused(module);
    let allocations = if runs(Pass::HeapToStack) && !settings.is_instrumented {
        heap::move_to_stack(module, settings)
    } else {
        Vec::new()
    };
    if runs(Pass::SimplifyGlobals) && settings.variables.is_empty() && !settings.uses_scheduler {
        globals::simplify(module);
    }
    if runs(Pass::MergeIdentical) {
        merge::merge(module, settings);
    }

    // Where the user has cut suspension off, it matters whether a call is direct: that decides which calls are sites.
    if runs(Pass::Directize)
        && !settings.awaits_lists
        && !settings.selection.as_ref().is_some_and(Selection::has_exclusions)
    {
        direct_calls::directize(module, settings);
    }

    let code_bytes = |module: &Module| module.bodies().map(|(_, body)| body.bytes().len()).sum::<usize>();
    let (mut bytes, rounds) = (usize::MAX, if settings.converges { MOST_ROUNDS } else { 1 });
    for _ in 0..rounds {
        if runs(Pass::Inlining) {
            inline::inline(module, settings);
            remove_unused(module);
        }
        if runs(Pass::DeadArguments) {
            signatures::trim(module, settings);
        }
        let functions = rewritable(module, settings);
        let tracker = Tracker::start(settings.observer, Phase::Optimising, functions.len());
        module.rewrite(functions, |code| {
            tracker.advance();
            function::polish(code, settings) && (!settings.finishes_early() || function::finish(code, settings))
        });
        if std::mem::replace(&mut bytes, code_bytes(module)) <= bytes {
            break;
        }
    }
    allocations
}

pub fn after_instrumenting(module: &mut Module, settings: &OptimiseSettings) {
    let runs = |pass| settings.passes.contains(pass);
    if !settings.finishes_early() {
        module.rewrite(rewritable(module, settings), |code| function::finish(code, settings));
    }
    if runs(Pass::MergeIdentical) {
        merge::merge(module, settings);
    }
    if runs(Pass::MergeSimilar) {
        similar::merge(module, settings);
    }
    if runs(Pass::RemoveUnused) {
        unused::remove(module);
    }
    if runs(Pass::MemoryPacking) {
        data::pack(module, settings.assumptions.zero_filled_memory);
    }
    // Line tables describe functions in runs, which would fall apart.
    if runs(Pass::ReorderFunctions) && settings.described.is_empty() {
        order::functions(module);
    }
    if runs(Pass::ReorderTypes) {
        order::types(module);
    }
}

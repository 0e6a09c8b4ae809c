//! Answers questions about a module without changing it.
//!
//! It takes the same steps as `transform` up to the analysis, so the two agree, but leaves out
//! inlining: the answers are about the functions that the user can see in the input.

pub mod api;
mod costs;
mod names;
mod routes;
mod verdict;

use crate::Warning;
use crate::analysis::{Analysis, Control, FunctionSet, Reason, Selection};
use crate::ir::{Module, PerFunction};
use api::{Explanation, FunctionInfo, Suspender};
use routes::Routes;

/// What has to be noted of the input before the scheduler is linked into it.
pub struct Explainer {
    functions: PerFunction<FunctionInfo>,
    blocking: FunctionSet,
    has_own_runtime: bool,
    stack_pointer: Option<u32>,
}

impl Explainer {
    pub fn new(input: &Module, selection: &Selection, stack_pointer: Option<u32>) -> Self {
        let has_own_runtime =
            input.function_imports().any(|(id, _)| Control::of(input, id).and_then(Control::runtime).is_some());
        Self { functions: names::describe(input), blocking: selection.blocking.clone(), has_own_runtime, stack_pointer }
    }

    pub fn explain(
        self,
        module: &Module,
        selection: Selection,
        has_scheduler: bool,
        warnings: Vec<Warning>,
    ) -> Explanation {
        let Self { mut functions, blocking, has_own_runtime, stack_pointer } = self;
        let inputs = functions.len();
        let analysis = Analysis::new(module, &selection);
        for (id, name) in module.display_names().entries().skip(inputs) {
            functions.push(FunctionInfo::new(id, name.to_string(), None));
        }
        let blocking = mark(&mut functions, &analysis, blocking);
        Explanation {
            actual: Routes::actual(&analysis, &selection, &blocking),
            possible: Routes::possible(&analysis, &selection, &blocking),
            call_types: analysis.graph.groups.iter().map(|group| names::signature(module, group.ty)).collect(),
            suspender: match has_scheduler {
                true => Suspender::Scheduler,
                false if has_own_runtime => Suspender::OwnRuntime,
                false => Suspender::Host,
            },
            functions,
            inputs,
            analysis,
            selection,
            stack_pointer,
            warnings,
        }
    }
}

/// Records the analysis's decisions, and returns the functions at which chains end.
fn mark(functions: &mut PerFunction<FunctionInfo>, analysis: &Analysis, mut blocking: FunctionSet) -> FunctionSet {
    for id in functions.ids() {
        if analysis.reason(id) == Some(Reason::Blocks) {
            blocking.insert(id);
        }
        functions[id].can_suspend = analysis.reason(id).is_some() || blocking.contains(&id);
        functions[id].is_instrumented = analysis.is_selected(id) && functions[id].import.is_none();
    }
    blocking
}

//! Answers questions about a module without changing it.
//!
//! It takes the same steps as `transform` up to the analysis, so the two agree, but leaves out
//! inlining: the answers are about the functions that the user can see in the input.

pub mod api;
mod costs;
mod names;
mod routes;
mod verdict;

use crate::analysis::{Analysis, Control, FunctionSet, Reason, Selection};
use crate::ir::{Module, PerFunction};
use crate::{Error, Warning, scheduler};
use api::{Explanation, FunctionInfo, Suspender};
use routes::Routes;

pub fn explain(mut module: Module, mut selection: Selection, warnings: Vec<Warning>) -> Result<Explanation, Error> {
    let mut functions = names::describe(&module);
    let inputs = functions.len();
    let blocking = selection.blocking.clone();
    let has_own_runtime = has_own_runtime(&module);
    let stack_pointer = scheduler::find_stack_pointer(&module);

    let suspender = match scheduler::link(&mut module, &mut selection, false)? {
        true => Suspender::Scheduler,
        false if has_own_runtime => Suspender::OwnRuntime,
        false => Suspender::Host,
    };
    let analysis = Analysis::new(&module, &selection);
    for id in module.functions.ids().skip(inputs) {
        functions.push(FunctionInfo::new(id, module.display_name(id), None));
    }
    let blocking = mark(&mut functions, &analysis, blocking);
    Ok(Explanation {
        actual: Routes::actual(&analysis, &selection, &blocking),
        possible: Routes::possible(&analysis, &selection, &blocking),
        call_types: analysis.graph.groups.iter().map(|group| names::signature(&module, group.ty)).collect(),
        functions,
        inputs,
        analysis,
        selection,
        suspender,
        stack_pointer,
        warnings,
    })
}

fn has_own_runtime(module: &Module) -> bool {
    module.function_imports().any(|(id, _)| Control::of(module, id).and_then(Control::runtime).is_some())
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

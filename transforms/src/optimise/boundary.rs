//! Tells a later Binaryen where the runtime boundary is.
//!
//! A function that calls an `asyncify.*` control is never instrumented. Inlined into its caller, it
//! takes the caller's instrumentation away, and a callee that is inlined into it loses its own.
//! Binaryen obeys hints only on whole functions, so both kinds are marked as never to be inlined.

use crate::analysis::{CallGraph, Hint, Runtime, reach};
use crate::ir::{Callee, FuncId, Function, Module, PerFunction};

pub fn mark(module: &mut Module) {
    let is_on_boundary = around(module, |id| Runtime::of(module, id).is_some());
    for id in module.functions_where(|id, _| is_on_boundary[id]) {
        forbid_inlining(&mut module.functions[id]);
    }
}

pub fn forbid_inlining(function: &mut Function) {
    let never = Hint::never_for_binaryen();
    function.annotations.retain(|annotation| annotation.section != never.section);
    function.annotations.push(never);
}

/// The sealed functions and their callees, as far as they could suspend.
pub fn around(module: &Module, is_sealed: impl Fn(FuncId) -> bool) -> PerFunction<bool> {
    let graph = CallGraph::new(module);
    let inert = reach::inert(module, &graph);
    let mut on_boundary = module.functions.map(|_| false);
    let mut groups = vec![false; graph.groups.len()];
    for (id, body) in module.bodies().filter(|&(id, _)| is_sealed(id)) {
        on_boundary[id] = true;
        for (call, _) in &body.uses().calls {
            match call.callee {
                Callee::Direct(callee) => on_boundary[callee] = true,
                // Binaryen makes a call direct when it finds that the target is constant.
                indirect => graph.group_of(indirect).into_iter().for_each(|group| groups[group] = true),
            }
        }
    }
    let is_target = |id| graph.target_of[id].iter().any(|&group| groups[group]);
    module.functions.ids().map(|id| (on_boundary[id] || is_target(id)) && !inert[id]).collect()
}

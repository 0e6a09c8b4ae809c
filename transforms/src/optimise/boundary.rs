//! Tells a later Binaryen where the runtime boundary is.
//!
//! A function that calls an `asyncify.*` control is never instrumented. Inlined into its caller, it
//! takes the caller's instrumentation away, and a callee that is inlined into it loses its own.
//! Binaryen obeys hints only on whole functions, so both kinds are marked as never to be inlined.

use crate::analysis::{CallGraph, Hint, Runtime, reach};
use crate::ir::{Callee, Module};

pub fn mark(module: &mut Module) {
    let graph = CallGraph::new(module);
    let inert = reach::inert(module, &graph);
    let mut on_boundary = module.functions.map(|_| false);
    let mut groups = vec![false; graph.groups.len()];
    for (id, body) in module.bodies().filter(|&(id, _)| Runtime::of(module, id).is_some()) {
        on_boundary[id] = true;
        for (call, _) in &body.uses().calls {
            match call.callee {
                Callee::Direct(callee) => on_boundary[callee] = true,
                // Binaryen makes a call direct when it finds that the target is constant.
                indirect => graph.group_of(indirect).into_iter().for_each(|group| groups[group] = true),
            }
        }
    }
    for id in module.functions.ids() {
        let is_target = graph.target_of[id].iter().any(|&group| groups[group]);
        if (on_boundary[id] || is_target) && !inert[id] && module.functions[id].body().is_some() {
            let (annotations, never) = (&mut module.functions[id].annotations, Hint::never_for_binaryen());
            annotations.retain(|annotation| annotation.section != never.section);
            annotations.push(never);
        }
    }
}

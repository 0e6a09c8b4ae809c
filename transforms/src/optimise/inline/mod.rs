//! Inlining: by default, only where the module does not grow.
//!
//! Functions are judged callees first, each by its size with all that will be inlined into it. Then every caller
//! that stays is rewritten once, in parallel, so a chain of any length costs no more than its result.

mod expand;
mod policy;
mod rules;
mod template;

use rustc_hash::FxHashMap;

use super::OptimiseSettings;
use crate::analysis::{CallGraph, Components};
use crate::ir::{Callee, FuncId, Module};
use policy::{Calls, Policy};
use rules::Rules;
use template::Template;

/// A function that is to be inlined.
struct Chosen {
    template: Template,
    calls: Calls,
}

pub fn inline(module: &mut Module, settings: &OptimiseSettings) {
    let graph = CallGraph::new(module);
    let rules = Rules::new(module, &graph, settings);
    let mut policy = Policy::new(module, &graph, &rules, settings);
    let candidates = module.functions_where(|id, uses| {
        rules.may_inline(id) && !uses.has_tail_call() && policy.is_worth_a_look(module, id)
    });
    let mut templates: FxHashMap<_, _> = module.inspect(candidates, |code| Template::of(code)).into_iter().collect();

    let calls = |id: usize| module.functions[FuncId(id as u32)].body().map_or(&[][..], |body| &body.uses().calls);
    let direct = |id| {
        calls(id).iter().filter_map(
            |&(call, count)| if let Callee::Direct(callee) = call.callee { Some((callee, count)) } else { None },
        )
    };
    let (mut chosen, mut is_judged) = (FxHashMap::<FuncId, Chosen>::default(), module.functions.map(|_| false));
    for id in Components::new(module.functions.len(), |id| direct(id).map(|(callee, _)| callee.0 as usize)).postorder {
        let function = FuncId(id as u32);
        is_judged[function] = true;
        let Some(mut template) =
            templates.remove(&function).filter(|_| direct(id).all(|(callee, _)| callee != function))
        else {
            continue;
        };
        let mut holds_inlined = false;
        for (callee, count) in direct(id).filter(|&(callee, _)| rules.keeps_lines(function, callee)) {
            if let Some(inner) = chosen.get(&callee) {
                template.take_in(&inner.template, count);
                holds_inlined = true;
            }
        }
        if (!holds_inlined || rules.may_nest(function))
            && let Some(calls) = policy.choose(function, &template)
        {
            // A callee that is still to be judged closes a cycle.
            direct(id).filter(|&(callee, _)| !is_judged[callee]).for_each(|(callee, _)| _ = templates.remove(&callee));
            chosen.insert(function, Chosen { template, calls });
        }
    }

    let mut with_block: Vec<_> =
        chosen.iter().filter(|(_, chosen)| chosen.template.needs_block).map(|(&id, _)| id).collect();
    with_block.sort_unstable();
    with_block.into_iter().for_each(|id| module.types.intern_results(module.functions[id].ty));
    let vanishes = |id| chosen.get(&id).is_some_and(|chosen| chosen.calls == Calls::All) && !policy.stays(id);
    let callers = module.functions_where(|id, uses| {
        rules.may_inline_into(id) && !vanishes(id) && uses.direct_callees().any(|callee| chosen.contains_key(&callee))
    });
    module.rewrite(callers, |code| expand::expand(code, &chosen, &rules, policy.caller_bytes()));
}

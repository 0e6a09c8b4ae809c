//! Modest inlining: by default, only where the module does not grow.
//!
//! Small functions are settled first, callees before callers, so that a chain of wrappers collapses
//! and recursion is never entered. Then every other caller is rewritten once, in parallel.

mod policy;
mod rules;
mod scan;
mod splice;
mod template;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::hints::Hint;
use crate::analysis::{CallGraph, Selection};
use crate::ir::{Body, Definition, FuncId, Module, PerFunction};
use crate::optimise::OptimiseSettings;
use crate::progress::{Phase, Tracker};
use policy::{Calls, Policy};
use rules::Rules;
use template::Template;

/// A function that is to be inlined.
struct Chosen<'a> {
    template: Template<'a>,
    calls: Calls,
}

struct Plan<'a> {
    rules: Rules,
    chosen: FxHashMap<FuncId, Chosen<'a>>,
    caller_bytes: usize,
}

pub fn inline(module: &mut Module, selection: Option<&Selection>, settings: &OptimiseSettings) {
    let graph = CallGraph::new(module);
    let rules = Rules::new(module, &graph, selection, settings);
    let mut policy = Policy::new(module, &graph, &rules, selection, settings);
    let ids: Vec<_> = module.bodies().map(|(id, _)| id).filter(|&id| rules.may_inline(id)).collect();
    let mut small: FxHashMap<_, _> =
        ids.into_par_iter().filter_map(|id| Some((id, Template::of(module, id, policy.max_size(id))?))).collect();

    let mut plan = Plan { rules, chosen: FxHashMap::default(), caller_bytes: policy.caller_bytes() };
    let mut settled = module.functions.map(|_| false);
    for id in callees_first(&graph, &module.functions.ids().map(|id| small.contains_key(&id)).collect()) {
        settled[id] = true;
        let mut template = small.remove(&id);
        if let Some(body) = plan.inlined_into(module, id) {
            module.functions[id].definition = Definition::Body(body);
            template = Template::of(module, id, policy.max_size(id)).filter(|_| plan.rules.may_nest(id));
        }
        if let Some(mut template) = template.filter(|template| plan.rules.allows_body(template))
            && let Some(calls) = policy.choose(id, &template)
        {
            template.declare_block_type(&mut module.types);
            plan.chosen.insert(id, Chosen { template, calls });
        }
    }

    let callers: Vec<_> = module.bodies().map(|(id, _)| id).filter(|&id| !settled[id]).collect();
    let tracker = Tracker::start(settings.observer, Phase::Optimising, callers.len());
    let rewrite = |id| Some((id, plan.inlined_into(module, id)?));
    let bodies: Vec<_> = callers.into_par_iter().inspect(|_| tracker.advance()).filter_map(rewrite).collect();
    for (id, body) in bodies {
        module.functions[id].definition = Definition::Body(body);
    }
}

/// Orders the members so that each follows those that it calls, and leaves out any that reach a cycle.
fn callees_first(graph: &CallGraph, is_member: &PerFunction<bool>) -> Vec<FuncId> {
    let members = || is_member.ids().filter(|&id| is_member[id]);
    let callers = |id: FuncId| graph.callers[id].iter().copied().filter(|&caller| is_member[caller]);
    let mut waiting_for = is_member.map(|_| 0usize);
    members().flat_map(callers).for_each(|caller| waiting_for[caller] += 1);
    let mut order: Vec<_> = members().filter(|&id| waiting_for[id] == 0).collect();
    let mut next = 0;
    while let Some(&id) = order.get(next) {
        for caller in callers(id) {
            waiting_for[caller] -= 1;
            order.extend((waiting_for[caller] == 0).then_some(caller));
        }
        next += 1;
    }
    order
}

impl<'a> Plan<'a> {
    /// The new body of a function, if anything is inlined into it.
    fn inlined_into(&self, module: &Module<'a>, caller: FuncId) -> Option<Body<'a>> {
        let body = module.functions[caller].body().filter(|_| self.rules.may_inline_into(caller))?;
        let chosen = |callee| self.chosen.get(&callee).filter(|_| self.rules.keeps_lines(caller, callee));
        body.uses().direct_callees().find_map(chosen)?;
        let template_at = |callee, offset| {
            let Chosen { template, calls } = chosen(callee)?;
            match Hint::of_site(body, offset) {
                Hint::Always => Some(template),
                Hint::Unhinted => (*calls == Calls::All).then_some(template),
                Hint::Never => None,
            }
        };
        splice::splice(body, module.signature(caller).params().len(), self.caller_bytes, template_at)
    }
}

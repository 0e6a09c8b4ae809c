//! Counts the instrumented functions behind each blocking import and each type of indirect call.

use std::cmp::Reverse;

use super::api::{Explanation, ImportCost, IndirectCost};
use super::routes::{Followed, Hop, Walk};
use crate::parallel::*;

pub fn of_imports(explanation: &Explanation) -> Vec<ImportCost<'_>> {
    let blocking = explanation
        .functions()
        .into_par_iter()
        .filter(|function| matches!(explanation.actual.0[function.id()], Some(Hop::Blocks)));
    let costs = blocking.map(|import| {
        let functions = instrumented_behind(explanation, |walk| walk.reach(import.id(), Hop::Blocks));
        ImportCost { import, functions }
    });
    let mut costs: Vec<_> = costs.filter(|cost| cost.functions > 0).collect();
    costs.sort_by_key(|cost| Reverse(cost.functions));
    costs
}

pub fn of_indirect_calls(explanation: &Explanation) -> Vec<IndirectCost<'_>> {
    let costs = (&explanation.analysis.reach.groups).into_par_iter().enumerate().filter_map(|(group, target)| {
        let target = (*target)?.map(|target| &explanation.functions[target]);
        let functions = instrumented_behind(explanation, |walk| walk.reach_group(group, Hop::Outside(group)));
        (functions > 0).then(|| IndirectCost { call_type: &explanation.call_types[group], functions, target })
    });
    let mut costs: Vec<_> = costs.collect();
    costs.sort_by_key(|cost| Reverse(cost.functions));
    costs
}

fn instrumented_behind(explanation: &Explanation, start: impl FnOnce(&mut Walk)) -> usize {
    let mut walk = Walk::new(&explanation.analysis, Followed::Sites(&explanation.selection));
    start(&mut walk);
    walk.drain();
    explanation
        .functions()
        .iter()
        .filter(|function| function.is_instrumented && walk.hops[function.id()].is_some())
        .count()
}

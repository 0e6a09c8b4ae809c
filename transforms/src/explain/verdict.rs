//! Follows the routes to say why one function can or cannot suspend.

use super::api::{Chain, ChainEnd, Explanation, Link, Obstacle, Verdict};
use super::routes::{Hop, Routes};
use crate::analysis::Runtime;
use crate::ir::FuncId;

pub fn of(explanation: &Explanation, function: FuncId) -> Verdict<'_> {
    let Some(chain) = chain(explanation, routes(explanation, function), function) else {
        return Verdict::NoBlockingCall;
    };
    if explanation.functions[function].can_suspend {
        return Verdict::CanSuspend(chain);
    }
    let (position, obstacle) = first_obstacle(explanation, &chain);
    Verdict::Cut { at: chain.links[position].function, obstacle, chain }
}

pub fn next_link(explanation: &Explanation, function: FuncId) -> Option<Link<'_>> {
    match routes(explanation, function).0[function].filter(|_| explanation.functions[function].can_suspend)? {
        Hop::Call { callee, group } => Some(link(explanation, callee, group)),
        _ => None,
    }
}

pub fn later_links(explanation: &Explanation, mut function: FuncId) -> impl Iterator<Item = Link<'_>> {
    let routes = routes(explanation, function);
    std::iter::from_fn(move || {
        let Hop::Call { callee, group } = routes.0[function]? else { return None };
        function = callee;
        Some(link(explanation, callee, group))
    })
}

/// An indirect call stays a site if its target is removed, so a function may suspend with no chain of sites.
fn routes(explanation: &Explanation, function: FuncId) -> &Routes {
    let has_sites = explanation.functions[function].can_suspend && explanation.actual.0[function].is_some();
    if has_sites { &explanation.actual } else { &explanation.possible }
}

fn chain<'e>(explanation: &'e Explanation, routes: &Routes, mut function: FuncId) -> Option<Chain<'e>> {
    let mut links = vec![link(explanation, function, None)];
    let end = loop {
        match routes.0[function]? {
            Hop::Blocks => break ChainEnd::Blocks,
            Hop::Listed => break ChainEnd::Listed,
            Hop::Outside(group) => break ChainEnd::CallsUnknown(&explanation.call_types[group]),
            Hop::Call { callee, group } => {
                links.push(link(explanation, callee, group));
                function = callee;
            }
        }
    };
    Some(Chain { links, end })
}

fn link(explanation: &Explanation, function: FuncId, group: Option<usize>) -> Link<'_> {
    let indirect = group.map(|group| explanation.call_types[group].as_str());
    Link { function: &explanation.functions[function], indirect }
}

/// The position in the chain of the nearest function that does not pass suspension on, and why.
fn first_obstacle(explanation: &Explanation, chain: &Chain) -> (usize, Obstacle) {
    let Explanation { analysis, selection, .. } = explanation;
    let obstacle = |position: usize| {
        let function = chain.links[position].function;
        let id = function.id();
        let calls_indirectly = match chain.links.get(position + 1) {
            Some(next) => next.indirect.is_some(),
            None => matches!(chain.end, ChainEnd::CallsUnknown(_)),
        };
        if function.can_suspend {
            Some(Obstacle::NotPropagated)
        } else if analysis.runtime(id) == Some(Runtime::Bottom) {
            Some(Obstacle::StopsUnwinds)
        } else if selection.removed.contains(&id) {
            Some(Obstacle::Removed)
        } else if selection.only.as_ref().is_some_and(|only| !only.contains(&id)) {
            Some(Obstacle::NotInOnlyList)
        } else {
            (selection.ignore_indirect && calls_indirectly).then_some(Obstacle::IndirectIgnored)
        }
    };
    let found = (0..chain.links.len()).find_map(|position| Some((position, obstacle(position)?)));
    found.unwrap_or((chain.links.len() - 1, Obstacle::NotPropagated))
}

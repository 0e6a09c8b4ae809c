//! Recognises a runtime into which another tool has inlined code that can suspend.
//!
//! Such code is no longer instrumented, so it runs in the middle of an unwind. It usually shows as
//! a second suspension before the first has ended, in one of two shapes:
//!
//! ```wat
//! call $start_rewind          (if … (then call $stop_rewind) (else call $start_unwind))
//! call $producer              …
//! call $suspend  ;; inlined   (if … (then call $stop_rewind) (else call $start_unwind))
//! call $stop_unwind
//! ```
//!
//! A sound runtime may have paths that its logic never takes, such as one from `start_unwind` to a `stop_rewind`
//! under the opposite condition. So one path is not enough: it takes every path, or two whole suspensions in a row.

use super::flow::{Flow, Node};
use super::reach::reaching;
use super::{Analysis, Control, Selection};
use crate::Damage;
use crate::ir::{Callee, Code, FuncId, Module, Op, PerFunction};

pub fn refuse_damaged(module: &Module, selection: &Selection) -> Result<(), Damage> {
    let checker = Inspector::new(module, selection);
    for id in module.functions_where(|id, _| checker.analysis.runtime(id).is_some()) {
        let paths = Paths::of(&Code::of(module, id));
        if checker.runs_on_after_unwinding(&paths) {
            return Err(Damage::RunsOnAfterUnwinding { function: module.display_name(id) });
        }
        if let Some(callee) = checker.suspension_while_unwinding(&paths) {
            let (function, callee) = (module.display_name(id), module.display_name(callee));
            return Err(Damage::SuspendsWhileUnwinding { function, callee });
        }
    }
    Ok(())
}

/// The order in which one function's calls can follow each other.
struct Paths {
    flow: Flow,
    /// The call with which each node starts, if any.
    calls: Vec<Option<Callee>>,
    /// The nodes from which the function returns.
    exits: Vec<Node>,
}

impl Paths {
    fn of(code: &Code) -> Self {
        let call = |(index, op): (u32, Op)| if let Op::Call(call) = op { Some((index, call.callee)) } else { None };
        let (cuts, callees): (Vec<_>, Vec<_>) =
            (0..).zip(code.instrs.iter().map(|instr| instr.op)).filter_map(call).unzip();
        let flow = Flow::new(code, &cuts);
        let mut calls = vec![None; flow.nodes().len()];
        flow.cuts.iter().zip(callees).for_each(|(&node, callee)| calls[node as usize] = Some(callee));
        let returns = |&node: &Node| {
            code.instrs[flow.instructions(node)].iter().any(|instr| matches!(instr.op, Op::Return | Op::Unreachable))
        };
        let exits = flow.nodes().filter(returns).chain(flow.nodes().last()).collect();
        Self { flow, calls, exits }
    }

    /// The nodes of the calls that pass a test.
    fn calls(&self, test: impl Fn(usize, Callee) -> bool) -> Vec<Node> {
        self.flow
            .cuts
            .iter()
            .copied()
            .filter(|&node| self.calls[node as usize].is_some_and(|callee| test(node as usize, callee)))
            .collect()
    }

    /// For each node, a goal that a path leads on to from there without passing a barrier.
    fn leads_to(&self, goals: &[Node], is_barrier: impl Fn(Callee) -> bool) -> Vec<Option<usize>> {
        let mut found = vec![None; self.calls.len()];
        let mut pending: Vec<_> = goals.iter().map(|&goal| (goal, goal as usize)).collect();
        while let Some((node, goal)) = pending.pop() {
            for &before in self.flow.predecessors(node) {
                if found[before as usize].is_none() {
                    found[before as usize] = Some(goal);
                    pending.extend((!self.calls[before as usize].is_some_and(&is_barrier)).then_some((before, goal)));
                }
            }
        }
        found
    }
}

struct Inspector<'m, 'a> {
    module: &'m Module<'a>,
    /// With no blocking import, since only the module's own runtime can end the rewinds that it starts.
    analysis: Analysis,
    /// The functions that reach both `start_unwind` and `stop_rewind` by direct calls.
    suspends: PerFunction<bool>,
    stops_unwind: PerFunction<bool>,
}

impl<'m, 'a> Inspector<'m, 'a> {
    fn new(module: &'m Module<'a>, selection: &Selection) -> Self {
        let analysis = Analysis::new(module, &Selection { blocking: Default::default(), ..selection.clone() });
        let reaches = |control| reaching(module, &analysis.graph, |id| Control::of(module, id) == Some(control));
        let (starts_unwind, stops_rewind) = (reaches(Control::StartUnwind), reaches(Control::StopRewind));
        let suspends = module.functions.ids().map(|id| starts_unwind[id] && stops_rewind[id]).collect();
        let stops_unwind = reaches(Control::StopUnwind);
        Self { module, analysis, suspends, stops_unwind }
    }

    fn is(&self, callee: Callee, control: Control) -> bool {
        matches!(callee, Callee::Direct(id) if Control::of(self.module, id) == Some(control))
    }

    fn runs_on_after_unwinding(&self, paths: &Paths) -> bool {
        let [starts, stops] = [Control::StartUnwind, Control::StopRewind]
            .map(|control| paths.calls(|_, callee| self.is(callee, control)));
        let ends_unwind = |callee| matches!(callee, Callee::Direct(id) if self.stops_unwind[id]);
        let [to_start, to_stop] = [&starts, &stops].map(|goals| paths.leads_to(goals, ends_unwind));
        let suspends_again = |&node: &Node| to_start[node as usize].is_some() && to_stop[node as usize].is_some();
        let repeats = |&node: &Node| to_start[node as usize] == Some(node as usize);
        if starts.iter().any(repeats) || (starts.iter().any(suspends_again) && stops.iter().any(suspends_again)) {
            return true;
        }
        let is_top = |callee| self.is(callee, Control::StartUnwind) || self.is(callee, Control::StopRewind);
        let mut ways_out = paths.calls(|_, callee| ends_unwind(callee));
        ways_out.extend(paths.exits.iter().filter(|&&exit| !paths.calls[exit as usize].is_some_and(is_top)));
        let gets_out = paths.leads_to(&ways_out, is_top);
        starts
            .iter()
            .map(|&node| node as usize)
            .any(|node| gets_out[node].is_none() && to_start[node].or(to_stop[node]).is_some())
    }

    /// A function that suspends, if one lies on every path from a rewound call to `stop_unwind`.
    fn suspension_while_unwinding(&self, paths: &Paths) -> Option<FuncId> {
        let suspends = |callee| matches!(callee, Callee::Direct(id) if self.suspends[id]);
        let stops = paths.calls(|_, callee| self.is(callee, Control::StopUnwind));
        let (stops_somehow, stops_cleanly) = (paths.leads_to(&stops, |_| false), paths.leads_to(&stops, suspends));
        let suspends_first =
            paths.leads_to(&paths.calls(|node, callee| suspends(callee) && stops_somehow[node].is_some()), suspends);

        // A rewind goes into the first call that can suspend.
        let takes_rewind = |callee| match callee {
            Callee::Direct(id) => suspends(callee) || self.analysis.reason(id).is_some(),
            indirect => {
                self.analysis.graph.group_of(indirect).is_some_and(|id| self.analysis.reach.groups[id].is_some())
            }
        };
        let [sound, unsound] = [&stops_cleanly, &suspends_first].map(|then| {
            paths.leads_to(&paths.calls(|node, callee| takes_rewind(callee) && then[node].is_some()), takes_rewind)
        });
        let starts = paths.calls(|node, callee| {
            self.is(callee, Control::StartRewind) && sound[node].is_none() && unsound[node].is_some()
        });
        match paths.calls[suspends_first[unsound[*starts.first()? as usize]?]?]? {
            Callee::Direct(callee) => Some(callee),
            _ => None,
        }
    }
}

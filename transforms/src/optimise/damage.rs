//! Recognises a runtime into which another tool has inlined code that can suspend.
//!
//! Such code is no longer instrumented, so it runs in the middle of an unwind. It usually shows as
//! a second suspension before the first has ended, in one of two shapes:
//!
//! ```wat
//! call $start_rewind          call $start_unwind
//! call $producer              ...
//! call $suspend  ;; inlined   call $start_unwind  ;; or $stop_rewind, with no return between
//! call $stop_unwind
//! ```
//!
//! These are heuristics. They follow every path, also one that the program's logic rules out.

use super::flow::{Flow, PointId};
use super::reach::reaching;
use crate::Damage;
use crate::analysis::{Analysis, Control, Selection};
use crate::ir::{Callee, FuncId, Module, PerFunction};

pub fn check(module: &Module, selection: &Selection) -> Result<(), Damage> {
    let checker = Checker::new(module, selection);
    for (id, body) in module.bodies().filter(|&(id, _)| checker.analysis.runtime(id).is_some()) {
        let flow = Flow::of(body);
        if checker.runs_on_after_unwinding(&flow) {
            return Err(Damage::RunsOnAfterUnwinding { function: module.display_name(id) });
        }
        if let Some(callee) = checker.suspension_while_unwinding(&flow) {
            let (function, callee) = (module.display_name(id), module.display_name(callee));
            return Err(Damage::SuspendsWhileUnwinding { function, callee });
        }
    }
    Ok(())
}

struct Checker<'m, 'a> {
    module: &'m Module<'a>,
    /// With no blocking import, since only the module's own runtime can end the rewinds that it starts.
    analysis: Analysis,
    /// The functions that reach both `start_unwind` and `stop_rewind` by direct calls.
    suspends: PerFunction<bool>,
    stops_unwind: PerFunction<bool>,
}

impl<'m, 'a> Checker<'m, 'a> {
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

    fn runs_on_after_unwinding(&self, flow: &Flow) -> bool {
        let next = flow.leads_to(
            |_, callee| self.is(callee, Control::StartUnwind) || self.is(callee, Control::StopRewind),
            |callee| matches!(callee, Callee::Direct(id) if self.stops_unwind[id]),
        );
        flow.calls().any(|(point, callee)| self.is(callee, Control::StartUnwind) && next[point].is_some())
    }

    /// A function that suspends, if one lies on every path from a rewound call to `stop_unwind`.
    fn suspension_while_unwinding(&self, flow: &Flow) -> Option<FuncId> {
        let suspends = |callee| matches!(callee, Callee::Direct(id) if self.suspends[id]);
        let stops = |_, callee| self.is(callee, Control::StopUnwind);
        let stops_somehow = flow.leads_to(stops, |_| false);
        let stops_cleanly = flow.leads_to(stops, suspends);
        let suspends_first =
            flow.leads_to(|point, callee| suspends(callee) && stops_somehow[point].is_some(), suspends);

        // A rewind goes into the first call that can suspend.
        let takes_rewind = |callee| match callee {
            Callee::Direct(id) => suspends(callee) || self.analysis.reason(id).is_some(),
            indirect => {
                self.analysis.graph.group_of(indirect).is_some_and(|id| self.analysis.reach.groups[id].is_some())
            }
        };
        let rewinds = |is_goal: &dyn Fn(PointId) -> bool| {
            flow.leads_to(|point, callee| takes_rewind(callee) && is_goal(point), takes_rewind)
        };
        let sound = rewinds(&|point| stops_cleanly[point].is_some());
        let unsound = rewinds(&|point| suspends_first[point].is_some());
        let (start, _) = flow.calls().find(|&(point, callee)| {
            self.is(callee, Control::StartRewind) && sound[point].is_none() && unsound[point].is_some()
        })?;
        match suspends_first[unsound[start]?.0]? {
            (_, Callee::Direct(callee)) => Some(callee),
            _ => None,
        }
    }
}

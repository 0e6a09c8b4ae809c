//! The first step of a shortest chain, for every function.
//!
//! The analysis records a reason for each function too, but it decides indirect calls in an earlier
//! pass, so its reasons may take a long way round or lead into a removed function. This walks breadth
//! first over the calls that it ended up with. A chain to an import is preferred to one that only
//! ends outside the module, and that to one that ends in a list.

use std::collections::VecDeque;

use crate::analysis::{Analysis, FunctionSet, GroupId, Selection};
use crate::ir::{Callee, FuncId, PerFunction};

#[derive(Clone, Copy)]
pub enum Hop {
    Blocks,
    Listed,
    Outside(GroupId),
    Call { callee: FuncId, group: Option<GroupId> },
}

/// Which calls a walk follows.
#[derive(Clone, Copy)]
pub enum Followed<'a> {
    /// Those that can suspend, in functions that can.
    Sites(&'a Selection),
    /// Every one, as if no list, option or runtime stopped an unwind.
    All,
}

impl Followed<'_> {
    pub fn direct(self, analysis: &Analysis, caller: FuncId, callee: FuncId) -> bool {
        let is_site = || analysis.reason(caller).is_some() && analysis.site(caller, Callee::Direct(callee)).is_some();
        matches!(self, Self::All) || is_site()
    }

    pub fn indirect(self, analysis: &Analysis, caller: FuncId) -> bool {
        let Self::Sites(selection) = self else { return true };
        analysis.reason(caller).is_some() && (!selection.ignore_indirect || selection.lists(caller))
    }
}

pub struct Routes(pub PerFunction<Option<Hop>>);

impl Routes {
    pub fn actual(analysis: &Analysis, selection: &Selection, blocking: &FunctionSet) -> Self {
        Self::new(analysis, selection, blocking, Followed::Sites(selection))
    }

    pub fn possible(analysis: &Analysis, selection: &Selection, blocking: &FunctionSet) -> Self {
        Self::new(analysis, selection, blocking, Followed::All)
    }

    fn new(analysis: &Analysis, selection: &Selection, blocking: &FunctionSet, calls: Followed) -> Self {
        let mut walk = Walk::new(analysis, calls);
        let ids = || analysis.graph.callers.ids();
        ids().filter(|id| blocking.contains(id)).for_each(|id| walk.reach(id, Hop::Blocks));
        walk.drain();
        for (id, _) in analysis.graph.groups.iter().enumerate().filter(|(_, group)| group.open) {
            walk.reach_group(id, Hop::Outside(id));
        }
        walk.drain();
        ids().filter(|&id| selection.lists(id)).for_each(|id| walk.reach(id, Hop::Listed));
        walk.drain();
        Self(walk.hops)
    }
}

/// A breadth-first walk from callees to callers.
struct Walk<'a> {
    analysis: &'a Analysis,
    calls: Followed<'a>,
    hops: PerFunction<Option<Hop>>,
    groups_reached: Vec<bool>,
    queue: VecDeque<FuncId>,
}

impl<'a> Walk<'a> {
    fn new(analysis: &'a Analysis, calls: Followed<'a>) -> Self {
        let graph = &analysis.graph;
        let (hops, groups_reached) = (graph.callers.map(|_| None), vec![false; graph.groups.len()]);
        Self { analysis, calls, hops, groups_reached, queue: VecDeque::new() }
    }

    fn reach(&mut self, function: FuncId, hop: Hop) {
        if self.hops[function].is_none() {
            self.hops[function] = Some(hop);
            self.queue.push_back(function);
        }
    }

    fn reach_group(&mut self, group: GroupId, hop: Hop) {
        if std::mem::replace(&mut self.groups_reached[group], true) {
            return;
        }
        for &caller in &self.analysis.graph.groups[group].callers {
            if self.calls.indirect(self.analysis, caller) {
                self.reach(caller, hop);
            }
        }
    }

    fn drain(&mut self) {
        let graph = &self.analysis.graph;
        while let Some(callee) = self.queue.pop_front() {
            for &caller in &graph.callers[callee] {
                if self.calls.direct(self.analysis, caller, callee) {
                    self.reach(caller, Hop::Call { callee, group: None });
                }
            }
            for &group in &graph.target_of[callee] {
                self.reach_group(group, Hop::Call { callee, group: Some(group) });
            }
        }
    }
}

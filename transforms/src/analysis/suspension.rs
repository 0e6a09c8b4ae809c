//! Decides which functions and which calls can suspend, and records why.
//!
//! "Can suspend" spreads from the blocking imports to their callers, twice. The first pass ignores the
//! function lists and the runtime's cut-off, and decides which *indirect* calls matter: an unwind may
//! pass through uninstrumented frames that are written for it. The second pass obeys them.

use std::collections::VecDeque;

use super::{CallGraph, Control, FunctionSet, GroupId, Runtime, Selection};
use crate::Cause;
use crate::ir::{Callee, FuncId, Module, PerFunction};

/// Why a function can suspend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is a blocking import, or a control that the top of the runtime calls.
    Blocks,
    Listed,
    Calls(FuncId),
    /// `target` is `None` if only a function from outside makes the call suspend.
    CallsIndirectly {
        group: GroupId,
        target: Option<FuncId>,
    },
}

/// What is known of a call that can suspend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteKind {
    /// Whether the target may need its arguments again. An instrumented one restores its own.
    pub repeats_arguments: bool,
}

/// The outcome of one pass.
pub struct Spread {
    pub functions: PerFunction<Option<Reason>>,
    /// For each group that can suspend, the target that shows it, unless that is from outside.
    pub groups: Vec<Option<Option<FuncId>>>,
}

pub struct Analysis {
    pub graph: CallGraph,
    /// What could suspend if no list, option or runtime function stopped it.
    pub reach: Spread,
    reasons: PerFunction<Option<Reason>>,
    runtime: PerFunction<Option<Runtime>>,
    instrumented: PerFunction<bool>,
    /// The groups in which a target that suspends may be uninstrumented.
    repeating_groups: Vec<bool>,
    selection: Selection,
}

impl Analysis {
    pub fn new(module: &Module, selection: &Selection) -> Self {
        let graph = CallGraph::new(module);
        let runtime: PerFunction<_> = module.functions.ids().map(|id| Runtime::of(module, id)).collect();
        let blocks = |&id: &FuncId| {
            selection.blocking.contains(&id) || Control::of(module, id).and_then(Control::runtime) == Some(Runtime::Top)
        };
        let imports: Vec<_> = module.functions.ids().filter(blocks).collect();
        let listed: Vec<_> =
            module.functions.ids().filter(|&id| selection.lists(id) || selection.wrappers.contains(&id)).collect();

        let mut reach = Spreader::new(module, &graph, true, |id| !selection.barriers.contains(&id));
        reach.start_from(&imports, Reason::Blocks);
        reach.start_from_groups((0..graph.groups.len()).filter(|&id| graph.groups[id].open).map(|id| (id, None)));
        reach.start_from(&listed, Reason::Listed);
        let reach = reach.spread;

        let may_suspend = |id: FuncId| match (runtime[id], &selection.only) {
            _ if let Some(settled) = &selection.settled => settled.contains(&id),
            _ if selection.barriers.contains(&id) => false,
            (Some(Runtime::Bottom), _) => false,
            // No list can name what has been linked in.
            (None, Some(only)) if module.functions[id].input_range.is_some() => only.contains(&id),
            _ => !selection.removed.contains(&id),
        };
        let mut obeying = Spreader::new(module, &graph, !selection.ignore_indirect, may_suspend);
        obeying.start_from(&imports, Reason::Blocks);
        if !selection.ignore_indirect {
            let groups = reach.groups.iter().enumerate().filter_map(|(id, target)| Some((id, (*target)?)));
            obeying.start_from_groups(groups);
        }
        let (propagated, alone): (Vec<_>, Vec<_>) = listed.iter().partition(|id| selection.propagated.contains(id));
        obeying.start_from(&propagated, Reason::Listed);
        let mut reasons = obeying.spread.functions;
        for id in alone.into_iter().chain(selection.settled.iter().flatten().copied()).filter(|&id| may_suspend(id)) {
            reasons[id].get_or_insert(Reason::Listed);
        }

        let instrumented = module.functions.map(|_| false);
        let repeating_groups = vec![false; graph.groups.len()];
        let mut analysis =
            Self { graph, reach, reasons, runtime, instrumented, repeating_groups, selection: selection.clone() };
        analysis.find_instrumented(module);
        analysis
    }

    fn find_instrumented(&mut self, module: &Module) {
        for (id, body) in module.bodies() {
            let has_site = || body.uses().calls.iter().any(|(call, _)| self.site(id, call.callee).is_some());
            self.instrumented[id] = self.is_selected(id) && has_site();
        }
        let is_bare = |&target: &FuncId| self.suspends_uninstrumented(target);
        self.repeating_groups =
            self.graph.groups.iter().map(|group| group.open || group.targets.iter().any(is_bare)).collect();
    }

    /// Why a call of the function can suspend, if it can.
    pub fn reason(&self, function: FuncId) -> Option<Reason> {
        self.reasons[function]
    }

    pub fn runtime(&self, function: FuncId) -> Option<Runtime> {
        self.runtime[function]
    }

    /// Whether a defined function is to be instrumented, though it may have no site.
    pub fn is_selected(&self, function: FuncId) -> bool {
        self.reasons[function].is_some_and(|reason| reason != Reason::Blocks) && self.runtime[function].is_none()
    }

    /// Whether the function gets unwind and rewind code.
    pub fn is_instrumented(&self, function: FuncId) -> bool {
        self.instrumented.get(function.0 as usize) == Some(&true)
    }

    /// Whether an unwind may come out of the function although it saves nothing.
    pub fn suspends_uninstrumented(&self, function: FuncId) -> bool {
        self.reach.functions[function].is_some() && !self.instrumented[function]
    }

    /// Whether a call in a selected function can suspend.
    pub fn site(&self, caller: FuncId, callee: Callee) -> Option<SiteKind> {
        if self.selection.wrappers.contains(&caller) {
            let is_site = !matches!(callee, Callee::Direct(callee) if self.reach.functions[callee].is_none());
            return is_site.then_some(SiteKind { repeats_arguments: true });
        }
        // Whoever lists a function knows something that the analysis does not, so assume the worst there.
        let is_listed = || self.selection.lists(caller);
        if let Callee::Direct(callee) = callee {
            let is_cut_off =
                || self.selection.removed.contains(&callee) || self.runtime[callee] == Some(Runtime::Bottom);
            let is_named = || is_listed() && !self.selection.inlinable.contains(&caller);
            let is_site = self.reasons[callee].is_some()
                || (self.reach.functions[callee].is_some() && is_named() && !is_cut_off());
            return is_site.then(|| SiteKind { repeats_arguments: !self.instrumented[callee] });
        }
        if is_listed() {
            return Some(SiteKind { repeats_arguments: true });
        }
        let group = self.graph.group_of(callee).filter(|_| !self.selection.ignore_indirect)?;
        self.reach.groups[group].map(|_| SiteKind { repeats_arguments: self.repeating_groups[group] })
    }

    /// What an analysis has to be told once these functions have been added, to keep this one's decisions.
    ///
    /// Each of `wrappers` is to be instrumented. Each of `relays` passes an unwind on without any code for it.
    pub fn selection_with(&self, wrappers: FunctionSet, relays: FunctionSet) -> Selection {
        let mut selection = self.selection.clone();
        let suspending = self.reasons.ids().filter(|&id| self.reasons[id].is_some());
        selection.settled = Some(suspending.chain(wrappers.iter().chain(&relays).copied()).collect());
        selection.blocking.extend(relays);
        selection.wrappers.extend(wrappers);
        selection
    }

    /// Whether the add-list or the only-list names the function.
    pub fn is_listed(&self, function: FuncId) -> bool {
        self.selection.lists(function)
    }

    /// The reason of a selected function, in the words of a report.
    pub fn cause(&self, function: FuncId, name: impl Fn(FuncId) -> String) -> Cause {
        match self.reasons[function] {
            Some(Reason::Calls(callee)) => Cause::Calls(name(callee)),
            Some(Reason::CallsIndirectly { target, .. }) => {
                target.map_or(Cause::CallsUnknown, |id| Cause::CallsIndirectly(name(id)))
            }
            Some(Reason::Listed | Reason::Blocks) | None => Cause::Listed,
        }
    }
}

/// A breadth-first walk from callees to callers.
struct Spreader<'g, F> {
    graph: &'g CallGraph,
    through_groups: bool,
    may_suspend: F,
    spread: Spread,
    queue: VecDeque<FuncId>,
}

impl<'g, F: Fn(FuncId) -> bool> Spreader<'g, F> {
    fn new(module: &Module, graph: &'g CallGraph, through_groups: bool, may_suspend: F) -> Self {
        let spread = Spread { functions: module.functions.map(|_| None), groups: vec![None; graph.groups.len()] };
        Self { graph, through_groups, may_suspend, spread, queue: VecDeque::new() }
    }

    fn start_from(&mut self, functions: &[FuncId], reason: Reason) {
        functions.iter().for_each(|&function| self.mark(function, reason));
        self.drain();
    }

    fn start_from_groups(&mut self, groups: impl Iterator<Item = (GroupId, Option<FuncId>)>) {
        groups.for_each(|(group, target)| self.mark_group(group, target));
        self.drain();
    }

    fn drain(&mut self) {
        let graph = self.graph;
        while let Some(callee) = self.queue.pop_front() {
            graph.callers[callee].iter().for_each(|&caller| self.mark(caller, Reason::Calls(callee)));
            if self.through_groups {
                graph.target_of[callee].iter().for_each(|&group| self.mark_group(group, Some(callee)));
            }
        }
    }

    fn mark(&mut self, function: FuncId, reason: Reason) {
        if self.spread.functions[function].is_none() && (self.may_suspend)(function) {
            self.spread.functions[function] = Some(reason);
            self.queue.push_back(function);
        }
    }

    fn mark_group(&mut self, group: GroupId, target: Option<FuncId>) {
        if self.spread.groups[group].is_none() {
            self.spread.groups[group] = Some(target);
            let graph = self.graph;
            graph.groups[group]
                .callers
                .iter()
                .for_each(|&caller| self.mark(caller, Reason::CallsIndirectly { group, target }));
        }
    }
}

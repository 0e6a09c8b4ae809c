//! Turns the lists in the options, and the attributes in the module, into sets of functions.

use rustc_hash::FxHashSet;

use super::lists::{Lists, Matching, has_entries, listed};
use super::{Analysis, Hint};
use crate::ir::{Callee, FuncId, Function, Module};
use crate::{Error, Warning};

pub type FunctionSet = FxHashSet<FuncId>;

/// In instructions. Binaryen inlines a function of up to 20 expressions at several calls, measured after it has optimised.
const SMALL: usize = 60;

/// What the user said about suspension. It stays true while functions are added to the module.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The imports that block, and added functions that stand for one. The `asyncify.*` controls are not among them.
    pub blocking: FunctionSet,
    pub added: FunctionSet,
    /// The added functions whose callers can suspend on their account.
    pub propagated: FunctionSet,
    pub removed: FunctionSet,
    pub only: Option<FunctionSet>,
    /// Those of `added` or `only` that no entry names. They get only the sites that Binaryen would have given their code.
    pub inlinable: FunctionSet,
    pub ignore_indirect: bool,
    /// Added functions that stand between a site and its target. Their calls are sites, whatever the lists say.
    pub wrappers: FunctionSet,
    /// Added functions out of which no unwind comes, whatever they call.
    pub barriers: FunctionSet,
    /// Once there are wrappers, the functions that can suspend. Wrapping a call must not change them.
    pub settled: Option<FunctionSet>,
}

impl Selection {
    /// `later` are imports that a later step may add.
    pub fn resolve(
        module: &Module,
        lists: &Lists,
        later: &[String],
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let has_only = has_entries(&lists.only);
        if has_only && (has_entries(&lists.add) || has_entries(&lists.remove)) {
            return Err(Error::OnlyWithOtherList);
        }
        let mut selection = Self {
            blocking: lists.blocking_imports(module, later, warnings),
            added: listed(module, "add-list", &lists.add, Matching::Loose, warnings)?,
            removed: listed(module, "remove-list", &lists.remove, Matching::Exact, warnings)?,
            only: has_only.then_some(listed(module, "only-list", &lists.only, Matching::Loose, warnings)?),
            ignore_indirect: lists.ignore_indirect,
            ..Self::default()
        };
        if !selection.added.is_disjoint(&selection.removed) {
            // A function that the add-list only resembles is no contradiction.
            let exactly = listed(module, "add-list", &lists.add, Matching::Exact, &mut Vec::new())?;
            selection.added.retain(|id| exactly.contains(id) || !selection.removed.contains(id));
        }
        if !lists.add_without_callers {
            selection.propagated.clone_from(&selection.added);
        }
        if !has_only {
            selection.apply_attributes(module);
        }
        match selection.added.intersection(&selection.removed).min() {
            Some(&function) => Err(Error::AddedAndRemoved { function: module.display_name(function) }),
            None => Ok(selection),
        }
    }

    fn apply_attributes(&mut self, module: &Module) {
        for (id, _) in module.bodies() {
            let attributes = &module.functions[id].attributes;
            if attributes.contains(Function::BLOCKING) {
                self.added.insert(id);
                self.propagated.insert(id);
            }
            if attributes.contains(Function::NONBLOCKING) {
                self.removed.insert(id);
            }
        }
    }

    /// Lists the functions that Binaryen might have inlined into a listed one, and so instrumented with it.
    ///
    /// People's lists were made for that tool, which inlines first, and need not name such functions.
    pub fn list_inlinable(&mut self, module: &Module, never_inlined: &FunctionSet) {
        let listed: Vec<_> = module.bodies().map(|(id, _)| id).filter(|&id| self.lists(id)).collect();
        if listed.is_empty() {
            return;
        }
        let analysis = Analysis::new(module, self);
        let candidates = self.inlinable_below(listed, module, &analysis, never_inlined);

        // There, a site is an indirect call or a call of what can suspend in spite of the lists.
        let is_site = |callee| !matches!(callee, Callee::Direct(callee) if analysis.reason(callee).is_none());
        let has_site = |id| {
            module.functions[id]
                .body()
                .is_some_and(|body| body.uses().calls.iter().any(|(call, _)| is_site(call.callee)))
        };
        let mut pending: Vec<_> = candidates.iter().copied().filter(|&id| has_site(id)).collect();
        while let Some(function) = pending.pop() {
            if self.inlinable.insert(function) {
                pending.extend(analysis.graph.callers[function].iter().filter(|caller| candidates.contains(caller)));
            }
        }
        self.only.as_mut().unwrap_or(&mut self.added).extend(&self.inlinable);
    }

    fn inlinable_below(
        &self,
        mut pending: Vec<FuncId>,
        module: &Module,
        analysis: &Analysis,
        never_inlined: &FunctionSet,
    ) -> FunctionSet {
        let used = super::reach::used(module);
        let (mut seen, mut found) = (FunctionSet::default(), FunctionSet::default());
        while let Some(caller) = pending.pop() {
            for callee in module.functions[caller].body().into_iter().flat_map(|body| body.uses().direct_callees()) {
                let Some(body) = module.functions[callee].body().filter(|_| seen.insert(callee)) else { continue };
                let is_hole = analysis.reach.functions[callee].is_some()
                    && analysis.runtime(callee).is_none()
                    && !self.lists(callee);
                let is_barred = self.removed.contains(&callee)
                    || never_inlined.contains(&callee)
                    || Hint::of_function(&module.functions[callee]) == Hint::Never;
                let has_one_caller =
                    || analysis.graph.callers[callee].iter().filter(|&&caller| used[caller]).count() == 1;
                // A function that is instrumented anyway would only gain indirect sites.
                let gains = || !analysis.is_instrumented(callee) || self.ignore_indirect;
                if is_hole && !is_barred && gains() && (has_one_caller() || body.operators().nth(SMALL).is_none()) {
                    found.insert(callee);
                    pending.push(callee);
                }
            }
        }
        found
    }

    /// Whether it leaves out any function or call that could otherwise suspend.
    pub fn has_exclusions(&self) -> bool {
        self.ignore_indirect || self.only.is_some() || !self.removed.is_empty()
    }

    /// For a step that adds calls which can suspend. The lists speak of the program's own, and could not know of those.
    pub fn forget_exclusions(&mut self) {
        self.added.extend(self.only.take().into_iter().flatten());
        (self.removed, self.ignore_indirect) = (FunctionSet::default(), false);
    }

    /// The functions that any list names.
    pub fn mentioned(&self) -> FunctionSet {
        self.added.iter().chain(&self.removed).chain(self.only.iter().flatten()).copied().collect()
    }

    /// Whether the add-list or the only-list names the function.
    pub fn lists(&self, function: FuncId) -> bool {
        self.added.contains(&function) || self.only.as_ref().is_some_and(|only| only.contains(&function))
    }
}

//! Decides what each site saves, where a rewind restores it, and how sites are numbered.
//!
//! A frame is a stack of *segments*. Each scope has one that all its targets share, and one for each
//! group of targets that need the same further locals. An unwind pushes the segments from its site
//! outwards, ending with the site's number; a rewind pops them on its way in.
//!
//! ```text
//! function   [site number, $context]         popped on entry
//!   loop     [$pc]                           popped in the loop's dispatch
//!     group  [$a, $b]   sites 0 and 1
//!     group  [$c]       site 2
//! ```
//!
//! *Where* a local is restored decides the speed of the normal path. One that is live at the start
//! of a loop is restored before the loop, so the engine sees no new definition inside it. Any other
//! is restored inside, after the loop's test of the state, so it does not stay alive around the loop.

use std::ops::Range;

use super::code::{Code, Goal, Target};
use super::grouping::Grouping;
use super::liveness::Liveness;
use super::local_set::LocalSet;
use crate::suspend::strategy::{Frames, Policy, Zeroes};

pub struct Layout {
    pub scopes: Vec<ScopeLayout>,
    pub site_numbers: Vec<u32>,
}

pub struct ScopeLayout {
    pub common: LocalSet,
    /// Locals that the code after a target reads although their values do not matter to a rewind.
    /// Setting them in the dispatch tells the engine that they are dead at the start of the scope.
    pub cleared: LocalSet,
    /// For each target, the locals that its segments hold although they are dead there. Setting
    /// them on the way out tells the engine so.
    pub zeroed: Vec<LocalSet>,
    /// In the order of their sites' numbers.
    pub groups: Vec<Group>,
    pub sites: Range<u32>,
}

pub struct Group {
    /// May be empty.
    pub locals: LocalSet,
    /// Positions in the scope's targets, in the order of their sites' numbers.
    pub targets: Vec<usize>,
}

impl Layout {
    /// The numbers of the sites that lie behind a target.
    pub fn sites_of(&self, goal: Goal) -> Range<u32> {
        match goal {
            Goal::Site(site) => self.site_numbers[site]..self.site_numbers[site] + 1,
            Goal::Scope(scope) => self.scopes[scope].sites.clone(),
        }
    }
}

pub fn plan(code: &Code, liveness: &Liveness, policy: &Policy) -> Layout {
    // Exact frames can take space in the square of the function's size. Sharing more bounds it,
    // and is all that is left to do if liveness has already given up.
    let budget = 2 * code.ops.len() + 256;
    let frames = if liveness.reuses_locals { Frames::Bounded } else { Frames::Tight };
    let policies = [&Policy { frames, ..*policy }, &Policy::SHARED, &Policy::SINGLE_LAYOUT];
    let mut attempts =
        policies.into_iter().zip([budget, budget, usize::MAX]).skip(if liveness.everywhere.is_empty() { 0 } else { 2 });
    let scopes = attempts.find_map(|(policy, budget)| Planner::new(code, liveness, policy).assign_segments(budget));
    let mut layout =
        Layout { scopes: scopes.expect("the last attempt has no budget"), site_numbers: vec![0; code.sites.len()] };
    layout.scopes[0].common.add_all(&liveness.everywhere);
    number_sites(code, &mut layout);
    layout
}

struct Planner<'p> {
    code: &'p Code,
    liveness: &'p Liveness,
    policy: &'p Policy,
    references: LocalSet,
    /// A saved reference takes a slot that only one rewind can use, so none is saved while it is dead.
    unshared: LocalSet,
    zeroable: LocalSet,
}

impl<'p> Planner<'p> {
    fn new(code: &'p Code, liveness: &'p Liveness, policy: &'p Policy) -> Self {
        let references: LocalSet = code.locals.all().filter(|&local| code.locals.is_reference(local)).collect();
        let unshared = if policy.frames == Frames::Unbounded { LocalSet::default() } else { references.clone() };
        let zeroable = match policy.zeroes {
            Zeroes::None => LocalSet::default(),
            Zeroes::WrittenInLoops => liveness.written_in_loops.clone(),
            Zeroes::All => code.locals.all().collect(),
        };
        let kept = code.scopes.iter().flat_map(|scope| &scope.kept).copied().collect();
        let zeroable = zeroable.without(&references).without(&kept);
        Self { code, liveness, policy, references, unshared, zeroable }
    }

    /// Works from the innermost scopes outwards. Gives up once the layout lists more than `budget` locals.
    fn assign_segments(&self, mut budget: usize) -> Option<Vec<ScopeLayout>> {
        let mut layouts = Vec::with_capacity(self.code.scopes.len());
        let mut scope_needs = vec![LocalSet::default(); self.code.scopes.len()];
        for (index, scope) in self.code.scopes.iter().enumerate().rev() {
            let needs_of = |target: &Target| match target.goal {
                Goal::Site(site) => self.site_needs(site),
                Goal::Scope(inner) => std::mem::take(&mut scope_needs[inner]),
            };
            let needs: Vec<_> = scope.targets.iter().map(needs_of).collect();
            scope_needs[index] = self.restored_outside(index, &needs);
            let layout = self.scope_layout(index, &needs, &scope_needs[index]);
            let sets = layout.groups.iter().map(|group| &group.locals).chain(&layout.zeroed);
            budget = budget.checked_sub(sets.chain([&layout.common, &layout.cleared]).map(LocalSet::len).sum())?;
            layouts.push(layout);
        }
        layouts.reverse();
        Some(layouts)
    }

    fn site_needs(&self, site: usize) -> LocalSet {
        let mut needs = self.liveness.sites[site].clone();
        let sources = self.code.sites[site].operand_sources.iter().copied();
        sources.filter(|&local| !self.liveness.everywhere.contains(local)).for_each(|local| needs.insert(local));
        needs
    }

    /// What the scopes around this one restore for it.
    fn restored_outside(&self, scope: usize, needs: &[LocalSet]) -> LocalSet {
        let mut outside = LocalSet::default();
        if scope == 0 {
            return outside;
        }
        needs.iter().for_each(|needs| outside.add_all(needs));
        outside = outside.without(&self.unshared);
        if self.policy.restores_in_scopes {
            outside = outside.intersection(&self.liveness.scopes[scope]);
        } else if !self.policy.allows(outside.len(), needs.iter().map(LocalSet::len).max().unwrap_or(0)) {
            outside = needs.iter().fold(outside, |common, needs| common.intersection(needs));
        }
        self.code.scopes[scope].kept.iter().for_each(|&local| outside.insert(local));
        outside
    }

    fn scope_layout(&self, scope: usize, needs: &[LocalSet], outside: &LocalSet) -> ScopeLayout {
        let inside: Vec<_> = needs.iter().map(|needs| needs.without(outside)).collect();
        let grouping = Grouping { policy: self.policy, unshared: &self.unshared, zeroable: &self.zeroable };
        let (common, groups) = grouping.divide(&inside);
        let mut zeroed = vec![LocalSet::default(); needs.len()];
        let mut cleared = LocalSet::default();
        for group in &groups {
            let mut saved = group.locals.clone();
            saved.add_all(&common);
            let saved = saved.intersection(&self.zeroable);
            for &target in &group.targets {
                zeroed[target] = saved.without(&needs[target]);
                if matches!(self.code.scopes[scope].targets[target].goal, Goal::Scope(_)) {
                    // Otherwise they would be alive throughout the inner scope.
                    zeroed[target].add_all(&outside.intersection(&self.zeroable).without(&needs[target]));
                }
                if scope > 0 && self.policy.restores_in_scopes {
                    cleared.add_all(&self.liveness.targets[scope][target].without(&group.locals));
                }
            }
        }
        let defined = [&common, outside, &self.liveness.scopes[scope], &self.references];
        let cleared = defined.iter().fold(cleared, |rest, set| rest.without(set));
        ScopeLayout { common, cleared, zeroed, groups, sites: 0..0 }
    }
}

/// Gives the sites of each scope, group and target consecutive numbers, the longest runs last.
fn number_sites(code: &Code, layout: &mut Layout) {
    let mut counts = vec![0; code.scopes.len()];
    for (index, scope) in code.scopes.iter().enumerate().rev() {
        let count = |&target: &usize| match scope.targets[target].goal {
            Goal::Site(_) => 1,
            Goal::Scope(inner) => counts[inner],
        };
        let groups = &mut layout.scopes[index].groups;
        groups.iter_mut().for_each(|group| group.targets.sort_by_key(count));
        // The targets of a group without a segment are reached one by one, and the others as a whole.
        groups.sort_by_cached_key(|group| match group.locals.is_empty() {
            true => group.targets.last().map_or(0, count),
            false => group.targets.iter().map(count).sum::<u32>(),
        });
        counts[index] = groups.iter().flat_map(|group| &group.targets).map(count).sum();
    }
    layout.scopes[0].sites = 0..counts[0];
    for (index, scope) in code.scopes.iter().enumerate() {
        let (this, inner_scopes) = layout.scopes[index..].split_first_mut().expect("the index is in range");
        let mut next = this.sites.start;
        for &target in this.groups.iter().flat_map(|group| &group.targets) {
            match scope.targets[target].goal {
                Goal::Site(site) => (layout.site_numbers[site], next) = (next, next + 1),
                Goal::Scope(inner) => {
                    (inner_scopes[inner - index - 1].sites, next) = (next..next + counts[inner], next + counts[inner])
                }
            }
        }
    }
}

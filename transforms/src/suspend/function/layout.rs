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

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::grouping::Grouping;
use super::live::Live;
use super::outline::{Goal, Outline, Target};
use super::renewal;
use crate::analysis::LocalSet;
use crate::ir::{Code, Label, Local};
use crate::suspend::in_place::Saving;
use crate::suspend::strategy::{Frames, OuterZeroes, Tactics, Zeroes};

pub struct Layout {
    pub scopes: Vec<ScopeLayout>,
    pub site_numbers: Vec<u32>,
    /// The locals that get a new definition before each loop.
    pub renewed: FxHashMap<Label, LocalSet>,
    /// The most locals that one site needs.
    pub most_live: usize,
    pub saving: Saving,
}

pub struct ScopeLayout {
    pub common: LocalSet,
    /// Locals that the code after a target reads although their values do not matter to a rewind.
    /// Setting them in the dispatch tells the engine that they are dead at the start of the scope.
    pub cleared: LocalSet,
    /// For each target, the locals that its segments hold although they are dead there. Setting
    /// them on the way out tells the engine so.
    pub zeroed: Vec<LocalSet>,
    /// In the order of their sites' numbers, except in a vast loop. So are the targets in each.
    pub groups: Vec<TargetGroup>,
    pub sites: Range<u32>,
}

pub struct TargetGroup {
    /// May be empty.
    pub locals: LocalSet,
    /// Positions in the scope's targets.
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

pub fn plan(code: &Code, outline: &Outline, live: &Live, tactics: &Tactics, saving: Saving) -> Layout {
    let is_in_place = saving >= Saving::InPlace;
    // Exact frames can take space in the square of the function's size. Sharing more bounds it,
    // and is all that is left to do if liveness has already given up.
    let budget = code.instrs.len() + 256;
    let frames = if live.reuses_locals { Frames::Bounded } else { Frames::Tight };
    let within =
        |tactics: &Tactics, budget| Planner::new(code, outline, live, tactics, is_in_place).assign_segments(budget);
    let preferred = Tactics { frames, ..*tactics };
    let attempts = [preferred, Tactics { outer_zeroes: OuterZeroes::Nowhere, ..preferred }, Tactics::SHARED];
    let bounded = attempts.iter().filter(|_| live.everywhere.is_empty()).find_map(|tactics| within(tactics, budget));
    let scopes = bounded.or_else(|| within(&Tactics::SINGLE_LAYOUT, usize::MAX));
    let mut layout = Layout {
        scopes: scopes.expect("the last attempt has no budget"),
        site_numbers: vec![0; outline.sites.len()],
        renewed: renewal::plan(code, outline, live),
        most_live: live.sites.iter().map(LocalSet::len).max().unwrap_or(0) + live.everywhere.len(),
        saving,
    };
    layout.scopes[0].common.add_all(&live.everywhere);
    number_sites(outline, &mut layout);
    layout
}

struct Planner<'p> {
    outline: &'p Outline,
    live: &'p Live,
    tactics: &'p Tactics,
    is_in_place: bool,
    references: LocalSet,
    /// A saved reference takes a slot that only one rewind can use, so none is saved while it is dead.
    unshared: LocalSet,
    zeroable: LocalSet,
}

impl<'p> Planner<'p> {
    fn new(code: &Code, outline: &'p Outline, live: &'p Live, tactics: &'p Tactics, is_in_place: bool) -> Self {
        let all = || (0..code.locals.len() as u32).map(Local);
        let references: LocalSet = all().filter(|local| code.locals[local.index()].is_reference()).collect();
        let unshared = if tactics.frames == Frames::Unbounded { LocalSet::default() } else { references.clone() };
        let zeroable = match tactics.zeroes {
            Zeroes::None => LocalSet::default(),
            Zeroes::WrittenInLoops => live.written_in_loops.clone(),
            Zeroes::All => all().collect(),
        };
        let kept = outline.scopes.iter().flat_map(|scope| &scope.kept).copied().collect();
        let zeroable = zeroable.without(&references).without(&kept);
        Self { outline, live, tactics, is_in_place, references, unshared, zeroable }
    }

    /// Works from the innermost scopes outwards. Gives up once the layout lists more than `budget` locals.
    fn assign_segments(&self, mut budget: usize) -> Option<Vec<ScopeLayout>> {
        let mut layouts = Vec::with_capacity(self.outline.scopes.len());
        let mut scope_needs = vec![LocalSet::default(); self.outline.scopes.len()];
        for (index, scope) in self.outline.scopes.iter().enumerate().rev() {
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
        let mut needs = self.live.sites[site].clone();
        let sources = self.outline.sites[site].operand_sources.iter().copied();
        sources.filter(|&local| !self.live.everywhere.contains(local)).for_each(|local| needs.insert(local));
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
        if self.tactics.restores_in_scopes {
            outside = outside.intersection(&self.live.scopes[scope]);
        } else if !self.tactics.allows(outside.len(), needs.iter().map(LocalSet::len).max().unwrap_or(0)) {
            outside = needs.iter().fold(outside, |common, needs| common.intersection(needs));
        }
        self.outline.scopes[scope].kept.iter().for_each(|&local| outside.insert(local));
        outside
    }

    fn scope_layout(&self, scope: usize, needs: &[LocalSet], outside: &LocalSet) -> ScopeLayout {
        let inside: Vec<_> = needs.iter().map(|needs| needs.without(outside)).collect();
        let grouping = Grouping {
            tactics: self.tactics,
            unshared: &self.unshared,
            zeroable: &self.zeroable,
            is_in_place: self.is_in_place,
            // Few and large groups take as many zeroes again.
            is_vast: self.outline.scopes[scope].vast.is_some() && self.tactics.outer_zeroes != OuterZeroes::Nowhere,
        };
        let (common, groups) = grouping.divide(&inside);
        let zeroed = self.zeroed(scope, needs, outside, &common, &groups);
        let cleared = self.cleared(scope, &groups).without(&common).without(outside);
        ScopeLayout { common, cleared, zeroed, groups, sites: 0..0 }
    }

    /// For each target, the locals that it saves without needing them.
    fn zeroed(
        &self,
        scope: usize,
        needs: &[LocalSet],
        outside: &LocalSet,
        common: &LocalSet,
        groups: &[TargetGroup],
    ) -> Vec<LocalSet> {
        let this = &self.outline.scopes[scope];
        let zeroes_outer = match self.tactics.outer_zeroes {
            OuterZeroes::Nowhere => false,
            OuterZeroes::InVastLoops => this.vast.is_some(),
            OuterZeroes::InLongLoops => this.is_long_loop(),
        };
        let outside = outside.intersection(&self.zeroable);
        // In a vast loop, a zero would seem to come round by the decoy, and make a variable of a constant.
        let outside = if this.is_in_vast { outside.without(&self.live.constant_in_vast_loops) } else { outside };
        let mut zeroed = vec![LocalSet::default(); needs.len()];
        for group in groups {
            let mut saved = group.locals.clone();
            saved.add_all(common);
            let saved = saved.intersection(&self.zeroable);
            for &target in &group.targets {
                zeroed[target] = saved.without(&needs[target]);
                // Otherwise they would be alive throughout the inner scope.
                if zeroes_outer || matches!(this.targets[target].goal, Goal::Scope(_)) {
                    zeroed[target].add_all(&outside.without(&needs[target]));
                }
            }
        }
        zeroed
    }

    /// The numbers that are live where a target resumes, but neither at the start of the scope nor restored for that target.
    fn cleared(&self, scope: usize, groups: &[TargetGroup]) -> LocalSet {
        let mut cleared = LocalSet::default();
        if self.outline.scopes[scope].vast.is_some() {
            // Its rewinds meet again, whatever they have restored.
            self.live.targets[scope].iter().chain([&self.live.at_decoys]).for_each(|live| cleared.add_all(live));
        } else if scope > 0 && self.tactics.restores_in_scopes {
            for group in groups {
                let live = group.targets.iter().map(|&target| &self.live.targets[scope][target]);
                live.for_each(|live| cleared.add_all(&live.without(&group.locals)));
            }
        }
        cleared.without(&self.live.scopes[scope]).without(&self.references)
    }
}

/// Gives the sites of each scope, group and target consecutive numbers, the longest runs last.
///
/// Single sites count down, as the depths of their branches do, so the same bytes recur in many functions.
fn number_sites(outline: &Outline, layout: &mut Layout) {
    let mut counts = vec![0; outline.scopes.len()];
    for (index, scope) in outline.scopes.iter().enumerate().rev() {
        let count = |&target: &usize| match scope.targets[target].goal {
            Goal::Site(_) => 1,
            Goal::Scope(inner) => counts[inner],
        };
        let groups = &mut layout.scopes[index].groups;
        groups.iter_mut().for_each(|group| group.targets.sort_by_key(|target| (count(target), Reverse(*target))));
        // The targets of a group without a segment are reached one by one, and the others as a whole.
        groups.sort_by_cached_key(|group| match group.locals.is_empty() {
            true => group.targets.last().map_or(0, count),
            false => group.targets.iter().map(count).sum::<u32>(),
        });
        counts[index] = groups.iter().flat_map(|group| &group.targets).map(count).sum();
    }
    layout.scopes[0].sites = 0..counts[0];
    for (index, scope) in outline.scopes.iter().enumerate() {
        let mut next = layout.scopes[index].sites.start;
        let mut in_order: Vec<_> =
            layout.scopes[index].groups.iter().flat_map(|group| group.targets.iter().copied()).collect();
        if scope.vast.is_some() {
            in_order.sort_unstable();
        }
        for target in in_order {
            match scope.targets[target].goal {
                Goal::Site(site) => layout.site_numbers[site] = next,
                Goal::Scope(inner) => layout.scopes[inner].sites = next..next + counts[inner],
            }
            next = layout.sites_of(scope.targets[target].goal).end;
        }
    }
}

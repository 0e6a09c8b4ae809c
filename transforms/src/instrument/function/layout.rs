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

use super::code::{Code, Goal};
use super::grouping::{Grouping, Member};
use super::liveness::Liveness;
use super::local_set::LocalSet;
use crate::instrument::strategy::Policy;

pub struct Layout {
    pub scopes: Vec<ScopeLayout>,
    pub site_numbers: Vec<u32>,
}

#[derive(Default)]
pub struct ScopeLayout {
    pub common: LocalSet,
    /// Locals that the code after a target reads although their values do not matter to a rewind.
    /// Setting them in the dispatch tells the engine that they are dead at the start of the scope.
    pub cleared: LocalSet,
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
    // Exact frames can take space in the square of the function's size. Sharing more bounds it.
    let budget = 2 * code.ops.len() + 256;
    let policies = [policy, &Policy::SHARED, &Policy::SINGLE_LAYOUT];
    let mut attempts = policies.into_iter().zip([budget, budget, usize::MAX]);
    let scopes = attempts.find_map(|(policy, budget)| assign_segments(code, liveness, policy, budget));
    let mut layout =
        Layout { scopes: scopes.expect("the last attempt has no budget"), site_numbers: vec![0; code.sites.len()] };
    layout.scopes[0].common.add_all(&liveness.everywhere);
    number_sites(code, &mut layout);
    layout
}

/// Works from the innermost scopes outwards. Gives up once the segments list more than `budget` locals.
fn assign_segments(code: &Code, liveness: &Liveness, policy: &Policy, mut budget: usize) -> Option<Vec<ScopeLayout>> {
    let site_needs = |site: usize| {
        let mut needs = liveness.sites[site].clone();
        code.sites[site].operand_sources.iter().for_each(|&local| needs.insert(local));
        needs
    };
    let references: LocalSet = code.locals.all().filter(|&local| code.locals.is_reference(local)).collect();
    // A saved reference takes a slot that only one rewind can use, so none is saved while it is dead.
    let unshared = if policy.bounds_frames { references.clone() } else { LocalSet::default() };
    let mut layouts: Vec<_> = code.scopes.iter().map(|_| ScopeLayout::default()).collect();
    let mut scope_needs = vec![LocalSet::default(); code.scopes.len()];

    for (index, scope) in code.scopes.iter().enumerate().rev() {
        let mut members: Vec<_> = (scope.targets.iter())
            .map(|target| match target.goal {
                Goal::Site(site) => Member { needs: site_needs(site), in_loop: scope.in_loop },
                Goal::Scope(inner) => {
                    Member { needs: std::mem::take(&mut scope_needs[inner]), in_loop: code.scopes[inner].in_loop }
                }
            })
            .collect();
        let mut outside = LocalSet::default();
        if index > 0 {
            members.iter().for_each(|member| outside.add_all(&member.needs));
            outside = outside.without(&unshared);
            if policy.restores_in_scopes {
                outside = outside.intersection(&liveness.scopes[index]);
            } else if !policy.allows(outside.len(), members.iter().map(|member| member.needs.len()).max().unwrap_or(0))
            {
                outside = members.iter().fold(outside, |common, member| common.intersection(&member.needs));
            }
            scope.kept.iter().for_each(|&local| outside.insert(local));
            members.iter_mut().for_each(|member| member.needs = member.needs.without(&outside));
        }

        let layout = &mut layouts[index];
        (layout.common, layout.groups) = Grouping { policy, unshared: &unshared }.divide(&members);
        if index > 0 && policy.restores_in_scopes {
            for group in &layout.groups {
                for &target in &group.targets {
                    layout.cleared.add_all(&liveness.targets[index][target].without(&group.locals));
                }
            }
            let defined = [&layout.common, &outside, &liveness.scopes[index], &references];
            layout.cleared = defined.iter().fold(std::mem::take(&mut layout.cleared), |rest, set| rest.without(set));
        }
        let listed = layout.groups.iter().map(|group| group.locals.len()).sum::<usize>();
        budget = budget.checked_sub(listed + layout.common.len() + layout.cleared.len())?;
        scope_needs[index] = outside;
    }
    Some(layouts)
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

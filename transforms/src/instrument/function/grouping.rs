//! Divides the targets of one scope into groups that share a segment.
//!
//! Joining a group spares a target its own unwind and rewind code, but makes it save locals that are
//! dead there, which keeps them alive on the normal path. Each target goes where that costs least.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::layout::Group;
use super::local_set::LocalSet;
use crate::instrument::strategy::Policy;

/// The bytes of code for a group's blocks, branches and calls.
const GROUP_BYTES: u64 = 18;
/// The bytes of code to save and restore one local.
const LOCAL_BYTES: u64 = 4;
/// How many of the latest groups a target considers, which keeps the work linear.
const CANDIDATES: usize = 24;

pub struct Member {
    pub needs: LocalSet,
    pub in_loop: bool,
}

pub struct Grouping<'g> {
    pub policy: &'g Policy,
    /// Locals that are saved only where they are needed.
    pub unshared: &'g LocalSet,
}

struct Cluster {
    locals: LocalSet,
    len: usize,
    /// What its targets together would pay for one more dead local, in sixteenths of a byte.
    price: u64,
    targets: Vec<usize>,
}

impl Grouping<'_> {
    /// Returns the locals that every group saves, and the groups with the rest of theirs.
    pub fn divide(&self, members: &[Member]) -> (LocalSet, Vec<Group>) {
        let mut distinct = self.with_equal_needs(members);
        distinct.sort_by_key(|cluster| Reverse(cluster.len));
        let largest = distinct.first().map_or(0, |cluster| cluster.len);
        let needed_by_all = common_locals(&distinct).len();

        let mut clusters: Vec<Cluster> = Vec::new();
        for next in distinct {
            let alone = (GROUP_BYTES + LOCAL_BYTES * (next.len - needed_by_all) as u64) * 16;
            let candidates = clusters.iter_mut().rev().take(CANDIDATES);
            let priced = candidates.filter_map(|cluster| Some((self.joining_cost(cluster, &next, largest)?, cluster)));
            match priced.min_by_key(|&(cost, _)| cost) {
                Some((cost, cluster)) if cost <= alone => {
                    cluster.len += next.len - next.locals.shared_len(&cluster.locals);
                    cluster.locals.add_all(&next.locals);
                    cluster.price += next.price;
                    cluster.targets.extend(next.targets);
                }
                _ => clusters.push(next),
            }
        }
        let common = common_locals(&clusters);
        let groups = clusters
            .into_iter()
            .map(|cluster| Group { locals: cluster.locals.without(&common), targets: cluster.targets });
        let groups = groups.collect();
        (common, groups)
    }

    fn with_equal_needs(&self, members: &[Member]) -> Vec<Cluster> {
        let mut clusters = Vec::new();
        let mut positions = FxHashMap::default();
        for (target, member) in members.iter().enumerate() {
            let position = *positions.entry(&member.needs).or_insert_with(|| {
                clusters.push(Cluster {
                    locals: member.needs.clone(),
                    len: member.needs.len(),
                    price: 0,
                    targets: Vec::new(),
                });
                clusters.len() - 1
            });
            clusters[position].price +=
                if member.in_loop { self.policy.dead_local_in_loop } else { self.policy.dead_local };
            clusters[position].targets.push(target);
        }
        clusters
    }

    fn joining_cost(&self, cluster: &Cluster, next: &Cluster, largest: usize) -> Option<u64> {
        let shared = next.locals.shared_len(&cluster.locals);
        let (added, dead) = (next.len - shared, cluster.len - shared);
        let same_unshared = || {
            self.unshared.is_empty()
                || next.locals.intersection(self.unshared) == cluster.locals.intersection(self.unshared)
        };
        (self.policy.allows(cluster.len + added, largest) && same_unshared())
            .then(|| added as u64 * (LOCAL_BYTES * 16 + cluster.price) + dead as u64 * next.price)
    }
}

fn common_locals(clusters: &[Cluster]) -> LocalSet {
    let Some((last, others)) = clusters.split_last() else { return LocalSet::default() };
    others.iter().fold(last.locals.clone(), |common, cluster| common.intersection(&cluster.locals))
}

//! Divides the targets of one scope into groups that share a segment.
//!
//! Joining a group spares a target its own unwind and rewind code, but makes it save locals that are
//! dead there, and perhaps zero them first. Each target goes where it takes the fewest bytes of code.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::layout::TargetGroup;
use crate::analysis::LocalSet;
use crate::suspend::strategy::Tactics;

/// The bytes of code for a group's blocks, branches and calls.
const GROUP_BYTES: usize = 16;
/// With its own code to move `position`.
const IN_PLACE_GROUP_BYTES: usize = 80;
/// In a vast loop, a group also costs slots on the engine's stack.
const VAST_GROUP_BYTES: usize = 60;
/// To save and restore one local.
const LOCAL_BYTES: usize = 4;
/// To zero any locals at all, and then for each.
const ZEROING_BYTES: usize = 4;
const ZERO_BYTES: usize = 2;
/// How many of the latest groups a target considers, which keeps the work linear.
const CANDIDATES: usize = 24;

pub struct Grouping<'g> {
    pub tactics: &'g Tactics,
    /// Locals that are saved only where they are needed.
    pub unshared: &'g LocalSet,
    /// Locals that are zeroed where they are not needed.
    pub zeroable: &'g LocalSet,
    pub is_in_place: bool,
    pub is_vast: bool,
}

struct Cluster {
    locals: LocalSet,
    len: usize,
    zeroable: LocalSet,
    /// How many different sets its targets need. Targets that need the same share their zeroing.
    variants: usize,
    targets: Vec<usize>,
}

impl Grouping<'_> {
    /// Takes what each target needs. Returns what every group saves, and the groups with the rest.
    pub fn divide(&self, needs: &[LocalSet]) -> (LocalSet, Vec<TargetGroup>) {
        if let [only] = needs {
            return (only.clone(), vec![TargetGroup { locals: LocalSet::default(), targets: vec![0] }]);
        }
        let mut distinct = self.with_equal_needs(needs);
        distinct.sort_by_key(|cluster| Reverse(cluster.len));
        let largest = distinct.first().map_or(0, |cluster| cluster.len);
        let needed_by_all = common_locals(&distinct).len();

        let group_bytes = match (self.is_vast, self.is_in_place) {
            (true, _) => VAST_GROUP_BYTES,
            (false, true) => IN_PLACE_GROUP_BYTES,
            (false, false) => GROUP_BYTES,
        };
        let mut clusters: Vec<Cluster> = Vec::new();
        for next in distinct {
            let alone = match next.len - needed_by_all {
                0 => 0,
                own => group_bytes + LOCAL_BYTES * own,
            };
            let candidates = clusters.iter_mut().rev().take(CANDIDATES);
            let priced = candidates.filter_map(|cluster| Some((self.joining_bytes(cluster, &next, largest)?, cluster)));
            match priced.min_by_key(|&(bytes, _)| bytes) {
                Some((bytes, cluster)) if bytes <= alone => {
                    cluster.locals.add_all(&next.locals);
                    cluster.len = cluster.locals.len();
                    cluster.zeroable.add_all(&next.zeroable);
                    cluster.variants += 1;
                    cluster.targets.extend(next.targets);
                }
                _ => clusters.push(next),
            }
        }
        let common = common_locals(&clusters);
        let group =
            |cluster: Cluster| TargetGroup { locals: cluster.locals.without(&common), targets: cluster.targets };
        let groups = clusters.into_iter().map(group).collect();
        (common, groups)
    }

    fn with_equal_needs(&self, needs: &[LocalSet]) -> Vec<Cluster> {
        let mut clusters = Vec::new();
        let mut positions = FxHashMap::default();
        for (target, needs) in needs.iter().enumerate() {
            let position = *positions.entry(needs).or_insert_with(|| {
                let zeroable = needs.intersection(self.zeroable);
                clusters.push(Cluster {
                    locals: needs.clone(),
                    len: needs.len(),
                    zeroable,
                    variants: 1,
                    targets: Vec::new(),
                });
                clusters.len() - 1
            });
            clusters[position].targets.push(target);
        }
        clusters
    }

    fn joining_bytes(&self, cluster: &Cluster, next: &Cluster, largest: usize) -> Option<usize> {
        let added = next.len - next.locals.shared_len(&cluster.locals);
        let same_unshared = || {
            self.unshared.is_empty()
                || next.locals.intersection(self.unshared) == cluster.locals.intersection(self.unshared)
        };
        if !self.tactics.allows(cluster.len + added, largest) || !same_unshared() {
            return None;
        }
        let both_zeroable = next.zeroable.shared_len(&cluster.zeroable);
        let zeroing = |locals: usize| if locals == 0 { 0 } else { ZEROING_BYTES + ZERO_BYTES * locals };
        let by_the_others = next.zeroable.len() - both_zeroable;
        let others_bytes = zeroing(by_the_others) + ZERO_BYTES * by_the_others * (cluster.variants - 1);
        Some(LOCAL_BYTES * added + others_bytes + zeroing(cluster.zeroable.len() - both_zeroable))
    }
}

fn common_locals(clusters: &[Cluster]) -> LocalSet {
    let Some((last, others)) = clusters.split_last() else { return LocalSet::default() };
    others.iter().fold(last.locals.clone(), |common, cluster| common.intersection(&cluster.locals))
}

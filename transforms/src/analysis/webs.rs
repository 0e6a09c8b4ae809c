//! Tells apart the unrelated values to which a compiler has given one local.
//!
//! Writes that can reach the same read belong to one *web*, with all their reads.

use rustc_hash::FxHashMap;

use super::liveness::Liveness;
use crate::ir::{Code, Local, Op};

/// Live locals at the ends of nodes and at calls, for each instruction. Compiled code needs a tenth of this.
const BUDGET: usize = 100;

pub struct Webs {
    /// For each instruction that names a local.
    pub of_access: Vec<usize>,
    /// Those that hold each local's first value, if that is read.
    pub on_entry: Vec<(Local, usize)>,
    /// Those that are live after each call, by its index.
    pub after_call: FxHashMap<usize, Vec<usize>>,
    /// More than any web's number.
    pub count: usize,
}

impl Webs {
    /// `None` for a function with so many live locals that this would not take linear time.
    pub fn of(code: &Code) -> Option<Self> {
        let Liveness { flow, at_ends, everywhere, .. } = Liveness::of(code);
        let mut budget = (BUDGET * code.instrs.len())
            .checked_sub(at_ends.iter().map(|live| live.len()).sum())
            .filter(|_| everywhere.is_empty())?;
        let mut parents = Vec::new();
        let fresh = |parents: &mut Vec<usize>| (parents.len(), parents.push(parents.len())).0;
        let ends: Vec<FxHashMap<_, _>> =
            at_ends.iter().map(|live| live.iter().map(|local| (local, fresh(&mut parents))).collect()).collect();
        let mut webs = Self {
            of_access: vec![0; code.instrs.len()],
            on_entry: Vec::new(),
            after_call: FxHashMap::default(),
            count: 0,
        };
        for node in flow.nodes() {
            let mut live = ends[node as usize].clone();
            for index in flow.instructions(node).rev() {
                match code.instrs[index].op {
                    Op::Get(local) => webs.of_access[index] = *live.entry(local).or_insert_with(|| fresh(&mut parents)),
                    Op::Set(local) | Op::Tee(local) => {
                        webs.of_access[index] = live.remove(&local).unwrap_or_else(|| fresh(&mut parents))
                    }
                    Op::Call(_) => {
                        budget = budget.checked_sub(live.len())?;
                        webs.after_call.insert(index, live.values().copied().collect());
                    }
                    _ => {}
                }
            }
            for &before in flow.predecessors(node) {
                budget = budget.checked_sub(live.len())?;
                for (local, &web) in &live {
                    let (a, b) = (root(&mut parents, web), root(&mut parents, ends[before as usize][local]));
                    parents[a.max(b)] = a.min(b);
                }
            }
            if node == 0 {
                webs.on_entry = live.into_iter().collect();
            }
        }
        let on_entry = webs.on_entry.iter_mut().map(|(_, web)| web);
        webs.count = parents.len() + 1;
        parents.push(parents.len());
        webs.of_access
            .iter_mut()
            .chain(on_entry)
            .chain(webs.after_call.values_mut().flatten())
            .for_each(|web| *web = root(&mut parents, *web));
        Some(webs)
    }
}

fn root(parents: &mut [usize], mut web: usize) -> usize {
    while parents[web] != web {
        (parents[web], web) = (parents[parents[web]], parents[web]);
    }
    web
}

//! Gives one local to values that are never live together, and drops those that nothing mentions.
//!
//! ```wat
//! (local.set $a (call $f))                (local.set $a (call $f))
//! (local.set $b (local.get $a))      →
//! (call $g (local.get $b))                (call $g (local.get $a))
//! ```
//!
//! Locals that are copied to each other are put together first, which removes the copy. Exact interference takes
//! space in the square of their number, so in a function with very many, each first counts as live over one interval.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::analysis::LocalSet;
use crate::analysis::liveness::Liveness;
use crate::ir::{Code, Local, Op, is_defaultable};

const MOST_EXACT: usize = 2048;

/// If debug info describes the function, the locals that it knows stay as they are, and share with no other.
pub fn coalesce(code: &mut Code, described: Option<usize>) {
    let pinned = described.unwrap_or(0);
    let mut liveness = Liveness::of(code);
    if code.locals.len() > MOST_EXACT || !liveness.everywhere.is_empty() {
        let homes = by_intervals(code, &liveness, pinned);
        move_locals(code, &homes, described);
        liveness = Liveness::of(code);
    }
    if code.locals.len() <= MOST_EXACT && liveness.everywhere.is_empty() {
        let homes = Interference::of(code, &liveness).colour(code, pinned);
        move_locals(code, &homes, described);
    }
}

/// Whether a local may share. Validation wants one without a default to be written in a block around each read.
fn is_free(code: &Code, local: usize, pinned: usize) -> bool {
    local >= pinned && (local < code.params || is_defaultable(code.locals[local]))
}

/// Puts each local where its home is, and closes the gaps.
fn move_locals(code: &mut Code, homes: &[usize], described: Option<usize>) {
    let fixed = described.unwrap_or(0).max(code.params);
    let (old, mut places) = (
        code.locals.clone(),
        Vec::from_iter((0..homes.len()).map(|local| (local < fixed).then_some(Local(local as u32)))),
    );
    code.locals.truncate(fixed);
    let mut kept = 0;
    for index in 0..code.instrs.len() {
        let mut instr = code.instrs[index];
        if let Some(local) = instr.op.local_mut() {
            let home = homes[local.index()];
            let place = *places[home].get_or_insert_with(|| code.add_local(old[home]));
            code.has_moved_locals |= place != *local && described.is_none();
            *local = place;
        }
        match (code.instrs[..kept].last().map(|last| last.op), instr.op) {
            (Some(Op::Get(from) | Op::Tee(from)), Op::Tee(to)) if from == to => {}
            (Some(Op::Get(from)), Op::Set(to)) if from == to => kept -= 1,
            (Some(Op::Tee(from)), Op::Set(to)) if from == to => code.instrs[kept - 1].op = Op::Set(to),
            _ => (code.instrs[kept], kept) = (instr, kept + 1),
        }
    }
    code.instrs.truncate(kept);
}

fn by_intervals(code: &Code, liveness: &Liveness, pinned: usize) -> Vec<usize> {
    let mut spans = vec![(usize::MAX, 0); code.locals.len()];
    let mut extend = |local: Local, at: usize| {
        spans[local.index()] = (spans[local.index()].0.min(at), spans[local.index()].1.max(at))
    };
    for (index, instr) in code.instrs.iter().enumerate() {
        instr.op.local().into_iter().for_each(|local| extend(local, index));
    }
    // It is enough to find the first and the last node at whose end a local is live.
    let (mut from_first, mut from_last) = (LocalSet::default(), LocalSet::default());
    for (forwards, backwards) in liveness.flow.nodes().zip(liveness.flow.nodes().rev()) {
        let [first, last] = [forwards, backwards].map(|node| &liveness.at_ends[node as usize]);
        first.without(&from_first).iter().for_each(|local| extend(local, liveness.flow.instructions(forwards).start));
        last.without(&from_last).iter().for_each(|local| extend(local, liveness.flow.instructions(backwards).end));
        from_first.add_all(first);
        from_last.add_all(last);
    }
    (0..code.params as u32)
        .map(Local)
        .chain(liveness.on_entry.iter())
        .chain(liveness.everywhere.iter())
        .for_each(|local| extend(local, 0));
    liveness.everywhere.iter().for_each(|local| extend(local, code.instrs.len()));

    let mut homes: Vec<_> = (0..code.locals.len()).collect();
    let mut order: Vec<_> =
        homes.iter().copied().filter(|&local| is_free(code, local, pinned) && spans[local].0 != usize::MAX).collect();
    order.sort_by_key(|&local| spans[local].0);
    let mut by_type = FxHashMap::<_, BinaryHeap<_>>::default();
    for local in order {
        let taken = by_type.entry(code.locals[local]).or_default();
        if let Some(&Reverse((_, home))) = taken.peek().filter(|Reverse((until, _))| *until < spans[local].0) {
            homes[local] = home;
            taken.pop();
        }
        taken.push(Reverse((spans[local].1, homes[local])));
    }
    homes
}

/// For each local, a row of bits: those that are live where it is written, or written where it is live.
struct Interference {
    words: usize,
    rows: Vec<u64>,
    /// How often each pair is copied.
    copies: FxHashMap<(usize, usize), u32>,
    mentions: Vec<u32>,
}

impl Interference {
    fn of(code: &Code, liveness: &Liveness) -> Self {
        let (count, words) = (code.locals.len(), code.locals.len().div_ceil(64));
        let mut this =
            Self { words, rows: vec![0; count * words], copies: FxHashMap::default(), mentions: vec![0; count] };
        for node in liveness.flow.nodes() {
            let mut live = liveness.at_ends[node as usize].clone();
            for index in liveness.flow.instructions(node).rev() {
                let Some(local) = code.instrs[index].op.local() else { continue };
                this.mentions[local.index()] += 1;
                if matches!(code.instrs[index].op, Op::Get(_)) {
                    live.insert(local);
                    continue;
                }
                live.remove(local);
                // A copy and its source hold the same value, so they may be live together.
                let source = code.instrs[..index].last().and_then(|before| {
                    if let Op::Get(source) | Op::Tee(source) = before.op { Some(source) } else { None }
                });
                let hidden = source.filter(|&source| live.remove(source));
                this.add(local, &live);
                hidden.into_iter().for_each(|source| live.insert(source));
                if let Some(source) = source.filter(|&source| source != local) {
                    *this.copies.entry((local.min(source).index(), local.max(source).index())).or_default() += 1;
                }
            }
        }
        let mut on_entry = liveness.on_entry.clone();
        (0..code.params as u32).for_each(|param| on_entry.insert(Local(param)));
        (0..code.params as u32).for_each(|param| this.add(Local(param), &on_entry));
        for local in 0..count {
            for word in 0..words {
                let mut bits = this.rows[local * words + word];
                while bits != 0 {
                    this.rows[(word * 64 + bits.trailing_zeros() as usize) * words + local / 64] |= 1 << (local % 64);
                    bits &= bits - 1;
                }
            }
        }
        this
    }

    fn add(&mut self, local: Local, live: &LocalSet) {
        live.words().iter().for_each(|&(word, bits)| self.rows[local.index() * self.words + word as usize] |= bits);
    }

    /// Whether anything that lives in `home` interferes with anything in the group of `other`.
    fn clash(&self, members: &[u64], home: usize, other: usize) -> bool {
        let row = |local: usize| local * self.words..(local + 1) * self.words;
        self.rows[row(home)].iter().zip(&members[row(other)]).any(|(interferes, member)| interferes & member != 0)
    }

    fn colour(mut self, code: &Code, pinned: usize) -> Vec<usize> {
        let (count, words) = (code.locals.len(), self.words);
        let (mut homes, mut members) = (Vec::from_iter(0..count), vec![0u64; count * words]);
        (0..count).for_each(|local| members[local * words + local / 64] = 1 << (local % 64));
        let find = |homes: &[usize], local| {
            std::iter::successors(Some(local), |&local: &usize| Some(homes[local]).filter(|&home| home != local))
                .last()
                .unwrap_or(local)
        };
        // The lower index becomes the home, so a parameter always does.
        let mut try_to_join = |this: &mut Self, homes: &mut [usize], home: usize, other: usize| {
            let may_share = home != other
                && is_free(code, home, pinned)
                && is_free(code, other, pinned)
                && code.locals[home] == code.locals[other];
            if !may_share || other < code.params || this.clash(&members, home, other) {
                return false;
            }
            homes[other] = home;
            for word in 0..words {
                this.rows[home * words + word] |= this.rows[other * words + word];
                members[home * words + word] |= members[other * words + word];
            }
            true
        };

        let mut copies: Vec<_> = std::mem::take(&mut self.copies).into_iter().collect();
        copies.sort_unstable_by_key(|&(pair, times)| (Reverse(times), pair));
        for ((a, b), _) in copies {
            let (a, b) = (find(&homes, a), find(&homes, b));
            try_to_join(&mut self, &mut homes, a.min(b), a.max(b));
        }
        let mut open = Vec::new();
        for local in 0..count {
            let is_group = homes[local] == local && (local < code.params || self.mentions[local] > 0);
            if is_group && !open.iter().any(|&home| try_to_join(&mut self, &mut homes, home, local)) {
                open.push(local);
            }
        }
        (0..count).map(|local| find(&homes, local)).collect()
    }
}

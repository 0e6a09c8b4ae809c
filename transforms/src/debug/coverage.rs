//! Finds the output that a range of the input became, such as a scope or the life of a variable.
//!
//! Read the output from start to end, and plot the input offset that each byte stands for. The plot
//! mostly rises, and falls where code was copied or moved. The bytes that stand for `start..end` lie
//! between the places where it crosses those two levels, so a query costs as much as its answer,
//! however many pieces lie inside the range.
//!
//! Inlined code is plotted at the call that it replaced, since it runs in the scopes of that call.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::offsets::{MappedBody, OffsetMap};

pub type Ranges = SmallVec<[Range<u32>; 2]>;

pub struct Coverage {
    steps: Vec<Step>,
    /// Sorted by `low`, and read as a balanced tree in which the middle of a slice is its root.
    legs: Vec<Leg>,
    /// Sorted by `call`.
    pub inlined: Vec<InlinedCall>,
}

/// The output that took the place of the call at input offset `call`.
pub struct InlinedCall {
    pub call: u32,
    pub callee: usize,
    pub output: Ranges,
}

/// From `output` on, the plot rises from `first` to `last`, and stays there until the next step.
struct Step {
    output: u32,
    first: u32,
    last: u32,
}

/// A stretch in one direction, which crosses the levels above `low`, up to and with `high`.
struct Leg {
    low: u32,
    high: u32,
    /// The greatest `high` in the subtree.
    reach: u32,
    /// Empty for a fall, which happens at the step where the range is.
    steps: Range<usize>,
}

type InlinedOutput = BTreeMap<(u32, usize), Ranges>;

impl Coverage {
    pub fn new(map: &OffsetMap) -> Self {
        let mut steps = vec![Step::flat(0, 0)];
        let mut inlined = InlinedOutput::new();
        for body in &map.bodies {
            plot(body, map, &mut steps, &mut inlined);
        }
        steps.push(Step::flat(map.output_code.end, u32::MAX));
        let mut legs = legs(&steps);
        legs.sort_unstable_by_key(|leg| leg.low);
        set_reach(&mut legs);
        let call = |((call, callee), output)| InlinedCall { call, callee, output: merged(output) };
        Self { steps, legs, inlined: inlined.into_iter().map(call).collect() }
    }

    /// The output for all of `inputs`, sorted and with no two ranges touching.
    pub fn ranges(&self, inputs: &[Range<u32>]) -> Ranges {
        let mut ranges = Ranges::new();
        for input in inputs {
            let mut crossings = SmallVec::<[u32; 8]>::new();
            self.cross(&self.legs, input.start, &mut |output| crossings.push(output));
            self.cross(&self.legs, input.end, &mut |output| crossings.push(output));
            crossings.sort_unstable();
            ranges.extend(crossings.chunks_exact(2).map(|pair| pair[0]..pair[1]));
        }
        merged(ranges)
    }

    /// The first output for the instruction at `input`, or for what follows if it left no code.
    pub fn position(&self, input: u32) -> u32 {
        let mut first = u32::MAX;
        self.cross(&self.legs, input, &mut |output| first = first.min(output));
        first
    }

    /// The indices in `inlined` of the calls that lay in `input`.
    pub fn inlined_in(&self, input: &Range<u32>) -> Range<usize> {
        let before = |offset| self.inlined.partition_point(|inlined| inlined.call < offset);
        before(input.start)..before(input.end)
    }

    fn cross(&self, legs: &[Leg], level: u32, found: &mut impl FnMut(u32)) {
        let middle = legs.len() / 2;
        let Some(leg) = legs.get(middle).filter(|leg| level <= leg.reach) else { return };
        self.cross(&legs[..middle], level, found);
        if leg.low < level {
            if level <= leg.high {
                let below = self.steps[leg.steps.clone()].partition_point(|step| step.last < level);
                let step = &self.steps[leg.steps.start + below];
                found(step.output + if leg.steps.is_empty() { 0 } else { level.saturating_sub(step.first) });
            }
            self.cross(&legs[middle + 1..], level, found);
        }
    }
}

impl Step {
    fn flat(output: u32, input: u32) -> Self {
        Self { output, first: input, last: input }
    }
}

fn plot(body: &MappedBody, map: &OffsetMap, steps: &mut Vec<Step>, inlined: &mut InlinedOutput) {
    let Some(home) = body.home() else { return };
    for (index, piece) in body.pieces.iter().enumerate() {
        if let Some(call) = piece.call {
            steps.push(Step::flat(piece.output, call));
            let until = body.pieces.get(index + 1).map_or(body.output.end, |next| next.output);
            inlined.entry((call, piece.source)).or_default().push(piece.output..until);
        } else {
            steps.push(Step { output: piece.output, first: piece.input, last: piece.input + piece.len - 1 });
        }
    }
    steps.push(Step::flat(body.output.end, map.sources[home].end));
}

fn legs(steps: &[Step]) -> Vec<Leg> {
    let mut legs = Vec::new();
    let mut start = 0;
    for rise in steps.chunk_by(|step, next| step.last <= next.first) {
        let end = start + rise.len();
        let high = steps[end - 1].last;
        legs.push(Leg { low: rise[0].first, high, reach: 0, steps: start..end });
        legs.extend(steps.get(end).map(|next| Leg { low: next.first, high, reach: 0, steps: end..end }));
        start = end;
    }
    legs
}

fn set_reach(legs: &mut [Leg]) -> u32 {
    let (left, rest) = legs.split_at_mut(legs.len() / 2);
    let Some((root, right)) = rest.split_first_mut() else { return 0 };
    root.reach = root.high.max(set_reach(left)).max(set_reach(right));
    root.reach
}

/// Sorts ranges, and joins those that touch.
pub fn merged(mut ranges: Ranges) -> Ranges {
    ranges.retain(|range| range.start < range.end);
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::debug::offsets::Piece;

    /// Checks every range of a small function against a byte-by-byte reading of its pieces.
    #[test]
    fn ranges_are_exactly_the_bytes_that_stand_for_them() {
        const INPUT: Range<u32> = 10..26;
        let mut seed = 1u32;
        let mut below = |bound: u32| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (seed >> 16) % bound
        };
        for _ in 0..200 {
            let mut pieces = Vec::new();
            let mut stands_for = Vec::new();
            for _ in 0..=below(8) {
                let input = INPUT.start + below(INPUT.len() as u32);
                let len = 1 + below(INPUT.end - input);
                pieces.push(Piece { output: 100 + stands_for.len() as u32, input, len, source: 0, call: None });
                stands_for.extend((0..len + below(3)).map(|byte| input + byte.min(len - 1)));
            }
            let output = 100..100 + stands_for.len() as u32;
            let bodies = vec![MappedBody { output: output.clone(), pieces }];
            let map = OffsetMap { input_code: 8..26, output_code: 98..output.end, sources: [INPUT].into(), bodies };
            let coverage = Coverage::new(&map);
            for range in INPUT.flat_map(|start| (start..=INPUT.end).map(move |end| start..end)) {
                let expected = output.clone().filter(|byte| range.contains(&stands_for[*byte as usize - 100]));
                assert!(coverage.ranges(std::slice::from_ref(&range)).into_iter().flatten().eq(expected), "{range:?}");
            }
        }
    }
}

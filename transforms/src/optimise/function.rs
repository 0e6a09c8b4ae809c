//! The order of the passes within one function, all of which run while it is in the cache.

use super::locals::{coalesce, dead, order, sink, stack, values};
use super::{OptimiseSettings, control, peephole, tails};
use crate::ir::{Code, is_defaultable};
use crate::{OptLevel, Pass};

const MOST_ROUNDS: usize = 4;

/// Validation wants a local without a default to be written in a block around each read, which the passes do not track.
fn is_beyond_us(code: &Code) -> bool {
    !code.locals[code.params..].iter().all(|&ty| is_defaultable(ty))
}

/// Everything but what is left for [`finish`]. It repeats while the function shrinks by enough to promise more.
pub fn polish(code: &mut Code, settings: &OptimiseSettings) -> bool {
    if is_beyond_us(code) {
        return false;
    }
    let (described, runs) = (settings.pinned_locals(code), |pass| settings.passes.contains(pass));
    let pinned = described.unwrap_or(0);
    for _ in 0..MOST_ROUNDS {
        let before = code.instrs.len();
        if runs(Pass::PropagateLocals) || runs(Pass::LocalCse) {
            values::propagate(code, pinned, runs(Pass::LocalCse));
        }
        // Code that is shared would show one place's line for all.
        if runs(Pass::CodeFolding) && !settings.described.contains(&code.function) {
            // In an instrumented interpreter, a tail that the whole loop shares costs half as much time again.
            tails::fold(code, settings.shrinks() && settings.selection.is_none());
        }
        if runs(Pass::RemoveUnusedBrs) {
            control::simplify(code, settings.shrinks());
        }
        if runs(Pass::SimplifyLocals) {
            sink::sink(code, pinned);
            dead::remove(code, pinned);
        }
        let percent = if settings.shrinks() { 8 } else { 20 };
        let is_last = code.instrs.len() * 100 >= before * (100 - percent);
        // If `finish` comes next, it starts with the same.
        if !is_last || !settings.finishes_early() {
            tidy(code, settings, false);
        }
        if is_last {
            break;
        }
    }
    if runs(Pass::CoalesceLocals) {
        coalesce::coalesce(code, described);
    }
    true
}

/// The last passes. None of them makes a value live for longer, so they are safe for the speed of instrumented code.
pub fn finish(code: &mut Code, settings: &OptimiseSettings) -> bool {
    if is_beyond_us(code) {
        return false;
    }
    let (described, runs) = (settings.pinned_locals(code), |pass| settings.passes.contains(pass));
    let pinned = described.unwrap_or(0);
    // Instrumentation leaves blocks and branches that can go.
    tidy(code, settings, settings.shrinks() || settings.selection.is_some());
    if runs(Pass::StackIr) && stack::keep_on_stack(code, pinned) && dead::remove(code, pinned) && settings.shrinks() {
        tidy(code, settings, false);
    }
    if runs(Pass::ReorderLocals) {
        order::reorder(code, described);
    }
    true
}

fn tidy(code: &mut Code, settings: &OptimiseSettings, with_control: bool) {
    if with_control && settings.passes.contains(Pass::RemoveUnusedBrs) {
        control::simplify(code, settings.shrinks());
    }
    if settings.passes.contains(Pass::OptimizeInstructions) {
        peephole::simplify(code, settings.assumptions);
    }
}

impl OptimiseSettings<'_> {
    pub(super) fn shrinks(&self) -> bool {
        matches!(self.level, OptLevel::Os | OptLevel::Oz)
    }
}

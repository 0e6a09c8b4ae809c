//! Reads a backtrace to name the function that an unwind could not pass.
//!
//! With checks on, a call that is not a site traps if it comes back unwinding, so the top frame made
//! that call. A full buffer traps in the same state, and the instructions before the trap tell which it was.

use wasmparser::{Operator, Parser, Payload};
use wasmtime::{Trap, WasmBacktrace};

use super::{Ending, Finding};
use crate::{Explanation, FunctionInfo, Obstacle, Output, Verdict};

pub struct Backtrace<'a> {
    explanation: &'a Explanation,
    output: &'a Output,
    /// Innermost first, without the functions that fermata added.
    frames: Vec<&'a FunctionInfo>,
    /// Where the top frame was in the output.
    offset: Option<usize>,
}

/// The call before a failed check.
#[derive(Clone, Copy)]
enum Checked {
    Direct(u32),
    Indirect,
}

impl<'a> Backtrace<'a> {
    pub fn new(explanation: &'a Explanation, output: &'a Output, trap: &wasmtime::Error) -> Self {
        let frames = trap.downcast_ref().map_or(&[][..], WasmBacktrace::frames);
        let offset = frames.first().and_then(|top| top.module_offset());
        let backtrace = Self { explanation, output, frames: Vec::new(), offset };
        Self { frames: frames.iter().filter_map(|frame| backtrace.function(frame.func_index())).collect(), ..backtrace }
    }

    /// For a trap during an unwind or a rewind.
    pub fn after_trap(&self, trap: &wasmtime::Error) -> Finding {
        let is_unreachable = trap.downcast_ref() == Some(&Trap::UnreachableCodeReached);
        let checked = self.offset.filter(|_| is_unreachable).and_then(|offset| checked_call(&self.output.wasm, offset));
        let (Some(checked), Some(&top)) = (checked, self.frames.first()) else {
            let place = self.frames.first().map_or(String::new(), |top| format!(" in `{}`", top.name()));
            return Finding::fault(
                format!("the program ended with {}{place} while it was unwinding or rewinding", Ending::of(trap)),
                "the buffer is probably full; give the runtime a larger one",
            );
        };
        // A callee that made a tail call has no frame, and no check of its own.
        let callee = if let Checked::Direct(index) = checked { self.function(index) } else { None };
        let departed = callee.filter(|callee| !callee.can_suspend);
        self.blame(departed.unwrap_or(top), matches!(checked, Checked::Indirect))
    }

    /// For a blocking call under an export that cannot suspend.
    pub fn before_unwind(&self) -> Finding {
        let start = || self.explanation.find("_start").first().copied();
        match self.frames.iter().copied().find(|function| !function.is_instrumented).or_else(start) {
            Some(function) => self.blame(function, false),
            None => Finding::fault("`_start` is not instrumented", "see `fermata explain MODULE _start`"),
        }
    }

    fn function(&self, output_index: u32) -> Option<&'a FunctionInfo> {
        let index = (*self.output.input_indices.get(output_index as usize)?)?;
        self.explanation.functions().get(index as usize)
    }

    fn blame(&self, function: &FunctionInfo, called_indirectly: bool) -> Finding {
        let name = function.name();
        let message = match function.is_instrumented {
            true => format!("`{name}` was on the stack at a suspension, in a call that is not instrumented"),
            false => format!("`{name}` was on the stack at a suspension, but is not instrumented"),
        };
        let cut = match self.cut(function) {
            Some((at, obstacle)) if at == function || !called_indirectly => Some((at, obstacle)),
            _ => called_indirectly.then_some((function, Obstacle::IndirectIgnored)),
        };
        let mut notes = Vec::from_iter(cut.map(|(at, obstacle)| format!("`{}` {obstacle}", at.name())));
        let culprit = cut.map_or(function, |(at, _)| at);
        let others = self.other_holes(culprit);
        notes.extend(others.iter().map(|(other, obstacle)| format!("`{}`, further up, {obstacle}", other.name())));
        let help = match cut.map(|(_, obstacle)| obstacle) {
            Some(Obstacle::Removed) => format!("stop removing `{}`", culprit.symbol),
            Some(Obstacle::NotInOnlyList) => format!("put `{}` on the only-list", culprit.symbol),
            Some(Obstacle::IndirectIgnored) => format!("drop --ignore-indirect, or --add `{}`", culprit.symbol),
            Some(Obstacle::StopsUnwinds) => "a function that stops an unwind must not let it go on".to_owned(),
            Some(Obstacle::NotPropagated) | None => format!("--add `{}`", function.symbol),
        };
        Finding::Fault { message, notes, help }
    }

    fn cut(&self, function: &FunctionInfo) -> Option<(&'a FunctionInfo, Obstacle)> {
        match self.explanation.verdict(function) {
            Verdict::Cut { at, obstacle, .. } => Some((at, obstacle)),
            _ => None,
        }
    }

    /// The other frames that the unwind would fail at, leaving out those that are uninstrumented only on another's account.
    fn other_holes(&self, culprit: &FunctionInfo) -> Vec<(&'a FunctionInfo, Obstacle)> {
        let own_cuts = self.frames.iter().filter_map(|&frame| self.cut(frame).filter(|&(at, _)| at == frame));
        let mut holes = Vec::new();
        for hole in own_cuts.take_while(|&(_, obstacle)| obstacle != Obstacle::StopsUnwinds) {
            if hole.0 != culprit && !holes.contains(&hole) {
                holes.push(hole);
            }
        }
        holes
    }
}

/// The call whose check trapped at `offset`, if a check is there.
fn checked_call(wasm: &[u8], offset: usize) -> Option<Checked> {
    let body = Parser::new(0).parse_all(wasm).find_map(|payload| match payload {
        Ok(Payload::CodeSectionEntry(body)) if body.range().contains(&offset) => Some(body),
        _ => None,
    })?;
    let operators = body.get_operators_reader().ok()?.into_iter_with_offsets().map_while(Result::ok);
    let before: Vec<_> = operators.take_while(|&(_, at)| at <= offset).map(|(operator, _)| operator).collect();
    use Operator::*;
    // Cranelift folds the check into one conditional trap, and gives it the offset of the `if`.
    let before = before.strip_suffix(&[Unreachable]).unwrap_or(&before);
    let ([.., call, GlobalGet { .. }, If { .. }] | [.., call, GlobalGet { .. }, LocalGet { .. }, I32Ne, If { .. }]) =
        before
    else {
        return None;
    };
    match *call {
        Call { function_index } => Some(Checked::Direct(function_index)),
        CallIndirect { .. } | CallRef { .. } => Some(Checked::Indirect),
        _ => None,
    }
}

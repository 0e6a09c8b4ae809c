//! Replaces calls in one function with copies of their targets, and then the calls in those copies.

use rustc_hash::FxHashMap;

use super::Chosen;
use super::policy::Calls;
use super::rules::Rules;
use crate::analysis::Hint;
use crate::ir::{Call, Callee, Code, Form, FuncId, Op, Origin};

/// Well below the engines' 50,000, since instrumentation adds locals too.
const MAX_LOCALS: u64 = 10_000;

/// Returns whether anything was inlined.
pub fn expand(code: &mut Code, chosen: &FxHashMap<FuncId, Chosen>, rules: &Rules, max_bytes: u64) -> bool {
    let mut pending = code.take();
    pending.reverse();
    let (mut bytes, mut open_loops, mut has_changed) = (code.decoded_bytes() as u64, 0, false);
    // Where on `pending` the outermost copy ends. All that is inlined into it was counted with it.
    let mut copy_ends_at = usize::MAX;
    while let Some(instr) = pending.pop() {
        match instr.op {
            Op::Open(label) if code.construct(label).form == Form::Loop => open_loops += 1,
            Op::End(label) if code.construct(label).form == Form::Loop => open_loops -= 1,
            Op::Call(Call { callee: Callee::Direct(callee), tail: false })
                if let Some(Chosen { template, calls }) =
                    chosen.get(&callee).filter(|_| rules.keeps_lines(code.function, callee)) =>
            {
                let is_wanted = match Hint::of_call(code, instr) {
                    Hint::Always => true,
                    Hint::Unhinted => *calls == Calls::All,
                    Hint::Never => false,
                };
                let is_counted = pending.len() >= copy_ends_at;
                let added = if is_counted { 0 } else { template.cost.inlined_bytes };
                let has_room = code.locals.len() as u64 + template.cost.locals <= MAX_LOCALS
                    && code.decoded_bytes() < Origin::LIMIT / 2;
                if is_wanted && has_room && bytes + added <= max_bytes {
                    let start = code.instrs.len();
                    template.append(code, callee, instr.origin, open_loops > 0);
                    (bytes, has_changed, copy_ends_at) = (bytes + added, true, copy_ends_at.min(pending.len()));
                    pending.extend(code.instrs.drain(start..).rev());
                    continue;
                }
            }
            _ => {}
        }
        if pending.len() <= copy_ends_at {
            copy_ends_at = usize::MAX;
        }
        code.instrs.push(instr);
    }
    code.compact();
    has_changed
}

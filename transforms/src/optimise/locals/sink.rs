//! Moves the computing of a local to its first read, where nothing in between minds.
//!
//! ```wat
//! (local.set $a (i32.load P))
//! (call $f (i32.const 1) (local.get $a))    →    (call $f (i32.const 1) (local.tee $a (i32.load P)))
//! ```
//!
//! If that was the only read, the `tee` is then dead.

use crate::analysis::Effects;
use crate::ir::{Code, Form, Local, Op};

/// These two keep the time linear.
const LONGEST_MOVED: usize = 100;
const MOST_WAITING: usize = 24;

/// The instructions from `start` compute a local, and the one at `set` writes it.
struct Waiting {
    local: Local,
    start: usize,
    set: usize,
    effects: Effects,
}

/// Returns whether it moved anything. The first `pinned` locals are written where they were.
pub fn sink(code: &mut Code, pinned: usize) -> bool {
    let has_handlers = Effects::has_handlers(code);
    let (mut waiting, mut has_changed) = (Vec::<Waiting>::new(), false);
    for instr in code.take() {
        if !waiting.is_empty() {
            match instr.op {
                Op::Get(local) if let Some(position) = waiting.iter().position(|waiting| waiting.local == local) => {
                    let Waiting { start, set, .. } = waiting.remove(position);
                    code.instrs[set].op = Op::Tee(local);
                    for index in start..=set {
                        let moved = code.instrs[index];
                        code.instrs[index].op = Op::Nop;
                        code.instrs.extend(Some(moved).filter(|moved| !moved.op.is_nop()));
                    }
                    has_changed = true;
                    continue;
                }
                Op::Open(label) if code.construct(label).form == Form::Block => {}
                Op::Open(_) => waiting.clear(),
                op => match Effects::of(op, has_handlers) {
                    effects if effects.is_none() => {}
                    effects => waiting.retain(|waiting| !waiting.effects.conflict(&effects)),
                },
            }
        }
        let set = code.instrs.len();
        code.instrs.push(instr);
        if let Op::Set(local) = instr.op
            && local.index() >= pinned
            && let Some(start) = code.expression_before(set, LONGEST_MOVED)
        {
            waiting.retain(|earlier| earlier.set < start);
            waiting.drain(..waiting.len().saturating_sub(MOST_WAITING));
            waiting.push(Waiting { local, start, set, effects: Effects::of_all(&code.instrs[start..], has_handlers) });
        }
    }
    if has_changed {
        code.instrs.retain(|instr| !instr.op.is_nop());
    }
    has_changed
}

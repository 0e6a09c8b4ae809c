//! Removes the writes of locals that nothing reads.

use crate::analysis::liveness::Liveness;
use crate::ir::{Code, Op};

/// Returns whether it found any. The first `pinned` locals keep theirs.
pub fn remove(code: &mut Code, pinned: usize) -> bool {
    let Liveness { flow, at_ends, everywhere, .. } = Liveness::of(code);
    let mut has_changed = false;
    for (node, mut live) in flow.nodes().zip(at_ends) {
        for instr in code.instrs[flow.instructions(node)].iter_mut().rev() {
            match instr.op {
                Op::Get(local) => live.insert(local),
                Op::Set(local) | Op::Tee(local)
                    if !live.remove(local) && local.index() >= pinned && !everywhere.contains(local) =>
                {
                    instr.op = if matches!(instr.op, Op::Set(_)) { Op::Drop } else { Op::Nop };
                    has_changed = true;
                }
                _ => {}
            }
        }
    }
    if has_changed {
        code.instrs.retain(|instr| !instr.op.is_nop());
    }
    has_changed
}

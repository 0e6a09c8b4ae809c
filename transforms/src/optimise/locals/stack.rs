//! Leaves a value on the operand stack from where it is written to where it is read, across whole statements.
//!
//! ```wat
//! call $f  local.set $a           call $f  local.tee $a
//! call $g                   →     call $g
//! local.get $a  call $h           call $h
//! ```
//!
//! Nothing moves, so effects do not matter. It comes last, since the other passes see more in whole expressions.

use crate::ir::{Code, Op};

/// How many later writes a read looks beneath.
const DEEPEST: usize = 16;

/// Returns whether it changed anything. The first `pinned` locals stay as they are.
pub fn keep_on_stack(code: &mut Code, pinned: usize) -> bool {
    // The operands as `None`, and among them the indices of the writes whose values could have stayed there.
    let (mut stack, mut bases) = (Vec::<Option<usize>>::new(), vec![0]);
    let (mut last_write, mut has_changed) = (vec![usize::MAX; code.locals.len()], false);
    for index in 0..code.instrs.len() {
        let (op, base) = (code.instrs[index].op, bases.last().copied().unwrap_or(0));
        if let Op::Get(local) = op {
            let mut writes = stack[base..].iter().rev().take(DEEPEST).map_while(|&entry| entry);
            if let Some(depth) = writes.position(|write| write == last_write[local.index()]) {
                code.instrs[last_write[local.index()]].op = Op::Tee(local);
                code.instrs[index].op = Op::Nop;
                stack.truncate(stack.len() - 1 - depth);
                has_changed = true;
            }
        }
        let (mut pops, pushes) = code.arity(op);
        while pops > 0 && stack.len() > base {
            pops -= usize::from(stack.pop() == Some(None));
        }
        match op {
            Op::Open(_) => bases.push(stack.len()),
            Op::End(_) => stack.truncate(bases.pop().unwrap_or(0)),
            Op::Else(_) | Op::Catch(..) => stack.truncate(base),
            Op::Tee(local) => last_write[local.index()] = index,
            Op::Set(local) => {
                last_write[local.index()] = index;
                stack.extend((local.index() >= pinned).then_some(Some(index)));
            }
            _ => {}
        }
        stack.resize(stack.len() + pushes, None);
    }
    if has_changed {
        code.instrs.retain(|instr| !instr.op.is_nop());
    }
    has_changed
}

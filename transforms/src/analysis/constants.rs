//! Finds the operands that are `i32` constants, or locals that were just set to one, as in unoptimised code.

use rustc_hash::FxHashMap;

use crate::ir::{Code, Op, Stack};

/// Visits each instruction with its index and what is known of its operands.
pub fn walk(code: &Code, mut visit: impl FnMut(usize, Op, &[Option<u32>])) {
    let (mut stack, mut locals) = (Stack::<Option<u32>>::default(), FxHashMap::default());
    for (index, op) in code.instrs.iter().map(|instr| instr.op).enumerate() {
        let operands = stack.operands(code, op);
        visit(index, op, operands);
        match op {
            Op::Set(local) | Op::Tee(local) => _ = locals.insert(local, operands[0]),
            Op::Open(_) | Op::Else(_) | Op::Catch(..) | Op::End(_) => locals = FxHashMap::default(),
            _ => {}
        }
        let constant = match op {
            Op::I32(value) => Some(value as u32),
            Op::Get(local) | Op::Tee(local) => locals.get(&local).copied().flatten(),
            _ => None,
        };
        stack.step(code, op, constant);
    }
}

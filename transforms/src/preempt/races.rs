//! Polls between a load and a store of what was loaded, where a real thread could lose an update.
//!
//! ```wat
//! (i32.store (local.get $counter)
//!   (i32.add (i32.load (local.get $counter)) (i32.const 1))
//!   ;; here
//! )
//! ```

use super::Fuel;
use crate::ir::{Code, Op, Opcode, Stack};

#[derive(Clone, Copy, Default)]
struct Provenance {
    was_loaded: bool,
    /// Whether it is the stack pointer, give or take a constant. Other threads seldom use a frame.
    is_frame: bool,
}

/// Returns whether it changed anything.
pub fn add(code: &mut Code, fuel: Fuel, stack_pointer: Option<u32>) -> bool {
    let input = code.take();
    let (mut stack, mut locals) = (Stack::<Provenance>::default(), vec![Provenance::default(); code.locals.len()]);
    for &instr in &input {
        let operands = stack.operands(code, instr.op);
        let was_loaded = operands.iter().any(|operand| operand.was_loaded);
        let result = match (instr.op, operands) {
            (Op::GlobalGet(global), _) => Provenance { was_loaded, is_frame: Some(global) == stack_pointer },
            (Op::Get(local), _) => locals[local.index()],
            (Op::Set(local) | Op::Tee(local), &[value]) => {
                locals[local.index()] = value;
                value
            }
            (Op::Numeric(Opcode::I32Add | Opcode::I32Sub), &[left, _]) => {
                Provenance { was_loaded, is_frame: left.is_frame && !was_loaded }
            }
            (Op::Load(..), _) => Provenance { was_loaded: true, is_frame: false },
            (Op::Store(..), &[address, value]) if value.was_loaded && !address.is_frame => {
                fuel.poll(code, 1, instr.origin);
                Provenance::default()
            }
            _ => Provenance { was_loaded, is_frame: false },
        };
        stack.step(code, instr.op, result);
        code.instrs.push(instr);
    }
    code.instrs.len() > input.len()
}

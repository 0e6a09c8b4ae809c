//! Gives each integer that enters a long loop a new definition just before it.
//!
//! ```wat
//! (local.set $context (i32.rotr (local.get $context) (i32.const 0)))
//! loop
//! ```
//!
//! A restored local is a merge of two values: that of the normal path and that of the rewind. Cranelift sees that a loop
//! leaves a value alone only if it comes from an instruction. It takes a merge for a variable of the loop, and copies it
//! between stack slots on each edge. The rotation is such an instruction, and engines fold it afterwards.

use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use super::live::Live;
use super::outline::{Entrance, Outline};
use crate::analysis::LocalSet;
use crate::ir::{Code, Label, Op, Opcode};

/// A function renews at most one local for every so many of its instructions.
const INSTRUCTIONS_FOR_EACH: usize = 20;

/// The locals to renew before each loop.
pub fn plan(code: &Code, outline: &Outline, live: &Live) -> FxHashMap<Label, LocalSet> {
    let (mut renewed, mut budget) = (FxHashMap::default(), code.instrs.len() / INSTRUCTIONS_FOR_EACH);
    for (scope, entering) in outline.scopes.iter().zip(&live.scopes).filter(|(scope, _)| scope.is_long_loop()) {
        let Entrance::Loop(label) = scope.entrance else { continue };
        // A new definition of one that is live around an outer loop would make it a variable of that.
        let locals = scope.outer_loop.map_or_else(|| entering.clone(), |outer| entering.without(&live.scopes[outer]));
        let Some(left) = budget.checked_sub(locals.len()) else { break };
        budget = left;
        renewed.insert(label, locals);
    }
    renewed
}

pub fn renew(code: &mut Code, locals: &LocalSet) {
    for local in locals.iter() {
        let (zero, rotation) = match code.locals[local.index()] {
            ValType::I32 => (Op::I32(0), Opcode::I32Rotr),
            ValType::I64 => (Op::I64(0), Opcode::I64Rotr),
            _ => continue,
        };
        code.push(Op::Get(local)).push(zero).numeric(rotation).push(Op::Set(local));
    }
}

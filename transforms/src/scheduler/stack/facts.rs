//! What can be known, before running, of how a value depends on the stack pointer.

use crate::ir::Opcode;

/// A leaf function may use this much below the stack pointer without claiming it. The reserve covers that.
const LARGEST_LEAF_FRAME: i32 = 128;

/// It may depend on the stack pointer.
pub const DERIVED: u8 = 1;
/// It may be the top of the stack, from which space is taken.
pub const TOP: u8 = 2;
/// It may lie in a leaf's small fixed frame.
pub const IN_LEAF_FRAME: u8 = 4;
/// It may depend on a lowering that was not checked.
pub const SUSPECT: u8 = 8;
/// It may be the negation of a size.
const NEGATED: u8 = 16;

#[derive(Clone, Copy, Default)]
pub struct Fact {
    /// Some of the five bits above.
    pub bits: u8,
    pub constant: Option<i32>,
    /// Whether it is exactly what the stack pointer held.
    pub is_read: bool,
    /// The instruction that lowered the top to this, if one did so in the present run of straight-line code.
    pub lowering: Option<usize>,
}

impl Fact {
    pub fn with(bits: u8) -> Self {
        Self { bits, ..Self::default() }
    }

    pub fn may_be(self, bits: u8) -> bool {
        self.bits & bits != 0
    }

    fn is(self, test: impl Fn(i32) -> bool) -> bool {
        self.constant.is_some_and(test)
    }

    /// Whether an instruction may take space from the top of the stack.
    pub fn lowers(opcode: Opcode, left: Self, right: Self) -> bool {
        match opcode {
            Opcode::I32Sub => left.may_be(TOP) && !right.is(|size| size <= 0),
            Opcode::I32Add => {
                left.may_be(TOP) && (right.may_be(NEGATED) || right.is(|size| size < 0 && size % 16 == 0))
            }
            _ => false,
        }
    }

    /// The result of arithmetic, which is instruction `index`. `is_checked` says that its result becomes the stack pointer.
    pub fn of(opcode: Opcode, left: Self, right: Self, index: usize, is_checked: bool) -> Self {
        use Opcode::*;
        let inherited = (left.bits | right.bits) & (DERIVED | IN_LEAF_FRAME | SUSPECT);
        if Self::lowers(opcode, left, right) {
            let is_leaf_frame = left.is_read && right.is(|size| size.unsigned_abs() <= LARGEST_LEAF_FRAME as u32);
            let unchecked = if is_leaf_frame { IN_LEAF_FRAME } else { inherited | SUSPECT };
            return Self {
                lowering: Some(index),
                ..Self::with(DERIVED | TOP | if is_checked { 0 } else { unchecked })
            };
        }
        match opcode {
            I32Add if Self::lowers(opcode, right, left) => Self::with(inherited | TOP | SUSPECT),
            I32Sub if left.is(|_| true) => Self::with(inherited | NEGATED),
            I32Add | I32Sub | I32Or => Self::with(inherited | (left.bits | right.bits) & NEGATED),
            I32And if left.is(|_| true) && right.constant.is_none() => Self::of(opcode, right, left, index, false),
            I32And if right.is(|mask| (-LARGEST_LEAF_FRAME..0).contains(&mask)) => {
                Self { constant: None, is_read: false, ..left }
            }
            I32And if right.is(|mask| mask < 0) => Self::with(left.bits | if left.may_be(TOP) { SUSPECT } else { 0 }),
            I32Xor if right.is(|bits| bits == -1) => Self::with(inherited | NEGATED),
            I32Mul if right.is(|factor| factor < 0) => Self::with(inherited | NEGATED),
            I32Mul | I32Shl if right.is(|_| true) => Self::with(inherited | left.bits & NEGATED),
            _ => Self::default(),
        }
    }
}

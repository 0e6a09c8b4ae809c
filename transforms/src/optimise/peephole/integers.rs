//! Arithmetic on constants, for both widths of integer at once.

use crate::ir::Op;
use crate::ir::Opcode::{self, *};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Narrow,
    Wide,
}

impl Width {
    pub fn bits(self) -> u32 {
        if self == Self::Wide { 64 } else { 32 }
    }

    /// The value with its sign extended from this width.
    pub fn wrap(self, value: i64) -> i64 {
        if self == Self::Wide { value } else { (value as i32).into() }
    }

    pub fn unsigned(self, value: i64) -> u64 {
        if self == Self::Wide { value as u64 } else { (value as u32).into() }
    }

    pub fn constant(self, value: i64) -> Op {
        if self == Self::Wide { Op::I64(value) } else { Op::I32(value as i32) }
    }

    /// The instruction of this width that corresponds to one for i32.
    pub fn op(self, narrow: Opcode) -> Op {
        Op::Numeric(if self == Self::Wide {
            Opcode::from_byte(narrow.byte() + distance(narrow <= I32GeU))
        } else {
            narrow
        })
    }
}

/// The instructions for i64 follow those for i32, in the same order.
fn distance(compares: bool) -> u8 {
    if compares { I64Eqz.byte() - I32Eqz.byte() } else { I64Clz.byte() - I32Clz.byte() }
}

/// An integer instruction as its counterpart for i32, and its own width.
#[inline]
pub fn generic(op: Op) -> Option<(Opcode, Width)> {
    let Op::Numeric(opcode) = op else { return None };
    match opcode {
        _ if opcode <= I32GeU || (I32Clz..=I32Rotr).contains(&opcode) => Some((opcode, Width::Narrow)),
        _ if opcode <= I64GeU || (I64Clz..=I64Rotr).contains(&opcode) => {
            Some((Opcode::from_byte(opcode.byte() - distance(opcode <= I64GeU)), Width::Wide))
        }
        _ => None,
    }
}

#[inline]
pub fn value(op: Op) -> Option<i64> {
    match op {
        Op::I32(value) => Some(value.into()),
        Op::I64(value) => Some(value),
        _ => None,
    }
}

pub fn signed_len(value: i64) -> u32 {
    (64 - (value ^ (value >> 63)).leading_zeros()) / 7 + 1
}

pub fn unsigned_len(value: u32) -> u32 {
    (value | 1).ilog2() / 7 + 1
}

/// `None` where it traps.
pub fn binary(opcode: Opcode, width: Width, a: i64, b: i64) -> Option<Op> {
    let (ua, ub) = (width.unsigned(a), width.unsigned(b));
    let shift = ub as u32 % width.bits();
    let rotated = |left: u32| (ua << left | ua.checked_shr(width.bits() - left).unwrap_or(0)) as i64;
    let truth = |holds: bool| Some(Op::I32(holds.into()));
    Some(width.constant(match opcode {
        I32Eq => return truth(a == b),
        I32Ne => return truth(a != b),
        I32LtS => return truth(a < b),
        I32LtU => return truth(ua < ub),
        I32GtS => return truth(a > b),
        I32GtU => return truth(ua > ub),
        I32LeS => return truth(a <= b),
        I32LeU => return truth(ua <= ub),
        I32GeS => return truth(a >= b),
        I32GeU => return truth(ua >= ub),
        I32Add => a.wrapping_add(b),
        I32Sub => a.wrapping_sub(b),
        I32Mul => a.wrapping_mul(b),
        I32DivS => a.checked_div(b).filter(|&quotient| width.wrap(quotient) == quotient)?,
        I32DivU => ua.checked_div(ub)? as i64,
        I32RemS => a.checked_rem(b)?,
        I32RemU => ua.checked_rem(ub)? as i64,
        I32And => a & b,
        I32Or => a | b,
        I32Xor => a ^ b,
        I32Shl => a << shift,
        I32ShrS => a >> shift,
        I32ShrU => (ua >> shift) as i64,
        I32Rotl => rotated(shift),
        I32Rotr => rotated((width.bits() - shift) % width.bits()),
        _ => return None,
    }))
}

pub fn unary(opcode: Opcode, a: i64) -> Option<Op> {
    Some(match opcode {
        I32Eqz | I64Eqz => Op::I32((a == 0).into()),
        I32WrapI64 => Op::I32(a as i32),
        I64ExtendI32S => Op::I64(a),
        I64ExtendI32U => Op::I64((a as u32).into()),
        I32Extend8S => Op::I32((a as i8).into()),
        I32Extend16S => Op::I32((a as i16).into()),
        I32Clz => Op::I32((a as u32).leading_zeros() as i32),
        I32Ctz => Op::I32((a as u32).trailing_zeros() as i32),
        _ => return None,
    })
}

/// The comparison that holds exactly when this one does not. A NaN fails both orderings, so floats have few.
pub fn opposite(op: Op) -> Option<Op> {
    let other = |pairs: &[(Opcode, Opcode)], opcode| {
        pairs.iter().find_map(|&(a, b)| (opcode == a).then_some(b).or((opcode == b).then_some(a)))
    };
    match (generic(op), op) {
        (Some((opcode, width)), _) => {
            other(&[(I32Eq, I32Ne), (I32LtS, I32GeS), (I32LtU, I32GeU), (I32GtS, I32LeS), (I32GtU, I32LeU)], opcode)
                .map(|opcode| width.op(opcode))
        }
        (_, Op::Numeric(opcode)) => other(&[(F32Eq, F32Ne), (F64Eq, F64Ne)], opcode).map(Op::Numeric),
        _ => None,
    }
}

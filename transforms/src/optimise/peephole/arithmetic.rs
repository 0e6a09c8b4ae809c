//! The rules for numeric instructions.

use super::Peephole;
use super::integers::{Width, binary, generic, opposite, signed_len, unary, value};
use crate::ir::Op;
use crate::ir::Opcode::{self, *};

impl Peephole<'_, '_, '_> {
    pub(super) fn numeric(&mut self, opcode: Opcode) -> Option<()> {
        let (last, constant) = (self.back(0), value(self.back(0)));
        if opcode.arity().0 == 1 {
            return match constant.and_then(|constant| unary(opcode, constant)) {
                Some(result) => self.replace(1, &[result]),
                None => self.unary(opcode, last),
            };
        }
        let (generic, width) = generic(Op::Numeric(opcode))?;
        match (value(self.back(1)), constant) {
            (Some(left), Some(right)) => self.replace(2, &[binary(generic, width, left, right)?]),
            (_, Some(right)) => self.with_constant(generic, width, right),
            (Some(left), _)
                if matches!(last, Op::Get(_))
                    && matches!(generic, I32Add | I32Mul | I32And | I32Or | I32Xor | I32Eq | I32Ne) =>
            {
                self.replace(2, &[last, width.constant(left), Op::Numeric(opcode)])
            }
            _ if generic == I32Add && last == width.op(I32Sub) => {
                let negated = self.operand_before(self.code.instrs.len() - 1)?.checked_sub(1)?;
                (value(self.code.instrs[negated].op) == Some(0)).then(|| _ = self.code.instrs.remove(negated))
            }
            _ => None,
        }
    }

    fn unary(&mut self, opcode: Opcode, last: Op) -> Option<()> {
        match (last, opcode) {
            (_, I32Eqz) if let Some(opposite) = opposite(last) => self.replace(1, &[opposite]),
            (Op::Numeric(I32Eqz), I32Eqz) if self.bits_of_top(1) == 1 => self.replace(1, &[]),
            (Op::Numeric(I32Sub | I32Xor), I32Eqz) => self.replace(1, &[Op::Numeric(I32Eq)]),
            (Op::Numeric(I64Sub | I64Xor), I64Eqz) => self.replace(1, &[Op::Numeric(I64Eq)]),
            (Op::Numeric(I64ExtendI32U | I64ExtendI32S), I64Eqz) => self.replace(1, &[Op::Numeric(I32Eqz)]),
            (Op::Numeric(I64ExtendI32U | I64ExtendI32S), I32WrapI64) => self.replace(1, &[]),
            (Op::Load(load, address), _) => {
                let load = match (load, opcode) {
                    (I32Load, I64ExtendI32U) => I64Load32U,
                    (I32Load, I64ExtendI32S) => I64Load32S,
                    (I32Load8U, I64ExtendI32U | I64ExtendI32S) => I64Load8U,
                    (I32Load16U, I64ExtendI32U | I64ExtendI32S) => I64Load16U,
                    (I32Load8S, I64ExtendI32S) => I64Load8S,
                    (I32Load16S, I64ExtendI32S) => I64Load16S,
                    (I32Load8U | I32Load8S, I32Extend8S) => I32Load8S,
                    (I32Load16U | I32Load16S, I32Extend16S) => I32Load16S,
                    (I32Load, F32ReinterpretI32) => F32Load,
                    (I64Load, F64ReinterpretI64) => F64Load,
                    (F32Load, I32ReinterpretF32) => I32Load,
                    (F64Load, I64ReinterpretF64) => I64Load,
                    _ => return None,
                };
                self.replace(1, &[Op::Load(load, address)])
            }
            _ => None,
        }
    }

    /// The second operand is a constant, and the first is not. `opcode` is the one for i32.
    fn with_constant(&mut self, opcode: Opcode, width: Width, constant: i64) -> Option<()> {
        let unsigned = width.unsigned(constant);
        // The same for the instruction that gives the first operand.
        let inner =
            generic(self.back(1)).filter(|&(inner, own)| own == width && inner.arity().0 == 2).zip(value(self.back(2)));
        let inner = inner.map(|((inner, _), constant)| (inner, constant));
        let added = |opcode, constant: i64| if opcode == I32Sub { constant.wrapping_neg() } else { constant };
        let is_mask = unsigned & unsigned.wrapping_add(1) == 0;
        let change_to = |this: &mut Self, count, constant, opcode| {
            this.replace(count, &[width.constant(constant), width.op(opcode)])
        };
        match (opcode, constant, inner) {
            // A rotation to the right stays: instrumentation adds it on purpose, before a long loop.
            (I32Add | I32Sub | I32Or | I32Xor | I32Shl | I32ShrS | I32ShrU | I32Rotl, 0, _)
            | (I32Mul | I32DivU | I32DivS, 1, _) => self.replace(1, &[]),
            (I32And, ..) if is_mask && unsigned.count_ones() >= self.bits_of_top(1).min(width.bits()) => {
                self.replace(1, &[])
            }
            (I32And | I32Mul, 0, _) => self.replace(1, &[Op::Drop, width.constant(0)]),
            (I32Eq | I32LeU, 0, _) | (I32LtU, 1, _) => self.replace(1, &[width.op(I32Eqz)]),
            (I32GtU, 0, _) | (I32GeU, 1, _) => change_to(self, 1, 0, I32Ne),
            (I32Ne, 0, _) | (I32Eq, 1, _) if width == Width::Narrow && self.bits_of_top(1) == 1 => self.replace(1, &[]),
            (I32Xor | I32Ne, 1, _) if width == Width::Narrow && self.bits_of_top(1) == 1 => {
                self.replace(1, &[Op::Numeric(I32Eqz)])
            }
            (I32Mul, ..) if unsigned.is_power_of_two() => change_to(self, 1, unsigned.ilog2().into(), I32Shl),
            (I32DivU, ..) if unsigned.is_power_of_two() => change_to(self, 1, unsigned.ilog2().into(), I32ShrU),
            (I32RemU, ..) if unsigned.is_power_of_two() => change_to(self, 1, (unsigned - 1) as i64, I32And),
            (I32Add | I32Sub, _, Some((inner @ (I32Add | I32Sub), first))) => {
                change_to(self, 3, added(inner, first).wrapping_add(added(opcode, constant)), I32Add)
            }
            (I32Eq | I32Ne, _, Some((inner @ (I32Add | I32Sub), first))) => {
                change_to(self, 3, constant.wrapping_sub(added(inner, first)), opcode)
            }
            (I32And | I32Or | I32Xor | I32Mul, _, Some((inner, first))) if inner == opcode => {
                change_to(self, 3, value(binary(opcode, width, first, constant)?)?, opcode)
            }
            (I32Shl | I32ShrU, 1..32, Some((inner, first @ 1..32)))
                if inner == opcode && first + constant < width.bits().into() =>
            {
                change_to(self, 3, first + constant, opcode)
            }
            (I32And, 0xff | 0xffff, _) => match (self.back(1), constant) {
                (Op::Load(I32Load8S, address), 0xff) => self.replace(2, &[Op::Load(I32Load8U, address)]),
                (Op::Load(I32Load16S, address), 0xffff) => self.replace(2, &[Op::Load(I32Load16U, address)]),
                _ => None,
            },
            // One spelling for each amount compresses best: the shorter, or else the positive.
            (I32Add | I32Sub, ..) => {
                let (negated, other) =
                    (width.wrap(constant.wrapping_neg()), if opcode == I32Add { I32Sub } else { I32Add });
                ((signed_len(negated), negated < 0) < (signed_len(constant), constant < 0))
                    .then(|| change_to(self, 1, negated, other))?
            }
            _ => {
                let (step, other) = match opcode {
                    I32LtS => (-1, I32LeS),
                    I32LtU => (-1, I32LeU),
                    I32GeS => (-1, I32GtS),
                    I32GeU => (-1, I32GtU),
                    I32GtS => (1, I32GeS),
                    I32GtU => (1, I32GeU),
                    I32LeS => (1, I32LtS),
                    I32LeU => (1, I32LtU),
                    _ => return None,
                };
                // A step that wraps around, as a signed or an unsigned number, is never shorter.
                let next = width.wrap(constant.wrapping_add(step));
                (signed_len(next) < signed_len(constant)).then(|| change_to(self, 1, next, other))?
            }
        }
    }
}

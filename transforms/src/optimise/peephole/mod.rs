//! Replaces short runs of instructions with shorter ones, and folds constants.
//!
//! ```wat
//! i32.lt_s  i32.eqz                     →   i32.ge_s
//! i32.const 8  i32.add  i32.const 4  i32.add   →   i32.const 12  i32.add
//! local.set $a  local.get $a            →   local.tee $a
//! ```
//!
//! Each instruction is looked at with those that have been written before it, and what replaces it is looked at in
//! turn. No float is computed, since the payload of a NaN is the engine's to choose.

mod arithmetic;
pub mod integers;
mod memory;

use super::Assumptions;
use crate::analysis::Effects;
use crate::ir::Opcode::*;
use crate::ir::{Code, Form, Instr, Op};
use integers::{generic, value};

/// How far back a rule looks for the start of an operand.
const LONGEST_OPERAND: usize = 40;

struct Peephole<'p, 'm, 'a> {
    code: &'p mut Code<'m, 'a>,
    assumptions: Assumptions,
    /// The instruction at hand, and those that are to be looked at next, last first.
    present: Instr,
    pending: Vec<Instr>,
    /// Whether a branch has become unconditional.
    has_dead_code: bool,
}

pub fn simplify(code: &mut Code, assumptions: Assumptions) {
    let input = code.take();
    let mut this = Peephole { code, assumptions, present: input[0], pending: Vec::new(), has_dead_code: false };
    for instr in &input {
        this.visit(instr);
        while let Some(next) = this.pending.pop() {
            this.visit(&next);
        }
    }
    if this.has_dead_code {
        code.compact();
    }
}

impl Peephole<'_, '_, '_> {
    #[inline(always)]
    fn visit(&mut self, instr: &Instr) {
        self.present = *instr;
        if self.rewrite(instr.op).is_none() {
            self.code.instrs.extend_from_slice(std::slice::from_ref(instr));
        }
    }

    /// The instruction that was written this many before the last.
    #[inline]
    fn back(&self, distance: usize) -> Op {
        self.code.instrs.iter().rev().nth(distance).map_or(Op::Nop, |instr| instr.op)
    }

    /// Puts `ops` in place of the present instruction and the `count` before it.
    fn replace(&mut self, count: usize, ops: &[Op]) -> Option<()> {
        let first = self.code.instrs.len() - count;
        for &op in ops.iter().rev() {
            self.has_dead_code |= !op.continues();
            // A load or a branch keeps its place in the source, and its hints.
            let mut old = [&self.present].into_iter().chain(&self.code.instrs[first..]);
            let same = old.find(|old| std::mem::discriminant(&old.op) == std::mem::discriminant(&op));
            self.pending.push(Instr { op, origin: same.map_or(self.present.origin.serving(), |old| old.origin) });
        }
        self.code.instrs.truncate(first);
        Some(())
    }

    /// Where the operand starts that ends before instruction `end`.
    fn operand_before(&self, end: usize) -> Option<usize> {
        self.code.expression_before(end, LONGEST_OPERAND)
    }

    #[inline(always)]
    fn rewrite(&mut self, op: Op) -> Option<()> {
        match op {
            Op::Get(read) => {
                let last = self.code.instrs.last_mut().filter(|last| matches!(last.op, Op::Set(set) if set == read))?;
                last.op = Op::Tee(read);
                Some(())
            }
            Op::Set(set) if matches!(self.back(0), Op::Get(read) if set == read) => self.replace(1, &[]),
            Op::Tee(set) if matches!(self.back(0), Op::Get(read) | Op::Tee(read) if set == read) => {
                self.replace(0, &[])
            }
            Op::Numeric(opcode) => self.numeric(opcode),
            Op::Load(opcode, address) => self.load(opcode, address),
            Op::Store(opcode, address) => self.store(opcode, address),
            Op::Drop => self.drop(self.back(0)),
            Op::BrIf(label) => match self.back(0) {
                Op::I32(0) if self.code.label_arity(label) == 0 => self.replace(1, &[]),
                Op::I32(1..) => self.replace(1, &[Op::Br(label)]),
                _ => self.condition(),
            },
            Op::BrTable(table) if let Op::I32(index) = self.back(0) => {
                let targets = self.code.table(table);
                self.replace(1, &[Op::Br(targets[(index as u32 as usize).min(targets.len() - 1)])])
            }
            Op::Open(label) if self.code.construct(label).form == Form::If => self.condition(),
            Op::Select => self.condition().or_else(|| self.select()),
            _ => None,
        }
    }

    fn drop(&mut self, last: Op) -> Option<()> {
        match (last, self.code.arity(last)) {
            (Op::Tee(local), _) => self.replace(1, &[Op::Set(local)]),
            (_, (pops @ ..=3, 1)) if Effects::of(last, false).is_unobservable(self.assumptions.traps_never_happen) => {
                self.replace(1, &[Op::Drop; 3][..pops])
            }
            _ => None,
        }
    }

    /// The present instruction only asks whether its last operand is zero.
    fn condition(&mut self) -> Option<()> {
        match (self.back(1), self.back(0)) {
            (Op::Numeric(I32Eqz), Op::Numeric(I32Eqz)) | (Op::I32(0), Op::Numeric(I32Ne)) => {
                self.replace(2, &[self.present.op])
            }
            _ => None,
        }
    }

    fn select(&mut self) -> Option<()> {
        let end = self.code.instrs.len();
        if let Op::I32(1..) = self.back(0) {
            return self.replace(1, &[Op::Drop]);
        }
        let condition = self.operand_before(end)?;
        let second = self.operand_before(condition)?;
        let first = self.operand_before(second)?;
        let instrs = &mut self.code.instrs;
        let constants = (condition == first + 2).then(|| (instrs[first].op, instrs[second].op));
        if let Some((Op::I32(then @ (0 | 1)), Op::I32(otherwise))) = constants
            && otherwise == 1 - then
        {
            instrs.drain(first..condition);
            return self.replace(0, &[Op::Numeric(I32Eqz); 2][..1 + then as usize]);
        }
        let [a, b] = [first..second, second..condition].map(|range| Effects::of_all(&instrs[range], true));
        if matches!(instrs[end - 1].op, Op::Numeric(I32Eqz) | Op::I32(0)) && !a.conflict(&b) {
            instrs[first..condition].rotate_left(second - first);
            let last = if self.back(0) == Op::I32(0) { Op::Drop } else { Op::Select };
            return self.replace(1, &[last]);
        }
        None
    }

    /// How many low bits of the value on top may be set, as far as its last instructions show.
    fn bits_of_top(&self, skipped: usize) -> u32 {
        let skipped = skipped + usize::from(matches!(self.back(skipped), Op::Tee(_)));
        let (last, constant) = (self.back(skipped), value(self.back(skipped + 1)));
        match (last, generic(last), constant) {
            (Op::Load(I32Load8U | I64Load8U, _), ..) => 8,
            (Op::Load(I32Load16U | I64Load16U, _), ..) => 16,
            (Op::Load(I64Load32U, _) | Op::Numeric(I64ExtendI32U), ..) => 32,
            (Op::Numeric(opcode), ..) if opcode <= F64Ge => 1,
            (_, Some((I32And, width)), Some(mask)) => 64 - width.unsigned(mask).leading_zeros(),
            (_, Some((I32ShrU, width)), Some(shift)) => width.bits() - shift as u32 % width.bits(),
            _ => 64,
        }
    }
}

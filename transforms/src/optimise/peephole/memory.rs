//! The rules for loads and stores.

use super::Peephole;
use super::integers::{signed_len, unsigned_len, value};
use crate::ir::Opcode::{self, *};
use crate::ir::{Address, Op};

/// The bytes that `--low-memory-unused` speaks of.
const LOW_MEMORY: u32 = 1024;

impl Peephole<'_, '_, '_> {
    pub(super) fn load(&mut self, opcode: Opcode, address: Address) -> Option<()> {
        let address = self.fold_address(self.code.instrs.len(), address)?;
        self.replace(0, &[Op::Load(opcode, address)])
    }

    pub(super) fn store(&mut self, opcode: Opcode, address: Address) -> Option<()> {
        let kept_bits = match opcode {
            I32Store8 | I64Store8 => 8,
            I32Store16 | I64Store16 => 16,
            I64Store32 => 32,
            _ => 0,
        };
        let unused_bits = 64 - kept_bits;
        let store = |opcode| Op::Store(opcode, address);
        match (self.back(0), opcode) {
            (Op::Numeric(I32And | I64And), _)
                if kept_bits > 0 && value(self.back(1)).is_some_and(|mask| mask.trailing_ones() >= kept_bits) =>
            {
                self.replace(2, &[store(opcode)])
            }
            (Op::Numeric(I32Extend8S | I32Extend16S), I32Store8) | (Op::Numeric(I32Extend16S), I32Store16) => {
                self.replace(1, &[store(opcode)])
            }
            (Op::Numeric(I32WrapI64), I32Store) => self.replace(1, &[store(I64Store32)]),
            (Op::Numeric(I32WrapI64), I32Store16) => self.replace(1, &[store(I64Store16)]),
            (Op::Numeric(I32WrapI64), I32Store8) => self.replace(1, &[store(I64Store8)]),
            (Op::Numeric(I32ReinterpretF32), I32Store) => self.replace(1, &[store(F32Store)]),
            (Op::Numeric(I64ReinterpretF64), I64Store) => self.replace(1, &[store(F64Store)]),
            (Op::Numeric(F32ReinterpretI32), F32Store) => self.replace(1, &[store(I32Store)]),
            (Op::Numeric(F64ReinterpretI64), F64Store) => self.replace(1, &[store(I64Store)]),
            (Op::F32(0), _) => self.replace(1, &[Op::I32(0), store(I32Store)]),
            (Op::F64(0), _) => self.replace(1, &[Op::I64(0), store(I64Store)]),
            (Op::I32(stored), I32Store8 | I32Store16)
                if let short = i64::from(stored) << unused_bits >> unused_bits
                    && signed_len(short) < signed_len(stored.into()) =>
            {
                self.replace(1, &[Op::I32(short as i32), store(opcode)])
            }
            _ if address.offset == 0 && !self.assumptions.low_memory_unused => None,
            _ => {
                let address = self.fold_address(self.operand_before(self.code.instrs.len())?, address)?;
                self.replace(0, &[Op::Store(opcode, address)])
            }
        }
    }

    /// Changes the address that ends before instruction `end`, and returns the offset that goes with it.
    fn fold_address(&mut self, end: usize, address: Address) -> Option<Address> {
        match &mut self.code.instrs[..end] {
            [.., last] if let Op::I32(base @ 0..) = last.op => {
                let sum = i32::try_from(address.offset)
                    .ok()
                    .and_then(|offset| base.checked_add(offset))
                    .filter(|_| address.offset > 0)?;
                (signed_len(sum.into()) < signed_len(base.into()) + unsigned_len(address.offset))
                    .then(|| last.op = Op::I32(sum))?;
                Some(Address { offset: 0, ..address })
            }
            // The sum may wrap around and the offset may not, but a sum that does is an address in low memory.
            [.., constant, add] if let (Op::I32(added @ 1..), Op::Numeric(I32Add)) = (constant.op, add.op) => {
                let offset = address.offset.checked_add(added as u32).filter(|&offset| {
                    offset < LOW_MEMORY && self.assumptions.low_memory_unused && address.memory == 0
                })?;
                self.code.instrs.drain(end - 2..end);
                Some(Address { offset, ..address })
            }
            _ => None,
        }
    }
}

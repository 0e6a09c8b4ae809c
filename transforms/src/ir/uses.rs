//! A summary of one body: all that the whole-module steps need to know without decoding it again.

use wasmparser::Operator;

use super::{FuncId, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Callee {
    Direct(FuncId),
    Indirect { table: u32, ty: TypeId },
    Reference { ty: TypeId },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call {
    pub callee: Callee,
    pub tail: bool,
}

impl Call {
    #[inline]
    pub fn of(operator: &Operator) -> Option<Self> {
        let indirect = |table, ty| Callee::Indirect { table, ty: TypeId(ty) };
        let (callee, tail) = match *operator {
            Operator::Call { function_index } => (Callee::Direct(FuncId(function_index)), false),
            Operator::ReturnCall { function_index } => (Callee::Direct(FuncId(function_index)), true),
            Operator::CallIndirect { type_index, table_index } => (indirect(table_index, type_index), false),
            Operator::ReturnCallIndirect { type_index, table_index } => (indirect(table_index, type_index), true),
            Operator::CallRef { type_index } => (Callee::Reference { ty: TypeId(type_index) }, false),
            Operator::ReturnCallRef { type_index } => (Callee::Reference { ty: TypeId(type_index) }, true),
            _ => return None,
        };
        Some(Self { callee, tail })
    }

    pub fn emit(self, code: &mut wasm_encoder::InstructionSink) {
        match (self.callee, self.tail) {
            (Callee::Direct(function), false) => code.call(function.0),
            (Callee::Direct(function), true) => code.return_call(function.0),
            (Callee::Indirect { table, ty }, false) => code.call_indirect(table, ty.0),
            (Callee::Indirect { table, ty }, true) => code.return_call_indirect(table, ty.0),
            (Callee::Reference { ty }, false) => code.call_ref(ty.0),
            (Callee::Reference { ty }, true) => code.return_call_ref(ty.0),
        };
    }
}

#[derive(Clone, Debug, Default)]
pub struct Uses {
    /// Each distinct call, in sorted order, with the number of times that it occurs.
    pub calls: Vec<(Call, u32)>,
    /// The operands of `ref.func`.
    pub references: Vec<FuncId>,
    /// Tables in which it may replace an entry.
    pub overwritten_tables: Vec<u32>,
    pub grown_tables: Vec<u32>,
    /// Whether it has an instruction of the reference types proposal that makes a reference.
    pub makes_references: bool,
}

impl Uses {
    pub fn of<'a>(operators: impl Iterator<Item = Operator<'a>>) -> Self {
        let mut uses = Self::default();
        operators.for_each(|operator| uses.record(&operator));
        uses.finish()
    }

    /// Whether `record` has any interest in an instruction that starts with this byte.
    #[inline]
    pub fn concerns(opcode: u8) -> bool {
        matches!(opcode, 0x10..=0x15 | 0x25 | 0x26 | 0xd0 | 0xd2 | 0xfc)
    }

    #[inline]
    pub fn record(&mut self, operator: &Operator) {
        match *operator {
            Operator::RefFunc { function_index } => self.references.push(FuncId(function_index)),
            Operator::RefNull { .. } | Operator::TableGet { .. } => self.makes_references = true,
            Operator::TableGrow { table } => self.grown_tables.push(table),
            Operator::TableSet { table }
            | Operator::TableFill { table }
            | Operator::TableInit { table, .. }
            | Operator::TableCopy { dst_table: table, .. } => self.overwritten_tables.push(table),
            _ => self.calls.extend(Call::of(operator).map(|call| (call, 1))),
        }
    }

    pub fn finish(mut self) -> Self {
        self.makes_references |= !self.references.is_empty();
        self.calls.sort_unstable_by_key(|&(call, _)| call);
        self.calls.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += u32::from(same);
            same
        });
        self.calls.shrink_to_fit();
        self
    }

    pub fn direct_callees(&self) -> impl Iterator<Item = FuncId> {
        self.calls.iter().filter_map(|(call, _)| match call.callee {
            Callee::Direct(function) => Some(function),
            _ => None,
        })
    }
}

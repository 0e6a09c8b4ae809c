//! A summary of one body: all that the whole-module steps need to know without decoding it again.

use wasm_encoder::{BlockType, ValType};
use wasmparser::Operator;

use super::{Form, FuncId, TypeId, VALIDATED, byte, names_type};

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
    /// Each global that it reads, and with `true` each that it writes, in sorted order.
    pub globals: Vec<(u32, bool)>,
    /// The types of its blocks that have parameters or several results.
    pub block_types: Vec<TypeId>,
    /// Tables in which it may replace an entry.
    pub overwritten_tables: Vec<u32>,
    pub grown_tables: Vec<u32>,
    /// Whether it has an instruction of the reference types proposal that makes a reference.
    pub makes_references: bool,
    /// Whether it may name a type other than as that of a block or of a `call_indirect`.
    pub names_types: bool,
    /// Whether it names a data segment.
    pub names_data: bool,
    pub has_legacy_try: bool,
    pub has_try_table: bool,
}

impl Uses {
    /// Whether `record` has any interest in the instruction at the start of `bytes`.
    #[inline]
    pub fn concerns(bytes: &[u8]) -> bool {
        match bytes[0] {
            byte::BLOCK..=byte::IF => bytes[1] != byte::EMPTY_BLOCK_TYPE,
            first => matches!(first, 0x06 | 0x10..=0x15 | 0x1c | 0x1f | 0x23..=0x26 | 0xd0 | 0xd2 | 0xfb | 0xfc),
        }
    }

    #[inline]
    pub fn record(&mut self, operator: &Operator) {
        use Operator as O;
        let block_type = |ty: wasmparser::BlockType| ty.try_into().expect(VALIDATED);
        match *operator {
            O::GlobalGet { global_index } => self.globals.push((global_index, false)),
            O::GlobalSet { global_index } => self.globals.push((global_index, true)),
            O::Block { blockty } | O::Loop { blockty } | O::If { blockty } => {
                self.record_block(Form::Block, block_type(blockty))
            }
            O::Try { blockty } => self.record_block(Form::Try(None), block_type(blockty)),
            O::TryTable { ref try_table } => {
                self.record_block(Form::TryTable(Default::default()), block_type(try_table.ty))
            }
            O::RefFunc { function_index } => self.references.push(FuncId(function_index)),
            O::RefNull { hty } => {
                self.makes_references = true;
                self.names_types |= !matches!(hty, wasmparser::HeapType::Abstract { .. });
            }
            O::TypedSelect { ty } => self.record_type(ty.try_into().expect(VALIDATED)),
            O::RefTestNonNull { .. }
            | O::RefTestNullable { .. }
            | O::RefCastNonNull { .. }
            | O::RefCastNullable { .. } => self.names_types = true,
            O::BrOnCast { .. } | O::BrOnCastFail { .. } => self.names_types = true,
            O::MemoryInit { .. } | O::DataDrop { .. } | O::ArrayNewData { .. } | O::ArrayInitData { .. } => {
                self.names_data = true
            }
            O::TableGet { .. } => self.makes_references = true,
            O::TableGrow { table } => self.grown_tables.push(table),
            O::TableSet { table }
            | O::TableFill { table }
            | O::TableInit { table, .. }
            | O::TableCopy { dst_table: table, .. } => {
                self.overwritten_tables.push(table);
            }
            _ => self.calls.extend(Call::of(operator).map(|call| (call, 1))),
        }
    }

    pub(super) fn record_block(&mut self, form: Form, ty: BlockType) {
        self.has_legacy_try |= matches!(form, Form::Try(_));
        self.has_try_table |= matches!(form, Form::TryTable(_));
        match ty {
            BlockType::Empty => {}
            BlockType::Result(ty) => self.record_type(ty),
            BlockType::FunctionType(index) => self.block_types.push(TypeId(index)),
        }
    }

    pub(super) fn record_type(&mut self, ty: ValType) {
        self.names_types |= names_type(ty);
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
        self.names_types |= self.calls.iter().any(|(call, _)| matches!(call.callee, Callee::Reference { .. }));
        // Runs are common, and cheaper to remove than to sort.
        self.globals.dedup();
        self.globals.sort_unstable();
        self.globals.dedup();
        self.globals.shrink_to_fit();
        self
    }

    pub fn has_tail_call(&self) -> bool {
        self.calls.iter().any(|(call, _)| call.tail)
    }

    pub fn touches_global(&self, global: u32) -> bool {
        [false, true].iter().any(|&writes| self.globals.binary_search(&(global, writes)).is_ok())
    }

    pub fn direct_callees(&self) -> impl Iterator<Item = FuncId> {
        self.calls.iter().filter_map(|(call, _)| match call.callee {
            Callee::Direct(function) => Some(function),
            _ => None,
        })
    }
}

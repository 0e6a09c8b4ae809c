//! Constant expressions: initialisers, offsets and the items of element segments.

use smallvec::SmallVec;
use wasm_encoder::{Encode, Instruction, InstructionSink, ValType};
use wasmparser::{BinaryReader, Operator};

use super::types::push_default;
use super::{FuncId, VALIDATED};

/// The bytes of a constant expression, with its `end`.
#[derive(Clone, Debug)]
pub struct Constant(SmallVec<[u8; 16]>);

impl Constant {
    pub fn default_of(ty: ValType) -> Self {
        let mut bytes = Vec::new();
        let mut code = InstructionSink::new(&mut bytes);
        push_default(&mut code, ty);
        code.end();
        Self(bytes.into())
    }

    pub fn parsed(&self) -> wasmparser::ConstExpr<'_> {
        wasmparser::ConstExpr::new(BinaryReader::new(&self.0, 0))
    }

    pub fn operators(&self) -> impl Iterator<Item = Operator<'_>> {
        self.parsed().get_operators_reader().into_iter().map(|operator| operator.expect(VALIDATED))
    }

    pub fn functions(&self) -> impl Iterator<Item = FuncId> {
        self.operators().filter_map(|operator| match operator {
            Operator::RefFunc { function_index } => Some(FuncId(function_index)),
            _ => None,
        })
    }

    pub fn map_functions(&mut self, replace: impl Fn(FuncId) -> FuncId) {
        let mut bytes = Vec::new();
        for operator in self.operators() {
            match operator {
                Operator::RefFunc { function_index } => Instruction::RefFunc(replace(FuncId(function_index)).0),
                operator => operator.try_into().expect(VALIDATED),
            }
            .encode(&mut bytes);
        }
        self.0 = bytes.into();
    }

    pub fn as_i32(&self) -> Option<u32> {
        match self.operators().collect::<Vec<_>>()[..] {
            [Operator::I32Const { value }, Operator::End] => Some(value as u32),
            _ => None,
        }
    }

    /// Its value, if it is one number, in a memory of either width.
    pub fn as_address(&self) -> Option<u64> {
        match self.operators().collect::<Vec<_>>()[..] {
            [Operator::I64Const { value }, Operator::End] => Some(value as u64),
            _ => self.as_i32().map(u64::from),
        }
    }

    /// Whether the value may be a reference that the expression does not name itself.
    pub fn reads_global(&self) -> bool {
        self.operators().any(|operator| matches!(operator, Operator::GlobalGet { .. }))
    }
}

impl From<wasmparser::ConstExpr<'_>> for Constant {
    fn from(expression: wasmparser::ConstExpr<'_>) -> Self {
        let mut reader = expression.get_binary_reader();
        Self(reader.read_bytes(reader.bytes_remaining()).expect(VALIDATED).into())
    }
}

impl From<wasm_encoder::ConstExpr> for Constant {
    fn from(expression: wasm_encoder::ConstExpr) -> Self {
        let mut bytes = Vec::new();
        expression.encode(&mut bytes);
        Self(bytes.into())
    }
}

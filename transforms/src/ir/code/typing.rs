//! What each instruction takes from the operand stack, and leaves there.

use wasm_encoder::{AbstractHeapType, CompositeInnerType, HeapType, RefType, ValType};
use wasmparser::Operator;

use super::{Code, Form, Label, Op, Opcode};
use crate::ir::{Callee, TypeId, VALIDATED};

impl Code<'_, '_> {
    /// How many values a branch to a label carries.
    #[inline]
    pub fn label_arity(&self, label: Label) -> usize {
        let construct = self.construct(label);
        if construct.form == Form::Loop { construct.params } else { construct.results }.into()
    }

    pub fn label_type(&self, label: Label, position: usize) -> ValType {
        let construct = self.construct(label);
        let (params, results) = self.module.types.block_signature(&construct.ty);
        if construct.form == Form::Loop { params[position] } else { results[position] }
    }

    fn payload(&self, tag: Option<u32>) -> &[ValType] {
        tag.map_or(&[], |tag| self.module.types.signature(self.module.tags[tag as usize].ty).params())
    }

    /// How many operands an instruction takes and leaves. One that ends an arm takes none if it cannot be reached.
    #[inline]
    pub fn arity(&self, op: Op) -> (usize, usize) {
        match op {
            Op::Get(_) | Op::GlobalGet(_) | Op::I32(_) | Op::I64(_) | Op::F32(_) | Op::F64(_) | Op::RefFunc(_) => {
                (0, 1)
            }
            Op::Set(_) | Op::GlobalSet(_) | Op::Drop | Op::ThrowRef => (1, 0),
            Op::Tee(_) | Op::Load(..) => (1, 1),
            Op::Store(..) => (2, 0),
            Op::Select => (3, 1),
            Op::Numeric(opcode) => opcode.arity(),
            Op::Nop | Op::Unreachable | Op::Rethrow(_) => (0, 0),
            _ => self.variable_arity(op),
        }
    }

    fn variable_arity(&self, op: Op) -> (usize, usize) {
        let results = |label| usize::from(self.construct(label).results);
        let params = |label| usize::from(self.construct(label).params);
        match op {
            Op::Open(label) => (params(label) + usize::from(self.construct(label).form == Form::If), params(label)),
            Op::Else(label) => (results(label), params(label)),
            Op::Catch(label, tag) => (results(label), self.payload(tag).len()),
            Op::End(label) => (results(label), results(label)),
            Op::Return => (results(Label::FUNCTION), 0),
            Op::Br(label) => (self.label_arity(label), 0),
            Op::BrIf(label) => (self.label_arity(label) + 1, self.label_arity(label)),
            Op::BrTable(table) => (self.label_arity(self.table(table)[0]) + 1, 0),
            Op::BrOn(label, bytes) => match (self.operator(bytes), self.label_arity(label)) {
                (Operator::BrOnNull { .. }, carried) => (carried + 1, carried + 1),
                (Operator::BrOnNonNull { .. }, carried) => (carried, carried - 1),
                (_, carried) => (carried, carried),
            },
            Op::Throw(tag) => (self.payload(Some(tag)).len(), 0),
            Op::Call(call) => {
                let signature = self.module.types.signature(self.module.callee_type(call.callee));
                let target = usize::from(!matches!(call.callee, Callee::Direct(_)));
                (signature.params().len() + target, if call.tail { 0 } else { signature.results().len() })
            }
            Op::Other(Opcode::StructNew | Opcode::ArrayNewFixed, bytes) => match self.operator(bytes) {
                Operator::StructNew { struct_type_index } => (self.fields(struct_type_index).len(), 1),
                Operator::ArrayNewFixed { array_size, .. } => (array_size as usize, 1),
                _ => unreachable!("{VALIDATED}"),
            },
            Op::Other(opcode, _) => opcode.arity(),
            _ => unreachable!("its arity is fixed"),
        }
    }

    fn fields(&self, ty: u32) -> &[wasm_encoder::FieldType] {
        match self.module.types.definition(TypeId(ty)) {
            CompositeInnerType::Struct(object) => &object.fields,
            CompositeInnerType::Array(array) => std::slice::from_ref(&array.0),
            _ => unreachable!("{VALIDATED}"),
        }
    }

    /// The type of one of an instruction's results. `operand` gives those of its operands, from the first.
    #[inline]
    pub fn result_type(&self, op: Op, position: usize, operand: impl Fn(usize) -> ValType) -> ValType {
        let types = &self.module.types;
        match op {
            Op::Get(local) | Op::Tee(local) => self.locals[local.index()],
            Op::GlobalGet(global) => self.module.globals[global as usize].ty.val_type,
            Op::I32(_) => ValType::I32,
            Op::I64(_) => ValType::I64,
            Op::F32(_) => ValType::F32,
            Op::F64(_) => ValType::F64,
            Op::Numeric(opcode) | Op::Load(opcode, _) => opcode.result(),
            Op::Select => operand(0),
            Op::Call(call) => types.signature(self.module.callee_type(call.callee)).results()[position],
            Op::Open(label) | Op::Else(label) => types.block_signature(&self.construct(label).ty).0[position],
            Op::End(label) => types.block_signature(&self.construct(label).ty).1[position],
            Op::Catch(_, tag) => self.payload(tag)[position],
            Op::BrIf(label) => self.label_type(label, position),
            Op::RefFunc(function) => object(self.module.functions[function].ty.0),
            Op::BrOn(label, bytes) => match (self.operator(bytes), self.label_arity(label) - position) {
                (Operator::BrOnNull { .. }, 0) => with_null(operand(position), false),
                (Operator::BrOnCast { from_ref_type: from, to_ref_type: to, .. }, 1) => {
                    with_null(value_type(from.into()), from.is_nullable() && !to.is_nullable())
                }
                (Operator::BrOnCastFail { to_ref_type, .. }, 1) => value_type(to_ref_type.into()),
                _ => self.label_type(label, position),
            },
            Op::Other(opcode, bytes) => self.other_type(self.operator(bytes), || operand(0)).unwrap_or(opcode.result()),
            _ => unreachable!("it has no result"),
        }
    }

    /// `None` where the instruction's name tells.
    fn other_type(&self, operator: Operator, operand: impl Fn() -> ValType) -> Option<ValType> {
        use Operator as O;
        let module = self.module;
        let reference = |nullable, ty: wasmparser::HeapType| {
            ValType::Ref(RefType { nullable, heap_type: ty.try_into().expect(VALIDATED) })
        };
        let of_kind =
            |nullable, ty| ValType::Ref(RefType { nullable, heap_type: HeapType::Abstract { shared: false, ty } });
        let may_be_null = || !matches!(operand(), ValType::Ref(RefType { nullable: false, .. }));
        Some(match operator {
            O::TypedSelect { ty } => value_type(ty),
            O::MemorySize { mem } | O::MemoryGrow { mem } => module.memories[mem as usize].address_type(),
            O::TableSize { table } | O::TableGrow { table } => module.tables[table as usize].ty.index_type(),
            O::TableGet { table } => ValType::Ref(module.tables[table as usize].ty.element_type),
            O::RefNull { hty } | O::RefCastNullable { hty } => reference(true, hty),
            O::RefCastNonNull { hty } => reference(false, hty),
            O::RefAsNonNull => with_null(operand(), false),
            O::RefI31 => of_kind(false, AbstractHeapType::I31),
            O::AnyConvertExtern => of_kind(may_be_null(), AbstractHeapType::Any),
            O::ExternConvertAny => of_kind(may_be_null(), AbstractHeapType::Extern),
            O::StructNew { struct_type_index: ty }
            | O::StructNewDefault { struct_type_index: ty }
            | O::ArrayNew { array_type_index: ty }
            | O::ArrayNewDefault { array_type_index: ty }
            | O::ArrayNewFixed { array_type_index: ty, .. }
            | O::ArrayNewData { array_type_index: ty, .. }
            | O::ArrayNewElem { array_type_index: ty, .. } => object(ty),
            O::StructGet { struct_type_index, field_index } => {
                self.fields(struct_type_index)[field_index as usize].element_type.unpack()
            }
            O::ArrayGet { array_type_index } => self.fields(array_type_index)[0].element_type.unpack(),
            _ => return None,
        })
    }
}

fn object(ty: u32) -> ValType {
    ValType::Ref(RefType { nullable: false, heap_type: HeapType::Concrete(ty) })
}

fn value_type(ty: wasmparser::ValType) -> ValType {
    ty.try_into().expect(VALIDATED)
}

fn with_null(ty: ValType, nullable: bool) -> ValType {
    let ValType::Ref(reference) = ty else { unreachable!("{VALIDATED}") };
    ValType::Ref(RefType { nullable, ..reference })
}

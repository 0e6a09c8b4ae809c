//! Makes values for unwinding functions to return, when their result type has no null.
//!
//! Nobody looks at such a value, but it has to exist. Each is made once, and kept in a global.

use rustc_hash::{FxHashMap, FxHashSet};
use wasm_encoder::{
    AbstractHeapType, ArrayType, BlockType, Catch, CompositeInnerType, FieldType, HeapType, InstructionSink, RefType,
    StorageType, StructType, ValType,
};

use crate::ir::{Body, FuncId, Module, TypeId, Types, push_default};

pub struct Placeholders {
    /// The ids that instrumented code calls.
    reserved: FxHashMap<HeapType, FuncId>,
    functions: FxHashMap<HeapType, FuncId>,
    private_tag: u32,
    pub uses_private_tag: bool,
}

impl Placeholders {
    pub fn new(reserved: FxHashMap<HeapType, FuncId>, private_tag: u32) -> Self {
        Self { reserved, functions: FxHashMap::default(), private_tag, uses_private_tag: false }
    }

    /// Defines the function that returns a value of the type, unless the type has none.
    pub fn define(&mut self, module: &mut Module, ty: HeapType) -> Option<FuncId> {
        // A struct comes after its fields. One that contains itself can never be made.
        let mut unfinished = FxHashSet::from_iter([ty]);
        let mut path = vec![(ty, required_fields(&module.types, ty))];
        while let Some((current, fields)) = path.last_mut() {
            match fields.pop() {
                _ if module.types.is_bottom(*current) => return None,
                Some(field) if self.functions.contains_key(&field) => {}
                Some(field) if !unfinished.insert(field) => return None,
                Some(field) => path.push((field, required_fields(&module.types, field))),
                None => {
                    let function = self.add(module, *current);
                    self.functions.insert(*current, function);
                    path.pop();
                }
            }
        }
        self.functions.get(&ty).copied()
    }

    fn add(&mut self, module: &mut Module, heap_type: HeapType) -> FuncId {
        if let Some(&function) = self.functions.get(&heap_type) {
            return function;
        }
        let ty = ValType::Ref(RefType { nullable: false, heap_type });
        let kept = module.add_global("__fermata_placeholder", crate::ir::nullable(ty));
        let body = Body::generate(&[], |code| {
            code.global_get(kept).br_on_non_null(0);
            self.make(module, code, heap_type);
            code.global_set(kept).global_get(kept).ref_as_non_null();
        });
        let signature = module.types.intern(&[], &[ty]);
        let id = self.reserved.get(&heap_type).copied().unwrap_or_else(|| module.reserve_function());
        module.fill_function(id, format!("fermata.placeholder_{}", self.functions.len()), signature, body);
        id
    }

    fn make(&mut self, module: &mut Module, code: &mut InstructionSink, ty: HeapType) {
        let defined = match ty {
            HeapType::Concrete(index) | HeapType::Exact(index) => TypeId(index),
            HeapType::Abstract { ty: AbstractHeapType::Func, .. } => module.types.intern(&[], &[]),
            HeapType::Abstract { ty: AbstractHeapType::Struct, .. } => {
                module.types.add(CompositeInnerType::Struct(StructType { fields: [].into() }))
            }
            HeapType::Abstract { ty: AbstractHeapType::Array, .. } => module
                .types
                .add(CompositeInnerType::Array(ArrayType(FieldType { element_type: StorageType::I8, mutable: false }))),
            HeapType::Abstract { ty: AbstractHeapType::Extern, .. } => {
                code.i32_const(0).ref_i31().extern_convert_any();
                module.types.require_gc();
                return;
            }
            HeapType::Abstract { ty: AbstractHeapType::Exn, .. } => {
                code.block(BlockType::Result(ValType::EXNREF))
                    .try_table(BlockType::Empty, [Catch::AllRef { label: 0 }]);
                code.throw(self.private_tag).end().unreachable().end();
                self.uses_private_tag = true;
                return;
            }
            HeapType::Abstract { .. } => {
                code.i32_const(0).ref_i31();
                return;
            }
        };
        match module.types.definition(defined) {
            CompositeInnerType::Struct(object) => {
                for field in &object.fields {
                    match field.element_type.unpack() {
                        ValType::Ref(RefType { nullable: false, heap_type }) => {
                            _ = code.call(self.functions[&heap_type].0)
                        }
                        ty => push_default(code, ty),
                    }
                }
                code.struct_new(defined.0);
            }
            CompositeInnerType::Array(_) => _ = code.array_new_fixed(defined.0, 0),
            _ => {
                let function = module.add_function(
                    "fermata.never_called",
                    defined,
                    Body::generate(&[], |code| _ = code.unreachable()),
                );
                module.declare_references(vec![function]);
                code.ref_func(function.0);
            }
        }
    }
}

/// The types of a struct's fields that cannot be null.
fn required_fields(types: &Types, ty: HeapType) -> Vec<HeapType> {
    let HeapType::Concrete(index) = ty else { return Vec::new() };
    let CompositeInnerType::Struct(object) = types.definition(TypeId(index)) else { return Vec::new() };
    let required = |field: &FieldType| match field.element_type {
        StorageType::Val(ValType::Ref(RefType { nullable: false, heap_type })) => Some(heap_type),
        _ => None,
    };
    object.fields.iter().filter_map(required).collect()
}

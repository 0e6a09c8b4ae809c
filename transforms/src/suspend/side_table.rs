//! Keeps references, which cannot go into linear memory, while their function is suspended.
//!
//! A reference waits in a slot of a table for its type, and the frame holds a handle to that. The code is in
//! runtime-wasm/side-table, and this file links it.

use wasm_encoder::{CompositeInnerType, HeapType, InstructionSink, RefType, ValType};

use super::buffer::Buffer;
use crate::ir::{Body, FuncId, Hierarchy, Module, TypeId, Types};
use crate::link::{Bindings, Linker};

pub const HANDLE: ValType = ValType::I64;

/// What popping a stale handle does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Staleness {
    Traps,
    GivesNull,
}

/// The type of the table in which references of type `ty` wait.
pub fn stored_as(types: &Types, ty: RefType) -> RefType {
    match (types.hierarchy(ty.heap_type), ty.heap_type) {
        // Without garbage collection there is no cast, so each function type needs its own table.
        (Hierarchy::Func, HeapType::Concrete(index)) if !types.uses_gc() => {
            RefType { nullable: true, heap_type: HeapType::Concrete(types.canonical(TypeId(index)).0) }
        }
        (Hierarchy::Func, _) => RefType::FUNCREF,
        (Hierarchy::Extern, _) => RefType::EXTERNREF,
        (Hierarchy::Any, _) => RefType::ANYREF,
        (Hierarchy::Exn, _) => RefType::EXNREF,
    }
}

/// Gives a reference from the side table its own type back.
pub fn convert(types: &Types, code: &mut InstructionSink, stored: RefType, wanted: ValType) {
    let ValType::Ref(RefType { nullable, heap_type }) = types.canonical_value(wanted) else { return };
    if heap_type != stored.heap_type {
        code.ref_cast_nullable(heap_type);
    }
    if !nullable {
        code.ref_as_non_null();
    }
}

/// Every type that `stored_as` can give.
pub fn stored_types(types: &Types) -> Vec<RefType> {
    let is_function =
        |&index: &u32| !types.uses_gc() && matches!(types.definition(TypeId(index)), CompositeInnerType::Func(_));
    let functions = (0..types.all().len() as u32)
        .filter(is_function)
        .map(|index| RefType { nullable: true, heap_type: HeapType::Concrete(index) });
    [RefType::FUNCREF, RefType::EXTERNREF, RefType::ANYREF, RefType::EXNREF].into_iter().chain(functions).collect()
}

/// The slots that the references of all types share.
pub struct SideTable {
    is_ring: bool,
    slots: u32,
    take: FuncId,
    release: FuncId,
}

impl SideTable {
    pub fn link(module: &mut Module, buffer: &Buffer, staleness: Staleness) -> Self {
        let is_ring = staleness == Staleness::GivesNull;
        let (ty, suffix) = (module.types.intern(&[], &[ValType::I32]), if is_ring { "_of_entries" } else { "" });
        let position = module.add_function(
            format!("fermata.position{suffix}"),
            ty,
            Body::generate(&[], |code| buffer.position_bits(code)),
        );
        let (conditions, functions) = (vec![("ring", is_ring)], vec![("position", position)]);
        let mut linker = Linker::new(
            module,
            wasm_fermata_runtime::SLOTS,
            Bindings { conditions, functions, suffix: suffix.into(), ..Bindings::default() },
        );
        let this = Self {
            is_ring,
            slots: linker.global("slots"),
            take: linker.function("take"),
            release: linker.function("release"),
        };
        linker.finish();
        this
    }

    /// Defines the functions that push and pop references of one type, given those that push and pop a handle.
    pub fn link_type(&self, module: &mut Module, ty: RefType, [push, pop]: [FuncId; 2], handles: [FuncId; 2]) {
        let bindings = Bindings {
            conditions: vec![("ring", self.is_ring)],
            functions: vec![("take", self.take), ("release", self.release), ("push", handles[0]), ("pop", handles[1])],
            globals: vec![("slots", self.slots)],
            heap_type: Some(ty.heap_type),
            suffix: format!("_{}", module.tables.len()),
        };
        let mut linker = Linker::new(module, wasm_fermata_runtime::REFERENCES, bindings);
        linker.fill(push, "push");
        linker.fill(pop, "pop");
        linker.finish();
    }
}

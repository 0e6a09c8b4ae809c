//! Keeps references, which cannot go into linear memory, while their function is suspended.
//!
//! A reference waits in a slot of a table for its type, and the frame holds a *handle*: the slot's
//! number, and a *stamp* that the slot got when it was handed out. Rewinding releases the slot. A
//! handle is stale if its slot is free or has another stamp. A stamp mixes the lap of the search for a
//! free slot with the frame's address, since every instance counts the same laps.
//!
//! The stamps cannot go into the program's memory either, and a second memory would be a new feature.
//! So one more table holds them, as hexadecimal digits: references to 16 functions that return 0 to 15.

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType::Empty, ConstExpr, HeapType, InstructionSink, RefType, TableType, ValType, ValType::I32};

use super::buffer::Buffer;
use crate::ir::{Body, Element, ElementItems, ElementMode, FuncId, Hierarchy, Module, Table, TypeId, Types};

/// The stamp in the upper half and the slot plus one in the lower. Zero stands for null.
pub const HANDLE: ValType = ValType::I64;

/// The entries of the stamp table that hold the digits themselves.
const RADIX: i32 = 16;
const DIGITS: i32 = 6;
const FIRST_SLOTS: i32 = 16;
/// Where a stale handle does no harm, a table of this size takes back its oldest slots instead of growing.
const RING_SLOTS: i32 = (1 << 16) - FIRST_SLOTS;
/// Spreads addresses over the upper bits.
const SCATTER: i32 = 0x9e37_79b9_u32 as i32;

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

pub fn add_table(module: &mut Module, element_type: RefType, minimum: u64) -> u32 {
    let ty = TableType { element_type, minimum, maximum: None, table64: false, shared: false };
    module.tables.push(Table { ty, import: None, init: None });
    module.tables.len() as u32 - 1
}

pub struct SideTable {
    /// The global that counts slots.
    slots: u32,
    /// `[] -> handle`
    take_slot: FuncId,
    /// `handle -> slot`, or -1 if the handle is stale.
    release_slot: FuncId,
    tables: FxHashMap<RefType, u32>,
    staleness: Staleness,
}

/// The table and the globals that the two slot functions share.
struct Ledger {
    stamps: u32,
    digit_type: TypeId,
    slots: u32,
    used: u32,
    cursor: u32,
    lap: u32,
    is_ring: bool,
}

impl SideTable {
    pub fn new(module: &mut Module, buffer: &Buffer, staleness: Staleness) -> Self {
        let is_ring = staleness == Staleness::GivesNull;
        let what = if is_ring { "entry_slot" } else { "slot" };
        let ledger = Ledger {
            stamps: add_table(module, RefType::FUNCREF, RADIX as u64),
            digit_type: module.types.intern(&[], &[I32]),
            slots: module.add_global(format!("__fermata_{what}s"), I32),
            used: module.add_global(format!("__fermata_{what}s_used"), I32),
            cursor: module.add_global(format!("__fermata_{what}_cursor"), I32),
            lap: module.add_global(format!("__fermata_{what}_lap"), I32),
            is_ring,
        };
        let digit = |value| {
            module.add_function(
                format!("fermata.{what}_digit_{value}"),
                ledger.digit_type,
                Body::generate(&[], |code| _ = code.i32_const(value)),
            )
        };
        let items = ElementItems::Functions((0..RADIX).map(digit).collect());
        let mode = ElementMode::Active { table: Some(ledger.stamps), offset: ConstExpr::i32_const(0).into() };
        module.elements.push(Element { mode, items });

        let ty = module.types.intern(&[], &[HANDLE]);
        let take_slot = module.add_function(
            format!("fermata.take_{what}"),
            ty,
            Body::generate(&[I32; 2], |code| ledger.take(code, buffer)),
        );
        let ty = module.types.intern(&[HANDLE], &[I32]);
        let release_slot = module.add_function(
            format!("fermata.release_{what}"),
            ty,
            Body::generate(&[I32; 2], |code| ledger.release(code)),
        );
        Self { slots: ledger.slots, take_slot, release_slot, tables: FxHashMap::default(), staleness }
    }

    fn table(&mut self, module: &mut Module, ty: RefType) -> u32 {
        *self.tables.entry(ty).or_insert_with(|| add_table(module, ty, 0))
    }

    pub fn add_push(&mut self, module: &mut Module, ty: RefType, push_handle: FuncId) -> FuncId {
        let table = self.table(module, ty);
        let (reference, handle) = (0, 1);
        let body = Body::generate(&[HANDLE], |code| {
            code.local_get(reference).ref_is_null().i32_eqz().if_(Empty);
            code.call(self.take_slot.0).local_set(handle);
            code.ref_null(ty.heap_type).global_get(self.slots).table_size(table).i32_sub().table_grow(table).drop();
            code.local_get(handle).i32_wrap_i64().i32_const(1).i32_sub().local_get(reference).table_set(table);
            code.end().local_get(handle).call(push_handle.0);
        });
        let signature = module.types.intern(&[ValType::Ref(ty)], &[]);
        module.add_function(format!("fermata.push_reference_{table}"), signature, body)
    }

    pub fn add_pop(&mut self, module: &mut Module, ty: RefType, pop_handle: FuncId) -> FuncId {
        let table = self.table(module, ty);
        let (handle, slot) = (0, 1);
        let body = Body::generate(&[HANDLE, I32], |code| {
            code.call(pop_handle.0).local_tee(handle).i64_eqz().if_(Empty).ref_null(ty.heap_type).return_().end();
            code.local_get(handle).call(self.release_slot.0).local_tee(slot).i32_const(0).i32_lt_s().if_(Empty);
            match self.staleness {
                Staleness::Traps => code.unreachable(),
                Staleness::GivesNull => code.ref_null(ty.heap_type).return_(),
            };
            code.end().local_get(slot).table_get(table).local_get(slot).ref_null(ty.heap_type).table_set(table);
        });
        let signature = module.types.intern(&[], &[ValType::Ref(ty)]);
        module.add_function(format!("fermata.pop_reference_{table}"), signature, body)
    }
}

impl Ledger {
    /// Turns a slot into the index of its first digit, which is null while the slot is free.
    fn first_digit(code: &mut InstructionSink) {
        code.i32_const(DIGITS).i32_mul().i32_const(RADIX).i32_add();
    }

    fn step(code: &mut InstructionSink, global: u32, by: i32) {
        code.global_get(global).i32_const(by).i32_add().global_set(global);
    }

    /// Makes the condition on the stack false once a ring has all its slots.
    fn unless_full_ring(&self, code: &mut InstructionSink) {
        if self.is_ring {
            code.global_get(self.slots).i32_const(RING_SLOTS).i32_lt_u().i32_and();
        }
    }

    /// At most half the slots are in use, so the search for a free one is short.
    fn take(&self, code: &mut InstructionSink, buffer: &Buffer) {
        let (first, stamp) = (0, 1);
        code.global_get(self.used).i32_const(1).i32_shl().global_get(self.slots).i32_ge_u();
        self.unless_full_ring(code);
        code.if_(Empty);
        code.ref_null(HeapType::FUNC)
            .global_get(self.slots)
            .i32_const(FIRST_SLOTS)
            .i32_add()
            .i32_const(DIGITS)
            .i32_mul();
        code.table_grow(self.stamps).i32_const(0).i32_lt_s().if_(Empty).unreachable().end();
        code.global_get(self.slots)
            .i32_const(1)
            .i32_shl()
            .i32_const(FIRST_SLOTS)
            .i32_add()
            .global_set(self.slots)
            .end();

        code.loop_(Empty);
        Self::step(code, self.cursor, 1);
        code.global_get(self.cursor).global_get(self.slots).i32_ge_u().if_(Empty).i32_const(0).global_set(self.cursor);
        code.global_get(self.lap).i32_const(1).i32_add().global_set(self.lap).end();
        Self::first_digit(code.global_get(self.cursor));
        code.local_tee(first).table_get(self.stamps).ref_is_null().i32_eqz();
        self.unless_full_ring(code);
        code.br_if(0).end();

        buffer.position_bits(code);
        code.i32_const(SCATTER).i32_mul().global_get(self.lap).i32_const(32 - 4 * DIGITS).i32_shl().i32_add();
        code.i32_const(32 - 4 * DIGITS).i32_shr_u().local_set(stamp);
        for digit in 0..DIGITS {
            code.local_get(first).i32_const(digit).i32_add();
            code.local_get(stamp).i32_const(4 * digit).i32_shr_u().i32_const(RADIX - 1).i32_and();
            code.table_get(self.stamps).table_set(self.stamps);
        }
        Self::step(code, self.used, 1);
        code.local_get(stamp).i64_extend_i32_u().i64_const(32).i64_shl();
        code.global_get(self.cursor).i32_const(1).i32_add().i64_extend_i32_u().i64_or();
    }

    fn release(&self, code: &mut InstructionSink) {
        let (handle, slot, first) = (0, 1, 2);
        code.block(Empty);
        code.local_get(handle)
            .i32_wrap_i64()
            .i32_const(1)
            .i32_sub()
            .local_tee(slot)
            .global_get(self.slots)
            .i32_ge_u()
            .br_if(0);
        Self::first_digit(code.local_get(slot));
        code.local_tee(first).table_get(self.stamps).ref_is_null().br_if(0);
        code.local_get(handle).i64_const(32).i64_shr_u().i32_wrap_i64();
        for digit in 0..DIGITS {
            code.local_get(first).i32_const(digit).i32_add().call_indirect(self.stamps, self.digit_type.0);
            code.i32_const(4 * digit).i32_shl().i32_xor();
        }
        code.br_if(0);
        code.local_get(first).ref_null(HeapType::FUNC).table_set(self.stamps);
        Self::step(code, self.used, -1);
        code.local_get(slot).return_().end().i32_const(-1);
    }
}

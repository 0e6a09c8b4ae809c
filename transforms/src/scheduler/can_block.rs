//! `fermata.can_block(entry)`, which tells the guest what the analysis knows about its table.

use std::collections::BTreeMap;

use wasm_encoder::{BlockType, ValType};

use crate::ir::{Body, FuncId, Module, PerFunction};

/// A function that returns 0 for the index of an entry that cannot block, and 1 for any other.
pub fn body<'a>(module: &Module, blocks: &PerFunction<bool>) -> Body<'a> {
    let mut words = BTreeMap::<u32, u64>::new();
    for (slot, function) in fixed_slots(module).unwrap_or_default() {
        let signature = module.signature(function);
        if !blocks[function] && signature.params() == [ValType::I32] && signature.results() == [ValType::I32] {
            *words.entry(slot / 64).or_default() |= 1 << (slot % 64);
        }
    }
    Body::generate(&[], |code| {
        for (word, never_block) in words {
            code.local_get(0).i32_const(6).i32_shr_u().i32_const(word as i32).i32_eq().if_(BlockType::Empty);
            code.i64_const(never_block as i64).local_get(0).i64_extend_i32_u().i64_shr_u();
            code.i64_const(1).i64_and().i64_eqz().return_().end();
        }
        code.i32_const(1);
    })
}

/// The contents of the first table, if they are known and cannot be replaced.
fn fixed_slots(module: &Module) -> Option<BTreeMap<u32, FuncId>> {
    let is_private = module.tables.first()?.import.is_none() && !module.is_exported(wasm_encoder::ExportKind::Table, 0);
    if !is_private || module.bodies().any(|(_, body)| body.uses().overwritten_tables.contains(&0)) {
        return None;
    }
    module.initial_slots(0)
}

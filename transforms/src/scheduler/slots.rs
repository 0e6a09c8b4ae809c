//! What the analysis knows about the entries of tasks, as functions that the guest calls with an index in its table.

use std::collections::BTreeMap;

use wasm_encoder::{BlockType, ValType};

use crate::ir::{Body, FuncId, Module, PerFunction};

/// A task that cannot block shares a stack of 64 KiB. Its bound matters only if that might not do.
const FITS_SHARED_STACK: u32 = 60_000;

pub struct Slots {
    /// The functions that could be an entry, each with whether it can block.
    entries: Vec<(u32, FuncId, bool)>,
    /// The most that each function takes of the C stack, with all that it calls.
    pub stack_bounds: Option<PerFunction<Option<u32>>>,
    /// The slots whose functions a message may have to name.
    pub names: BTreeMap<u32, FuncId>,
}

impl Slots {
    pub fn new(module: &Module, blocks: &PerFunction<bool>) -> Self {
        let is_entry = |&(_, function): &(u32, FuncId)| {
            let signature = module.signature(function);
            signature.params() == [ValType::I32] && signature.results() == [ValType::I32]
        };
        let entries = fixed(module).into_iter().filter(is_entry);
        let entries: Vec<_> = entries.map(|(slot, function)| (slot, function, blocks[function])).collect();
        let names = entries.iter().filter(|entry| entry.2).map(|entry| (entry.0, entry.1)).collect();
        Self { entries, stack_bounds: None, names }
    }

    /// Returns 0 for an entry that cannot block, and 1 for any other.
    pub fn can_block<'a>(&self) -> Body<'a> {
        let mut words = BTreeMap::<u32, u64>::new();
        for (slot, ..) in self.entries.iter().filter(|entry| !entry.2) {
            *words.entry(slot / 64).or_default() |= 1 << (slot % 64);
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

    /// Returns the bytes of C stack that an entry needs, or -1.
    pub fn stack_bound<'a>(&self) -> Body<'a> {
        Body::generate(&[], |code| {
            for &(slot, function, blocks) in &self.entries {
                let bound = self.stack_bounds.as_ref().and_then(|bounds| bounds[function]);
                if let Some(bound) = bound.filter(|&bound| blocks || bound > FITS_SHARED_STACK) {
                    code.i32_const(bound as i32).local_get(0).i32_const(slot as i32).i32_eq().br_if(0).drop();
                }
            }
            code.i32_const(-1);
        })
    }
}

/// The contents of the first table, if they are known and cannot be replaced. Otherwise nothing.
pub fn fixed(module: &Module) -> BTreeMap<u32, FuncId> {
    let is_private = module.tables.first().is_some_and(|table| table.import.is_none())
        && !module.is_exported(wasm_encoder::ExportKind::Table, 0);
    let is_fixed = is_private && module.bodies().all(|(_, body)| !body.uses().overwritten_tables.contains(&0));
    is_fixed.then(|| module.initial_slots(0)).flatten().unwrap_or_default()
}

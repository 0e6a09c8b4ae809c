//! Forwarders: functions that pop a tag, and tail-call the function that wrote it.
//!
//! A tail call can only return what its caller returns, so there is one forwarder for each list of
//! result types, and it knows the owners whose results fit.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, InstructionSink, RefType, ValType};

use super::Tagged;
use crate::ir::{Body, FuncId, Module, Types, push_default};
use crate::suspend::abi::Abi;
use crate::suspend::helpers::{Helper, Helpers};
use crate::suspend::side_table::{self, Staleness};

/// Keeps each `br_table`, and the blocks around it, small.
const OWNERS_PER_TABLE: usize = 1000;

/// The tagged functions with one list of results. Their tags are consecutive.
struct Owners {
    results: Vec<ValType>,
    functions: Vec<FuncId>,
    first_tag: i32,
}

impl Owners {
    fn fit(&self, results: &[ValType], types: &Types) -> bool {
        self.results.len() == results.len()
            && self.results.iter().zip(results).all(|(&theirs, &ours)| types.is_subtype(theirs, ours))
    }
}

pub fn add(
    module: &mut Module,
    functions: &BTreeSet<FuncId>,
    abi: &Abi,
    helpers: &mut Helpers,
) -> FxHashMap<FuncId, Tagged> {
    let mut by_results: BTreeMap<Vec<ValType>, Vec<FuncId>> = BTreeMap::new();
    for &function in functions {
        let results = module.signature(function).results().iter().map(|&ty| module.types.canonical_value(ty));
        by_results.entry(results.collect()).or_default().push(function);
    }
    let mut next_tag = first_tag(module, functions);
    let mut all = Vec::new();
    for (results, functions) in by_results {
        let first_tag = next_tag;
        next_tag += functions.len() as i32;
        all.push(Owners { results, functions, first_tag });
    }
    let forwarded = module.add_global("__fermata_forwarded", ValType::I32);
    let pop_tag = helpers.function(module, Helper::Pop(ValType::I32, 1));

    // Only references have subtypes.
    let with_references: Vec<_> =
        all.iter().filter(|owners| owners.results.iter().any(ValType::is_reference)).collect();
    let mut tagged = FxHashMap::default();
    for (number, own) in all.iter().enumerate() {
        let candidates = if own.results.iter().any(ValType::is_reference) { &with_references[..] } else { &[own] };
        let fitting: Vec<_> = candidates.iter().filter(|theirs| theirs.fit(&own.results, &module.types)).collect();
        let body = Body::generate(&[], |code| {
            code.call(pop_tag.0).global_set(abi.site);
            for owners in fitting {
                let first_tags = (owners.first_tag..).step_by(OWNERS_PER_TABLE);
                for (first, owners) in first_tags.zip(owners.functions.chunks(OWNERS_PER_TABLE)) {
                    let count = owners.len() as u32;
                    (0..=count).for_each(|_| _ = code.block(BlockType::Empty));
                    code.global_get(abi.site).i32_const(first).i32_sub().br_table(0..count, count).end();
                    for &owner in owners {
                        arguments(module, helpers, code, owner);
                        code.i32_const(1).global_set(forwarded).return_call(owner.0).end();
                    }
                }
            }
            code.unreachable();
        });
        let ty = module.types.intern(&[], &own.results);
        let forwarder = module.add_function(format!("fermata.forward_{number}"), ty, body);
        let entry = |(tag, &function)| (function, Tagged { tag, forwarder, forwarded, chain: None });
        tagged.extend((own.first_tag..).zip(&own.functions).map(entry));
    }
    tagged
}

/// Tags start at a large number that depends on the module, so that neither another module's tag
/// nor ordinary data is likely to pass for one.
fn first_tag(module: &Module, functions: &BTreeSet<FuncId>) -> i32 {
    let bytes = functions.iter().filter_map(|&id| module.functions[id].body()).flat_map(|body| body.bytes());
    let hash = bytes.fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    0x5000_0000 + (hash.wrapping_mul(0x9e37_79b9) >> 3) as i32
}

/// The owner restores the parameters that it needs. It saved those that have no default for us.
fn arguments(module: &mut Module, helpers: &mut Helpers, code: &mut InstructionSink, owner: FuncId) {
    for param in module.signature(owner).params().to_vec() {
        match param {
            ValType::Ref(RefType { nullable: false, heap_type }) if module.types.is_bottom(heap_type) => {
                _ = code.unreachable()
            }
            ValType::Ref(ty @ RefType { nullable: false, .. }) => {
                let stored = side_table::stored_as(&module.types, ty);
                code.call(helpers.function(module, Helper::PopReference(stored, Staleness::Traps)).0);
                side_table::convert(&module.types, code, stored, param);
            }
            _ => push_default(code, param),
        }
    }
}

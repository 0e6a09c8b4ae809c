//! Forwarders: functions that pop a tag, and tail-call the function that wrote it.
//!
//! A tail call can only return what its caller returns, so there is one forwarder for each list of result
//! types. It knows the owners with those results, and with the subtypes that tail calls lead to from there.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, InstructionSink, RefType, ValType};

use super::Tagged;
use crate::Error;
use crate::ir::{Body, FuncId, Module, TypeId, limits, push_default};
use crate::suspend::abi::Abi;
use crate::suspend::helpers::{Helper, Helpers};
use crate::suspend::identities::salt;
use crate::suspend::side_table::{self, Staleness};

/// Keeps each `br_table`, and the blocks around it, small.
const OWNERS_PER_TABLE: usize = 1000;
/// Above the numbers of `identities`, and unlike ordinary data.
const LEAST_TAG: i32 = 0x5000_0000;
/// The pairs of result types that tail calls may connect, beyond one for each type.
const MOST_CONNECTIONS: usize = 1_000_000;

/// The tagged functions with one list of results. Their tags are consecutive.
#[derive(Default)]
struct Owners {
    functions: Vec<FuncId>,
    first_tag: i32,
    /// The function that calls the owner of the tag in the global for sites.
    resumer: Option<FuncId>,
    /// The other lists of results that one tail call can lead to.
    next: BTreeSet<Vec<ValType>>,
}

pub fn add(
    module: &mut Module,
    functions: &BTreeSet<FuncId>,
    hops: &[(TypeId, TypeId)],
    abi: &Abi,
    helpers: &Helpers,
) -> Result<FxHashMap<FuncId, Tagged>, Error> {
    let mut tagged = FxHashMap::default();
    if functions.is_empty() {
        return Ok(tagged);
    }
    let results =
        |ty| Vec::from_iter(module.types.signature(ty).results().iter().map(|&ty| module.types.canonical_value(ty)));
    let mut all: BTreeMap<Vec<ValType>, Owners> = BTreeMap::new();
    functions.iter().for_each(|&id| all.entry(results(module.functions[id].ty)).or_default().functions.push(id));
    hops.iter().for_each(|&(from, to)| _ = all.entry(results(from)).or_default().next.insert(results(to)));

    let forwarded = module.add_global("__fermata_forwarded", ValType::I32);
    let mut next_tag = LEAST_TAG + salt(module, functions.iter().copied());
    for (number, (results, owners)) in all.iter_mut().filter(|(_, owners)| !owners.functions.is_empty()).enumerate() {
        (owners.first_tag, next_tag) = (next_tag, next_tag + owners.functions.len() as i32);
        let (ty, body) = (module.types.intern(&[], results), resumer(module, owners, abi.site, forwarded, helpers));
        owners.resumer = Some(module.add_function(format!("fermata.resume_{number}"), ty, body));
    }

    let mut connections = 0;
    for (number, (results, own)) in all.iter().filter(|(_, owners)| owners.resumer.is_some()).enumerate() {
        let (mut reached, mut pending) = (BTreeSet::from([results]), vec![own]);
        while let Some(owners) = pending.pop() {
            connections += owners.next.iter().filter(|&next| next != results).count();
            pending.extend(owners.next.iter().filter(|&next| reached.insert(next)).filter_map(|next| all.get(next)));
        }
        limits::within("pairs of result types that are joined by tail calls", connections, MOST_CONNECTIONS)?;
        let body = Body::generate(&[], |code| {
            code.call(helpers.id(Helper::Pop(ValType::I32, 1)).0).global_set(abi.site);
            for others in reached.iter().filter(|&&other| other != results).filter_map(|&other| all.get(other)) {
                let Some(resumer) = others.resumer else { continue };
                code.global_get(abi.site)
                    .i32_const(others.first_tag)
                    .i32_sub()
                    .i32_const(others.functions.len() as i32)
                    .i32_lt_u();
                code.if_(BlockType::Empty).return_call(resumer.0).end();
            }
            code.return_call(own.resumer.expect("it has owners").0);
        });
        let ty = module.types.intern(&[], results);
        let forwarder = module.add_function(format!("fermata.forward_{number}"), ty, body);
        let entry = |(tag, &function)| (function, Tagged { tag, forwarder, forwarded, chain: None });
        tagged.extend((own.first_tag..).zip(&own.functions).map(entry));
    }
    Ok(tagged)
}

/// It traps on a tag that is none of theirs.
fn resumer<'a>(module: &Module, owners: &Owners, tag: u32, forwarded: u32, helpers: &Helpers) -> Body<'a> {
    Body::generate(&[], |code| {
        for (first, owners) in
            (owners.first_tag..).step_by(OWNERS_PER_TABLE).zip(owners.functions.chunks(OWNERS_PER_TABLE))
        {
            let count = owners.len() as u32;
            (0..=count).for_each(|_| _ = code.block(BlockType::Empty));
            code.global_get(tag).i32_const(first).i32_sub().br_table(0..count, count).end();
            for &owner in owners {
                arguments(module, helpers, code, owner);
                code.i32_const(1).global_set(forwarded).return_call(owner.0).end();
            }
        }
        code.unreachable();
    })
}

/// The owner restores the parameters that it needs. It saved those that have no default for us.
fn arguments(module: &Module, helpers: &Helpers, code: &mut InstructionSink, owner: FuncId) {
    for &param in module.signature(owner).params() {
        match param {
            ValType::Ref(RefType { nullable: false, heap_type }) if module.types.is_bottom(heap_type) => {
                _ = code.unreachable()
            }
            ValType::Ref(ty @ RefType { nullable: false, .. }) => {
                let stored = side_table::stored_as(&module.types, ty);
                code.call(helpers.id(Helper::PopReference(stored, Staleness::Traps)).0);
                side_table::convert(&module.types, code, stored, param);
            }
            _ => push_default(code, param),
        }
    }
}

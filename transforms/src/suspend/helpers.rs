//! The functions that instrumented code shares.
//!
//! Functions are instrumented in parallel, so every helper that one might want gets its id beforehand. Those that
//! are called in the end are then defined, which makes the output the same for any number of threads.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wasm_encoder::{HeapType, RefType, ValType};

use super::buffer::{Buffer, MOST_PER_HELPER};
use super::placeholders::Placeholders;
use super::side_table::{self, SideTable, Staleness};
use crate::Error;
use crate::ir::{Body, FuncId, Module, Tag};

const NUMBERS: [ValType; 5] = [ValType::I32, ValType::I64, ValType::F32, ValType::F64, ValType::V128];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Helper {
    /// Takes this many numbers of one type.
    Push(ValType, usize),
    /// Returns them.
    Pop(ValType, usize),
    PushReference(RefType, Staleness),
    PopReference(RefType, Staleness),
    /// Returns some reference of this type that is not null.
    Placeholder(HeapType),
}

pub struct Helpers {
    ids: FxHashMap<Helper, FuncId>,
    /// Each helper, from the first id on.
    reserved: (FuncId, Vec<Helper>),
    /// A tag without payload that only added code throws. It is the next after the module's own.
    pub private_tag: u32,
}

impl Helpers {
    pub fn reserve(module: &mut Module, instrumented: &[FuncId]) -> Self {
        let mut all = Vec::new();
        for (ty, count) in NUMBERS.into_iter().flat_map(|ty| (1..=MOST_PER_HELPER).map(move |count| (ty, count))) {
            all.extend([Helper::Push(ty, count), Helper::Pop(ty, count)]);
        }
        for ty in side_table::stored_types(&module.types) {
            all.extend(
                [Staleness::Traps, Staleness::GivesNull]
                    .into_iter()
                    .flat_map(|staleness| [Helper::PushReference(ty, staleness), Helper::PopReference(ty, staleness)]),
            );
        }
        for result in instrumented.iter().flat_map(|&id| module.signature(id).results()) {
            if let ValType::Ref(RefType { nullable: false, heap_type }) = *result {
                all.push(Helper::Placeholder(heap_type));
            }
        }
        let (first, mut ids) = (FuncId(module.functions.len() as u32), FxHashMap::default());
        all.retain(|&helper| !ids.contains_key(&helper) && ids.insert(helper, module.reserve_function()).is_none());
        Self { ids, reserved: (first, all), private_tag: module.tags.len() as u32 }
    }

    pub fn id(&self, helper: Helper) -> FuncId {
        self.ids[&helper]
    }

    /// Defines the helpers that are called, and returns whether one of them has several results.
    pub fn define(&self, module: &mut Module, buffer: &Buffer, mut uses_private_tag: bool) -> Result<bool, Error> {
        let (first, helpers) = &self.reserved;
        let mut called = BTreeMap::new();
        for (caller, body) in module.bodies() {
            for callee in body.uses().direct_callees() {
                if let Some(&helper) = callee.0.checked_sub(first.0).and_then(|position| helpers.get(position as usize))
                {
                    called.entry(callee).or_insert((helper, caller));
                }
            }
        }
        let placeholder_ids = self
            .ids
            .iter()
            .filter_map(|(helper, &id)| if let Helper::Placeholder(ty) = *helper { Some((ty, id)) } else { None });
        let mut placeholders = Placeholders::new(placeholder_ids.collect(), self.private_tag);
        let mut side_tables = FxHashMap::default();
        for (&id, &(helper, caller)) in &called {
            match helper {
                Helper::Push(..) | Helper::Pop(..) => self.define_for_numbers(module, buffer, helper),
                Helper::PushReference(..) | Helper::PopReference(..) if module.functions[id].body().is_some() => {}
                Helper::PushReference(ty, staleness) | Helper::PopReference(ty, staleness) => {
                    let handles = [Helper::Push(side_table::HANDLE, 1), Helper::Pop(side_table::HANDLE, 1)];
                    handles.into_iter().for_each(|helper| self.define_for_numbers(module, buffer, helper));
                    let ids = [Helper::PushReference(ty, staleness), Helper::PopReference(ty, staleness)]
                        .map(|helper| self.id(helper));
                    let side_table =
                        side_tables.entry(staleness).or_insert_with(|| SideTable::link(module, buffer, staleness));
                    side_table.link_type(module, ty, ids, handles.map(|helper| self.id(helper)));
                }
                Helper::Placeholder(ty) => {
                    placeholders
                        .define(module, ty)
                        .ok_or_else(|| Error::UninhabitedResult { function: module.display_name(caller) })?;
                }
            }
        }
        uses_private_tag |= placeholders.uses_private_tag;
        if uses_private_tag {
            let ty = module.types.intern(&[], &[]);
            module.tags.push(Tag { ty, import: None });
        }
        Ok(called.values().any(|(helper, _)| matches!(helper, Helper::Pop(_, 2..))))
    }

    fn define_for_numbers(&self, module: &mut Module, buffer: &Buffer, helper: Helper) {
        let (name, signature, body) = match helper {
            Helper::Push(ty, count) => {
                let fields: Vec<_> = (0..count as u32).map(|local| (local, ty)).collect();
                let body = Body::generate(&[buffer.pointer], |code| buffer.push(code, count as u32, &fields));
                (format!("push_{ty:?}x{count}"), module.types.intern(&vec![ty; count], &[]), body)
            }
            Helper::Pop(ty, count) => {
                let body =
                    Body::generate(&[buffer.pointer], |code| buffer.pop(code, 0, &vec![(0, ty); count], |_, _| {}));
                (format!("pop_{ty:?}x{count}"), module.types.intern(&[], &vec![ty; count]), body)
            }
            _ => unreachable!("it moves no numbers"),
        };
        module.fill_function(self.id(helper), format!("fermata.{}", name.to_lowercase()), signature, body);
    }
}

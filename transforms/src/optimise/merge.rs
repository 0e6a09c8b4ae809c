//! Merges functions that have the same type and the same bytes.
//!
//! A C function pointer is an index in a table, and each function keeps its own, so pointers to
//! merged functions still differ.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::reach;
use crate::Options;
use crate::analyse::{CallGraph, Patterns};
use crate::module::{Definition, Function, Module};

pub fn merge(module: &mut Module, options: &Options) {
    let inert = options.skip_instrumentation.then(|| reach::inert(module, &CallGraph::new(module), None));
    let named = [&options.add, &options.remove, &options.only, &options.optimise.no_inline];
    let mut named = named.map(|list| Patterns::new(list));
    let mut is_singled_out = |function: &Function| {
        let name = function.name.as_deref().unwrap_or("");
        !function.annotations.is_empty()
            || !function.attributes.is_empty()
            || named.iter_mut().any(|list| !list.is_empty() && list.matches_function(name))
    };

    let mut first_of_kind = FxHashMap::default();
    let mut merged = Vec::new();
    for (id, body) in module.bodies() {
        let function = &module.functions[id];
        // A trap in a merged function would show the other one's file and line.
        let has_debug_info = !body.origins().is_empty();
        if has_debug_info || inert.as_ref().is_some_and(|inert| !inert[id]) || is_singled_out(function) {
            continue;
        }
        match first_of_kind.entry((module.types.canonical(function.ty), body.bytes(), body.annotations())) {
            Entry::Occupied(first) => merged.push((id, *first.get())),
            Entry::Vacant(slot) => _ = slot.insert(id),
        }
    }
    for (id, survivor) in merged {
        module.functions[id].definition = Definition::MergedInto(survivor);
    }
}

//! Lets a rewind notice that it has entered another function than the one that unwound.
//!
//! The host chooses that function when it calls an export, and when it changes a slot of a table. So each function
//! that it can choose adds a large number of its own to the number of its site, and traps on popping any other. The
//! normal path pays nothing.

use rustc_hash::FxHashMap;

use super::AbiSettings;
use crate::Globals;
use crate::analysis::{Analysis, Control, Source};
use crate::ir::{FuncId, Module};

/// The instrumented functions that the host can enter, unless it can enter only one and so cannot be mistaken.
pub fn needed_by(module: &Module, analysis: &Analysis, settings: &AbiSettings) -> Vec<FuncId> {
    let is_open = analysis.graph.targets.contents(Source::Reference).open;
    let mut entries: Vec<_> = module
        .exported_functions()
        .chain(module.referenced_functions().filter(|_| is_open || settings.asserts))
        .collect();
    entries.retain(|&id| analysis.is_instrumented(id));
    entries.sort_unstable();
    entries.dedup();
    let is_driven = module.function_imports().all(|(_, import)| import.module != Control::MODULE);
    let has_neighbours = settings.globals != Globals::Private && is_driven;
    if entries.len() > 1 || is_open || has_neighbours { entries } else { Vec::new() }
}

pub fn assign(module: &Module, functions: &[FuncId]) -> FxHashMap<FuncId, i32> {
    let mut next = 0x1000_0000 + salt(module, functions.iter().copied());
    let assign = |&id: &FuncId| {
        let calls: u32 =
            module.functions[id].body().iter().flat_map(|body| &body.uses().calls).map(|call| call.1).sum();
        next += calls as i32;
        (id, next - calls as i32)
    };
    functions.iter().map(assign).collect()
}

/// A number below 2^29 that depends on the module, so that another module is unlikely to have the same.
pub fn salt(module: &Module, functions: impl Iterator<Item = FuncId>) -> i32 {
    let bytes = functions.filter_map(|id| module.functions[id].body()).flat_map(|body| body.bytes());
    let hash = bytes.fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    (hash.wrapping_mul(0x9e37_79b9) >> 3) as i32
}

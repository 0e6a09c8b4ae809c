//! Removes the functions that nothing can call. Imports stay, since hosts may link them by position.

use wasm_encoder::ExportKind;

use super::reach::flood;
use crate::ir::{Definition, FuncId, Module};

/// The functions that are named outside the code, with repeats.
pub fn roots(module: &Module) -> impl Iterator<Item = FuncId> {
    let exports = module.exports.iter().filter(|export| export.kind == ExportKind::Func);
    exports.map(|export| FuncId(export.index)).chain(module.start).chain(module.functions_in_constants())
}

pub fn remove(module: &mut Module) {
    let mentions = |id| {
        let uses = module.functions[id].body().map(|body| body.uses());
        uses.into_iter().flat_map(|uses| uses.direct_callees().chain(uses.references.iter().copied()))
    };
    let used = flood(module, roots(module), mentions);
    for id in module.functions.ids() {
        if !used[id] && module.functions[id].body().is_some() {
            module.functions[id].definition = Definition::Removed;
        }
    }
}

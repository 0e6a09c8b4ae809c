//! Changes a module's exports to what the wasmtime driver needs. Stored snapshots rely on these names.
//!
//! Mutable globals and memories are exported under private names, for switching C stacks and for
//! snapshots. Exports that can suspend move to private names: an ordinary import that looked one up
//! and called it would put a native frame in the way of the unwind.

use wasm_encoder::ExportKind;

use crate::analysis::Analysis;
use crate::ir::{Export, FuncId, Module};

/// Followed by the index of a mutable global that holds a number.
pub const GLOBAL_PREFIX: &str = "fermata.host.global:";
/// Followed by the index of a memory.
pub const MEMORY_PREFIX: &str = "fermata.host.memory:";
/// Followed by the name of an export that can suspend.
pub const SUSPENDING_PREFIX: &str = "fermata.host.call:";

pub(crate) fn add(module: &mut Module, analysis: &Analysis) {
    for export in &mut module.exports {
        if export.kind == ExportKind::Func && analysis.reason(FuncId(export.index)).is_some() {
            export.name = format!("{SUSPENDING_PREFIX}{}", export.name).into();
        }
    }
    let private = |prefix, kind, index| Export { name: format!("{prefix}{index}").into(), kind, index };
    let numbers =
        (0..).zip(&module.globals).filter(|(_, global)| global.ty.mutable && !global.ty.val_type.is_reference());
    module.exports.extend(numbers.map(|(index, _)| private(GLOBAL_PREFIX, ExportKind::Global, index)));
    module
        .exports
        .extend((0..module.memories.len() as u32).map(|index| private(MEMORY_PREFIX, ExportKind::Memory, index)));
}

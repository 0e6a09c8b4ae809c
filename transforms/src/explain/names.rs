//! What functions and types are called, and finding a function by any of its names.

use wasm_encoder::{ExportKind, HeapType, ValType};

use super::api::FunctionInfo;
use crate::analysis::Patterns;
use crate::ir::{FuncId, Module, PerFunction, TypeId};

pub fn describe(module: &Module) -> PerFunction<FunctionInfo> {
    let names = module.display_names();
    let describe = |id| {
        let import = module.functions[id].import().map(|import| (import.module.to_owned(), import.name.to_owned()));
        FunctionInfo::new(id, names[id].to_string(), import)
    };
    let mut functions: PerFunction<_> = module.functions.ids().map(describe).collect();
    for export in module.exports.iter().filter(|export| export.kind == ExportKind::Func) {
        functions[FuncId(export.index)].exports.push(export.name.to_string());
    }
    functions
}

/// Tries the spellings from the most exact to the least, and stops at the first that matches anything.
pub fn find<'f>(functions: &'f [FunctionInfo], query: &str) -> Vec<&'f FunctionInfo> {
    let entries = [query.to_owned()];
    let mut pattern = Patterns::new(&entries);
    let query = query.trim();
    let mut by_symbol = |function: &FunctionInfo| pattern.matches_loosely(&function.symbol);
    let mut by_interface = |function: &FunctionInfo| {
        function.exports.iter().chain(function.import.as_ref().map(|(_, name)| name)).any(|name| name == query)
    };
    let mut pattern = Patterns::new(&entries);
    let mut by_source_name = |function: &FunctionInfo| {
        let name = function.name();
        let parameters = name.match_indices('(').map(|(start, _)| &name[..start]);
        parameters.chain([name.as_str()]).any(|name| pattern.matches_loosely(name))
    };
    let index = query.strip_prefix("function[").and_then(|rest| rest.strip_suffix(']')).unwrap_or(query).parse();
    let mut by_index = |function: &FunctionInfo| index == Ok(function.index);
    // clang renames `main`, and its user does not know.
    let mut as_main = |function: &FunctionInfo| {
        query == "main" && matches!(function.symbol.as_str(), "__original_main" | "__main_argc_argv" | "__main_void")
    };

    let spellings: [&mut dyn FnMut(&FunctionInfo) -> bool; 5] =
        [&mut by_symbol, &mut by_interface, &mut by_source_name, &mut by_index, &mut as_main];
    let mut matches =
        spellings.into_iter().map(|matches| functions.iter().filter(|function| matches(function)).collect());
    matches.find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default()
}

/// A function type as `(i32, f64) -> i32`.
pub fn signature(module: &Module, ty: TypeId) -> String {
    let list = |types: &[ValType]| types.iter().map(value_type).collect::<Vec<_>>().join(", ");
    let signature = module.types.signature(ty);
    match signature.results() {
        [result] => format!("({}) -> {}", list(signature.params()), value_type(result)),
        results => format!("({}) -> ({})", list(signature.params()), list(results)),
    }
}

fn value_type(ty: &ValType) -> String {
    let ValType::Ref(reference) = ty else { return format!("{ty:?}").to_lowercase() };
    let heap = match reference.heap_type {
        HeapType::Abstract { ty, .. } => format!("{ty:?}").to_lowercase(),
        HeapType::Concrete(index) | HeapType::Exact(index) => index.to_string(),
    };
    format!("(ref {}{heap})", if reference.nullable { "null " } else { "" })
}

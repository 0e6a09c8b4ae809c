//! What `wasm-opt` and `wasm-metadce` print for their caller to read.

use serde_json::json;
use wasm_fermata::wasm_opt::CommandLine;
use wasm_fermata::{Output, Renamed};

use crate::job;
use crate::terminal::printable;

/// Binaryen's table of new names became JSON shortly before this release. The emcc of that time reads both forms.
const RELEASE_WITH_JSON: u32 = 130;

/// `release` is the one of Binaryen that the caller expects.
pub fn all(line: &CommandLine, output: &Output, release: u32) -> anyhow::Result<String> {
    let mut lines = Vec::new();
    if line.minifies() {
        lines.extend(new_names(&output.report.renamed, release));
    }
    if line.is_verbose() {
        lines.extend(job::causes(&output.report).map(|cause| format!("[asyncify] {cause}")));
    }
    lines.extend(output.report.unused_nodes.iter().map(|name| format!("unused: {name}")));
    let mut lines: String = lines.iter().map(|line| printable(line) + "\n").collect();
    if line.print_function_map {
        lines += &function_map(output);
    }
    Ok(if line.print { lines + &wasmprinter::print_bytes(&output.wasm)? } else { lines })
}

pub fn function_map(output: &Output) -> String {
    let line = |(index, name): (usize, &Option<String>)| {
        format!("{index}:{}\n", name.as_deref().map_or_else(|| index.to_string(), printable))
    };
    output.names.iter().enumerate().map(line).collect()
}

fn new_names(renamed: &[Renamed], release: u32) -> Vec<String> {
    if release >= RELEASE_WITH_JSON {
        let (imports, exports): (Vec<_>, Vec<_>) = renamed.iter().partition(|name| name.module.is_some());
        let imports: Vec<_> = imports.iter().map(|name| json!([name.module, name.old, name.new])).collect();
        let exports: Vec<_> = exports.iter().map(|name| json!([name.old, name.new])).collect();
        return vec![json!({ "imports": imports, "exports": exports }).to_string()];
    }
    let mut lines: Vec<_> = renamed.iter().map(|name| format!("{} => {}", name.old, name.new)).collect();
    // An import and an export may share both names.
    lines.sort();
    lines.dedup();
    lines
}

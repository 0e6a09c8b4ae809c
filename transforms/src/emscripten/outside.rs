//! Removes what neither the module nor its host uses, as Binaryen's `wasm-metadce` does.
//!
//! The host's part of the graph is given. An export is used if a used node stands for it, and a node is used if it
//! stands for a used import. Tables, memories, tags and whatever a segment or an initialiser names always stay.

use rustc_hash::{FxHashMap, FxHashSet};
use wasm_encoder::ExportKind;
use wasmparser::Operator;

use super::api::OutsideNode;
use crate::analysis::FunctionSet;
use crate::ir::{Definition, FuncId, GlobalSource, Import, Module};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Vertex<'v> {
    Node(&'v str),
    Export(&'v str),
    Import(&'v str, &'v str),
    Function(FuncId),
    Global(u32),
}

impl<'v> Vertex<'v> {
    /// The loader finds the address of a symbol by looking that symbol up in `env`.
    fn of_import(import: &Import<'v>) -> Self {
        let is_address = ["GOT.func", "GOT.mem"].contains(&import.module);
        Self::Import(if is_address { "env" } else { import.module }, import.name)
    }
}

/// Returns the names of the unused nodes. Debug info may name any global, so then `keeps_globals`.
pub fn remove_unreached(module: &mut Module, nodes: &[OutsideNode], keeps_globals: bool) -> Vec<String> {
    let reached = reached(module, nodes, keeps_globals);
    let unused = nodes.iter().filter(|node| !reached.contains(&Vertex::Node(&node.name)));
    let unused = unused.map(|node| node.name.clone()).collect();
    let exports: Vec<_> = module.exports.iter().map(|export| reached.contains(&Vertex::Export(&export.name))).collect();
    let functions: Vec<_> = module.functions.ids().filter(|&id| !reached.contains(&Vertex::Function(id))).collect();
    let globals: Vec<_> =
        (0..module.globals.len()).filter(|&id| !reached.contains(&Vertex::Global(id as u32))).collect();

    let mut stays = exports.into_iter();
    module.exports.retain(|_| stays.next() == Some(true));
    functions.into_iter().for_each(|id| module.functions[id].definition = Definition::Removed);
    globals.into_iter().for_each(|id| module.globals[id].source = GlobalSource::Removed);
    // An export or an initialiser may have been all that allowed a `ref.func`.
    let mut declared: FunctionSet = module.exported_functions().chain(module.functions_in_constants()).collect();
    let references = module.bodies().flat_map(|(_, body)| &body.uses().references);
    module.declare_references(references.copied().filter(|&function| declared.insert(function)).collect());
    unused
}

fn reached<'v>(module: &'v Module, nodes: &'v [OutsideNode], keeps_globals: bool) -> FxHashSet<Vertex<'v>> {
    let mut edges = FxHashMap::<Vertex, Vec<Vertex>>::default();
    for node in nodes {
        let uses = node.reaches.iter().map(|name| Vertex::Node(name)).chain(node.export.as_deref().map(Vertex::Export));
        edges.entry(Vertex::Node(&node.name)).or_default().extend(uses);
        if let Some((from, name)) = &node.import {
            edges.entry(Vertex::Import(from, name)).or_default().push(Vertex::Node(&node.name));
        }
    }
    for export in &module.exports {
        edges.entry(Vertex::Export(&export.name)).or_default().extend(match export.kind {
            ExportKind::Func => Some(Vertex::Function(FuncId(export.index))),
            ExportKind::Global => Some(Vertex::Global(export.index)),
            _ => None,
        });
    }

    let mut pending: Vec<_> = nodes.iter().filter(|node| node.is_root).map(|node| Vertex::Node(&node.name)).collect();
    pending.extend(module.functions_in_constants().chain(module.start).map(Vertex::Function));
    pending.extend((0..module.globals.len() as u32).filter(|_| keeps_globals).map(Vertex::Global));
    for operator in module.constants().flat_map(|constant| constant.operators()) {
        if let Operator::GlobalGet { global_index } = operator {
            pending.push(Vertex::Global(global_index));
        }
    }
    let imports = (module.tables.iter().map(|table| &table.import))
        .chain(module.memories.iter().map(|memory| &memory.import))
        .chain(module.tags.iter().map(|tag| &tag.import));
    pending.extend(imports.flatten().map(Vertex::of_import));

    let mut reached = FxHashSet::default();
    while let Some(vertex) = pending.pop() {
        match vertex {
            _ if !reached.insert(vertex) => {}
            Vertex::Function(id) => {
                pending.extend(module.functions[id].import().map(Vertex::of_import));
                if let Some(uses) = module.functions[id].body().map(|body| body.uses()) {
                    pending.extend(uses.direct_callees().chain(uses.references.iter().copied()).map(Vertex::Function));
                    pending.extend(uses.globals.iter().map(|&(global, _)| Vertex::Global(global)));
                }
            }
            Vertex::Global(id) => pending.extend(module.globals[id as usize].import().map(Vertex::of_import)),
            _ => pending.extend(edges.get(&vertex).into_iter().flatten()),
        }
    }
    reached
}

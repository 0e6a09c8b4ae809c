//! An instrumented module, compiled, with what a snapshot has to know of it.

use std::sync::OnceLock;

use wasmparser::{Operator, Parser, Payload, TypeRef, ValType};
use wasmtime::{Engine, Module};

use super::Error;
use super::snapshot::format::{self, Hash};

pub struct Compiled {
    pub module: Module,
    pub hash: Hash,
    /// Whether its state includes references.
    pub keeps_references: bool,
    wasm: Vec<u8>,
    deflated: OnceLock<Vec<u8>>,
}

impl Compiled {
    pub fn new(engine: &Engine, wasm: Vec<u8>) -> Result<Self, Error> {
        let module = Module::from_binary(engine, &wasm).map_err(Error::Wasmtime)?;
        let keeps_references = keeps_references(&wasm).map_err(crate::Error::from)?;
        Ok(Self { module, hash: format::hash(&wasm), keeps_references, wasm, deflated: OnceLock::new() })
    }

    pub fn deflated(&self) -> &[u8] {
        self.deflated.get_or_init(|| format::deflate_module(&self.wasm))
    }
}

/// Whether a global, a table or an object that a module can reach may differ from a fresh instance's.
///
/// Side tables count, since the instrumented code writes to them.
fn keeps_references(module: &[u8]) -> wasmparser::Result<bool> {
    let in_global = |ty: wasmparser::GlobalType| ty.mutable && matches!(ty.content_type, ValType::Ref(_));
    let mut keeps = false;
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    keeps |= matches!(import?.ty, TypeRef::Global(ty) if in_global(ty));
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    keeps |= in_global(global?.ty);
                }
            }
            Payload::CodeSectionEntry(body) if !keeps => {
                for operator in body.get_operators_reader()? {
                    keeps |= changes_table_or_object(&operator?);
                }
            }
            _ => {}
        }
    }
    Ok(keeps)
}

fn changes_table_or_object(operator: &Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        TableSet { .. }
            | TableGrow { .. }
            | TableFill { .. }
            | TableCopy { .. }
            | TableInit { .. }
            | StructSet { .. }
            | ArraySet { .. }
            | ArrayFill { .. }
            | ArrayCopy { .. }
            | ArrayInitData { .. }
            | ArrayInitElem { .. }
    )
}

//! Changes a module's exports to what the driver needs, before it is instrumented.
//!
//! Mutable globals and memories are exported under private names, for switching C stacks and for
//! snapshots. Exports that can suspend move to private names: an ordinary import that looked one up
//! and called it would put a native frame in the way of the unwind. A function reference cannot be
//! hidden like that, so a module that shares any is instrumented with checks.

use wasm_encoder::{ExportKind, ExportSection, RawSection};
use wasmparser::{DataKind, ExportSectionReader, ExternalKind, Operator, Parser, Payload, TypeRef, ValType};

use super::Error;
use crate::Explanation;

pub const GLOBAL_PREFIX: &str = "fermata.host.global:";
pub const MEMORY_PREFIX: &str = "fermata.host.memory:";
pub const SUSPENDING_PREFIX: &str = "fermata.host.call:";

#[derive(Default)]
pub struct Prepared {
    pub wasm: Vec<u8>,
    /// The mutable globals that hold numbers.
    pub globals: Vec<u32>,
    pub memories: u32,
    /// Whether some global could be the pointer of a stack in memory.
    pub may_have_stack: bool,
    /// Where the active data segments end.
    pub data_ends: Vec<u32>,
}

/// `input` is a valid binary, and `explanation` describes it.
pub fn prepare(input: &[u8], explanation: &Explanation) -> Result<Prepared, Error> {
    let mut builder = Builder { explanation, prepared: Prepared::default(), globals: 0, has_exports: false };
    let mut module = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(input) {
        payload.and_then(|payload| builder.section(payload, input, &mut module)).map_err(crate::Error::from)?;
    }
    if !builder.has_exports {
        return Err(Error::Unsupported("it exports nothing to call"));
    }
    let Builder { prepared, .. } = builder;
    let may_have_stack = prepared.may_have_stack && prepared.memories > 0;
    Ok(Prepared { wasm: module.finish(), may_have_stack, ..prepared })
}

struct Builder<'e> {
    explanation: &'e Explanation,
    prepared: Prepared,
    globals: u32,
    has_exports: bool,
}

impl Builder<'_> {
    fn section(&mut self, payload: Payload, input: &[u8], module: &mut wasm_encoder::Module) -> wasmparser::Result<()> {
        match &payload {
            Payload::ExportSection(section) => {
                module.section(&self.exports(section.clone())?);
                return Ok(());
            }
            Payload::ImportSection(section) => {
                for import in section.clone().into_imports() {
                    match import?.ty {
                        TypeRef::Global(ty) => self.global(ty),
                        TypeRef::Memory(_) => self.prepared.memories += 1,
                        _ => {}
                    }
                }
            }
            Payload::GlobalSection(section) => {
                for global in section.clone() {
                    self.global(global?.ty);
                }
            }
            Payload::MemorySection(section) => self.prepared.memories += section.count(),
            Payload::DataSection(section) => {
                for data in section.clone() {
                    self.data(data?)?;
                }
            }
            _ => {}
        }
        if let Some((id, range)) = payload.as_section() {
            module.section(&RawSection { id, data: &input[range] });
        }
        Ok(())
    }

    fn global(&mut self, ty: wasmparser::GlobalType) {
        if ty.mutable && !ty.content_type.is_reference_type() {
            self.prepared.globals.push(self.globals);
            self.prepared.may_have_stack |= matches!(ty.content_type, ValType::I32 | ValType::I64);
        }
        self.globals += 1;
    }

    fn data(&mut self, segment: wasmparser::Data) -> wasmparser::Result<()> {
        let DataKind::Active { memory_index: 0, offset_expr } = segment.kind else { return Ok(()) };
        if let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? {
            self.prepared.data_ends.push(value.cast_unsigned().saturating_add(segment.data.len() as u32));
        }
        Ok(())
    }

    fn exports(&mut self, section: ExportSectionReader) -> wasmparser::Result<ExportSection> {
        self.has_exports = true;
        let mut exports = ExportSection::new();
        for export in section {
            let wasmparser::Export { name, kind, index } = export?;
            let function = self.explanation.functions().get(index as usize).filter(|_| kind == ExternalKind::Func);
            let prefix = if function.is_some_and(|function| function.can_suspend) { SUSPENDING_PREFIX } else { "" };
            exports.export(&format!("{prefix}{name}"), kind.into(), index);
        }
        for &index in &self.prepared.globals {
            exports.export(&format!("{GLOBAL_PREFIX}{index}"), ExportKind::Global, index);
        }
        for index in 0..self.prepared.memories {
            exports.export(&format!("{MEMORY_PREFIX}{index}"), ExportKind::Memory, index);
        }
        Ok(exports)
    }
}

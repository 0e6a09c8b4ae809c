//! Encodes a module: renumbers functions and globals once, and records where the code went.

mod code;
mod indices;
mod metadata;
mod names;

use std::borrow::Cow;

use wasm_encoder::{
    CustomSection, DataCountSection, DataSection, ElementSection, Elements, EntityType, ExportKind, ExportSection,
    FunctionSection, GlobalSection, ImportSection, MemorySection, RawSection, Section, SectionId, StartSection,
    TableSection, TagKind, TagSection, TagType,
};

use crate::Error;
use crate::ir::{ElementItems, ElementMode, FuncId, GlobalSource, Import, Module, Place, Tag, limits};
use crate::progress::Observer;

pub use code::{CodeLayout, PlacedBody};
use indices::Indices;

/// A module that is written as far as the end of its code. The custom sections that follow may still change.
pub struct Writer {
    binary: Vec<u8>,
    indices: Indices,
    pub layout: CodeLayout,
}

impl Writer {
    /// `renumbered` sees the module with its final bodies, before anything is written.
    pub fn through_code(
        module: &mut Module,
        shorten: bool,
        observer: &Observer,
        renumbered: impl FnOnce(&mut Module),
    ) -> Result<Self, Error> {
        let indices = Indices::of(module);
        code::renumber(module, &indices, shorten, observer);
        limits::check(module)?;
        renumbered(module);

        let mut binary = wasm_encoder::Module::new().finish();
        customs(module, Place::Header, &mut binary);
        for (place, section) in declarations(module, &indices) {
            binary.extend(section);
            customs(module, place, &mut binary);
        }
        metadata::append_attributes(module, &indices, &mut binary);
        metadata::append_code_metadata(module, &indices, &mut binary);
        let layout = code::append(module, &indices, &mut binary)?;
        Ok(Self { binary, indices, layout })
    }

    /// Returns the binary, and its functions in order.
    pub fn finish(self, module: &Module) -> (Vec<u8>, Vec<FuncId>) {
        let Self { mut binary, indices, .. } = self;
        customs(module, Place::Code, &mut binary);
        data(module, &indices, &mut binary);
        customs(module, Place::Data, &mut binary);
        names::append(module, &indices, &mut binary);
        customs(module, Place::Names, &mut binary);
        (binary, indices.function_order)
    }
}

fn customs(module: &Module, place: Place, binary: &mut Vec<u8>) {
    for custom in module.customs.iter().filter(|custom| custom.place == place) {
        CustomSection { name: Cow::Borrowed(&custom.name), data: Cow::Borrowed(&custom.data) }.append_to(binary);
    }
}

/// The bytes of a section, or none if it has no entries.
fn encoded(is_empty: bool, section: &impl Section) -> Vec<u8> {
    let mut bytes = Vec::new();
    if !is_empty {
        section.append_to(&mut bytes);
    }
    bytes
}

/// The sections that precede the code.
fn declarations(module: &Module, indices: &Indices) -> [(Place, Vec<u8>); 11] {
    let types = RawSection { id: SectionId::Type.into(), data: &module.types.encode() };
    let mut functions = FunctionSection::new();
    for function in
        indices.function_order.iter().map(|&id| &module.functions[id]).filter(|function| function.import().is_none())
    {
        functions.function(indices.ty(function.ty));
    }
    let mut memories = MemorySection::new();
    for memory in module.memories.iter().filter(|memory| memory.import.is_none()) {
        memories.memory(memory.ty);
    }
    let mut tags = TagSection::new();
    for tag in module.tags.iter().filter(|tag| tag.import.is_none()) {
        tags.tag(tag_type(tag, indices));
    }
    let start = module.start.map(|start| StartSection { function_index: indices.function(start) });
    [
        (Place::Type, encoded(types.data == [0], &types)),
        (Place::Import, imports(module, indices)),
        (Place::Function, encoded(functions.is_empty(), &functions)),
        (Place::Table, tables(module, indices)),
        (Place::Memory, encoded(memories.is_empty(), &memories)),
        (Place::Tag, encoded(tags.is_empty(), &tags)),
        (Place::Global, globals(module, indices)),
        (Place::Export, exports(module, indices)),
        (Place::Start, start.map_or_else(Vec::new, |start| encoded(false, &start))),
        (Place::Element, elements(module, indices)),
        (Place::DataCount, encoded(!module.has_data_count, &DataCountSection { count: module.data.len() as u32 })),
    ]
}

fn tag_type(tag: &Tag, indices: &Indices) -> TagType {
    TagType { kind: TagKind::Exception, func_type_idx: indices.ty(tag.ty) }
}

fn imports(module: &Module, indices: &Indices) -> Vec<u8> {
    let functions = module
        .function_imports()
        .map(|(id, import)| (Some(import), EntityType::Function(indices.ty(module.functions[id].ty))));
    let tables = module.tables.iter().map(|table| (table.import.as_ref(), table.ty.into()));
    let memories = module.memories.iter().map(|memory| (memory.import.as_ref(), memory.ty.into()));
    let globals = module.globals.iter().map(|global| (global.import(), global.ty.into()));
    let tags = module.tags.iter().map(|tag| (tag.import.as_ref(), tag_type(tag, indices).into()));
    let entities = functions.chain(tables).chain(memories).chain(globals).chain(tags);
    let mut imports: Vec<(&Import, _)> = entities.filter_map(|(import, ty)| Some((import?, ty))).collect();
    imports.sort_by_key(|(import, _)| import.position);
    let mut section = ImportSection::new();
    for (import, ty) in imports {
        section.import(import.module, import.name, ty);
    }
    encoded(section.is_empty(), &section)
}

fn tables(module: &Module, indices: &Indices) -> Vec<u8> {
    let mut section = TableSection::new();
    for table in module.tables.iter().filter(|table| table.import.is_none()) {
        match &table.init {
            Some(init) => section.table_with_init(table.ty, &indices.constant(init)),
            None => section.table(table.ty),
        };
    }
    encoded(section.is_empty(), &section)
}

fn globals(module: &Module, indices: &Indices) -> Vec<u8> {
    let mut section = GlobalSection::new();
    for global in &module.globals {
        if let GlobalSource::Init(init) = &global.source {
            section.global(global.ty, &indices.constant(init));
        }
    }
    encoded(section.is_empty(), &section)
}

fn exports(module: &Module, indices: &Indices) -> Vec<u8> {
    let mut section = ExportSection::new();
    for export in &module.exports {
        let index = match export.kind {
            ExportKind::Func => indices.function(FuncId(export.index)),
            ExportKind::Global => indices.global(export.index),
            _ => export.index,
        };
        section.export(&export.name, export.kind, index);
    }
    encoded(section.is_empty(), &section)
}

fn elements(module: &Module, indices: &Indices) -> Vec<u8> {
    let mut section = ElementSection::new();
    for element in &module.elements {
        let items = match &element.items {
            ElementItems::Functions(items) => {
                Elements::Functions(items.iter().map(|&id| indices.function(id)).collect())
            }
            ElementItems::Expressions(ty, items) => {
                Elements::Expressions(*ty, items.iter().map(|item| indices.constant(item)).collect())
            }
        };
        match &element.mode {
            ElementMode::Passive => section.passive(items),
            ElementMode::Declared => section.declared(items),
            ElementMode::Active { table, offset } => section.active(*table, &indices.constant(offset), items),
        };
    }
    encoded(section.is_empty(), &section)
}

fn data(module: &Module, indices: &Indices, binary: &mut Vec<u8>) {
    let mut section = DataSection::new();
    for segment in &module.data {
        match &segment.place {
            Some((memory, offset)) => section.active(*memory, &indices.constant(offset), segment.bytes.iter().copied()),
            None => section.passive(segment.bytes.iter().copied()),
        };
    }
    if !section.is_empty() {
        section.append_to(binary);
    }
}

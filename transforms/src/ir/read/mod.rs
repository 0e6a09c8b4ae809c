//! Validates a binary once, and decodes everything but the bodies.

mod bodies;
mod metadata;
mod names;
mod relocations;
mod text;

use rustc_hash::FxHashMap;
use wasmparser::{
    Encoding, FuncToValidate, FuncValidatorAllocations, FunctionBody, Parser, Payload, TypeRef, ValidPayload,
    Validator, ValidatorResources, WasmFeatures,
};

use crate::ir::{
    Body, Custom, Data, Definition, Element, ElementItems, ElementMode, Export, FuncId, Function, Global, GlobalSource,
    Import, Memory, Module, Place, Table, Tag, TypeId, Types, VALIDATED, limits,
};
use crate::parallel::*;
use crate::progress::{Observer, Phase, Tracker};
use crate::{Error, Warning};

pub use metadata::ATTRIBUTE_PREFIX;
pub use text::to_binary;

/// WebAssembly 3.0, and the proposals beyond it that toolchains already emit.
const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .union(WasmFeatures::LEGACY_EXCEPTIONS)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES)
    .union(WasmFeatures::COMPACT_IMPORTS);

type PendingBody<'a> = (FuncToValidate<ValidatorResources>, FunctionBody<'a>);

/// `needs_origins` sees the sections, and says whether bodies have to remember where their instructions came from.
pub fn read<'a>(
    input: &'a [u8],
    needs_origins: impl FnOnce(&Module) -> bool,
    observer: &Observer,
    warnings: &mut Vec<Warning>,
) -> Result<Module<'a>, Error> {
    if u32::try_from(input.len()).is_err() {
        return Err(Error::InputTooLarge);
    }
    let mut module = Module::default();
    let mut validator = Validator::new_with_features(FEATURES);
    let mut parser = Parser::new(0);
    parser.set_features(FEATURES);
    let mut bodies = Vec::new();
    let mut place = Place::Header;
    for payload in parser.parse_all(input) {
        let payload = payload?;
        if let Payload::Version { encoding: Encoding::Component, .. } = payload {
            return Err(Error::Component);
        }
        if let ValidPayload::Func(function, body) = validator.payload(&payload)? {
            bodies.push((function, body));
        }
        place = section(&mut module, payload, place, input, &validator)?;
    }
    relocations::discard(&mut module, warnings)?;
    let track_origins = needs_origins(&module);
    let invalid = read_bodies(&mut module, bodies, track_origins, observer).err();
    names::attach(&mut module, warnings);
    if let Some((function, error)) = invalid {
        let message = format!("in `{}`: {}", module.display_name(function), error.message());
        return Err(Error::Invalid { message, offset: error.offset() });
    }
    metadata::attach(&mut module, warnings);
    Ok(module)
}

/// Decodes a validated section, and returns the place of a custom section that follows it.
fn section<'a>(
    module: &mut Module<'a>,
    payload: Payload<'a>,
    place: Place,
    input: &'a [u8],
    validator: &Validator,
) -> Result<Place, Error> {
    Ok(match payload {
        Payload::TypeSection(section) => {
            module.types = Types::read(section, input, canonical_types(validator));
            Place::Type
        }
        Payload::ImportSection(section) => {
            // Each import is written in full, so a name that a compact section shares is repeated.
            let mut repeated_bytes = 0;
            for (position, import) in (0..).zip(section.into_imports()) {
                let wasmparser::Import { module: from, name, ty } = import?;
                repeated_bytes += from.len();
                limits::check_code_size(repeated_bytes)?;
                add_import(module, Import { module: from, name, position }, ty);
            }
            Place::Import
        }
        Payload::FunctionSection(section) => {
            // With room for those that later steps add, since growing would copy them all.
            module.functions.reserve(section.count() as usize * 9 / 8 + 256);
            for ty in section {
                module.functions.push(Function::new(TypeId(ty?), Definition::Removed));
            }
            Place::Function
        }
        Payload::TableSection(section) => {
            for table in section {
                let wasmparser::Table { ty, init } = table?;
                let init = match init {
                    wasmparser::TableInit::RefNull => None,
                    wasmparser::TableInit::Expr(init) => Some(init.into()),
                };
                module.tables.push(Table { ty: ty.try_into().expect(VALIDATED), import: None, init });
            }
            Place::Table
        }
        Payload::MemorySection(section) => {
            for ty in section {
                module.memories.push(Memory { ty: ty?.into(), import: None });
            }
            Place::Memory
        }
        Payload::TagSection(section) => {
            for tag in section {
                module.tags.push(Tag { ty: TypeId(tag?.func_type_idx), import: None });
            }
            Place::Tag
        }
        Payload::GlobalSection(section) => {
            for global in section {
                let wasmparser::Global { ty, init_expr } = global?;
                let source = GlobalSource::Init(init_expr.into());
                module.globals.push(Global { ty: ty.try_into().expect(VALIDATED), source, name: None });
            }
            Place::Global
        }
        Payload::ExportSection(section) => {
            for export in section {
                let wasmparser::Export { name, kind, index } = export?;
                module.exports.push(Export { name: name.into(), kind: kind.into(), index });
            }
            Place::Export
        }
        Payload::StartSection { func, .. } => {
            module.start = Some(FuncId(func));
            Place::Start
        }
        Payload::ElementSection(section) => {
            module.elements = section.into_iter().map(|segment| element(segment?)).collect::<Result<_, _>>()?;
            Place::Element
        }
        Payload::DataCountSection { .. } => {
            module.has_data_count = true;
            Place::DataCount
        }
        Payload::CodeSectionStart { range, .. } => {
            module.input_code = range.start as u32..range.end as u32;
            Place::Code
        }
        Payload::DataSection(section) => {
            for segment in section {
                let wasmparser::Data { kind, data, .. } = segment?;
                let place = match kind {
                    wasmparser::DataKind::Active { memory_index, offset_expr } => {
                        Some((memory_index, offset_expr.into()))
                    }
                    wasmparser::DataKind::Passive => None,
                };
                module.data.push(Data { place, bytes: data.into() });
            }
            Place::Data
        }
        Payload::CustomSection(custom) => {
            module.customs.push(Custom { name: custom.name().into(), data: custom.data().into(), place });
            if custom.name() == "name" && place >= Place::Code { Place::Names } else { place }
        }
        _ => place,
    })
}

fn canonical_types(validator: &Validator) -> Vec<TypeId> {
    let types = validator.types(0).expect(VALIDATED);
    let mut first = FxHashMap::default();
    let indices = 0..types.core_type_count_in_module();
    indices.map(|index| *first.entry(types.core_type_at_in_module(index)).or_insert(TypeId(index))).collect()
}

fn add_import<'a>(module: &mut Module<'a>, import: Import<'a>, ty: TypeRef) {
    match ty {
        TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
            module.functions.push(Function::new(TypeId(ty), Definition::Import(import)));
        }
        TypeRef::Table(ty) => {
            module.tables.push(Table { ty: ty.try_into().expect(VALIDATED), import: Some(import), init: None });
        }
        TypeRef::Memory(ty) => module.memories.push(Memory { ty: ty.into(), import: Some(import) }),
        TypeRef::Global(ty) => {
            let source = GlobalSource::Import(import);
            module.globals.push(Global { ty: ty.try_into().expect(VALIDATED), source, name: None });
        }
        TypeRef::Tag(tag) => module.tags.push(Tag { ty: TypeId(tag.func_type_idx), import: Some(import) }),
    }
}

fn element(segment: wasmparser::Element) -> wasmparser::Result<Element> {
    let mode = match segment.kind {
        wasmparser::ElementKind::Passive => ElementMode::Passive,
        wasmparser::ElementKind::Declared => ElementMode::Declared,
        wasmparser::ElementKind::Active { table_index, offset_expr } => {
            ElementMode::Active { table: table_index, offset: offset_expr.into() }
        }
    };
    let items = match segment.items {
        wasmparser::ElementItems::Functions(items) => {
            ElementItems::Functions(items.into_iter().map(|item| item.map(FuncId)).collect::<Result<_, _>>()?)
        }
        wasmparser::ElementItems::Expressions(ty, items) => {
            let items = items.into_iter().map(|item| item.map(Into::into)).collect::<Result<_, _>>()?;
            ElementItems::Expressions(ty.try_into().expect(VALIDATED), items)
        }
    };
    Ok(Element { mode, items })
}

fn read_bodies<'a>(
    module: &mut Module<'a>,
    bodies: Vec<PendingBody<'a>>,
    track_origins: bool,
    observer: &Observer,
) -> Result<(), (FuncId, wasmparser::BinaryReaderError)> {
    let tracker = Tracker::start(observer, Phase::Reading, bodies.len());
    let checked: Vec<_> = bodies
        .into_par_iter()
        .map_init(FuncValidatorAllocations::default, |allocations, (function, body)| {
            let id = FuncId(function.index);
            let uses = bodies::validate(function, &body, allocations);
            tracker.advance();
            (id, body, uses)
        })
        .collect();
    for (id, body, uses) in checked {
        let range = body.range().start as u32..body.range().end as u32;
        let body =
            Body::from_input(body.as_bytes(), track_origins.then_some(range.start), uses.map_err(|error| (id, error))?);
        module.functions[id].definition = Definition::Body(body);
        module.functions[id].input_range = Some(range);
    }
    Ok(())
}

//! Validators for bodies of a module that has changed since it was read.
//!
//! They are the source of operand-stack types. wasmparser makes them only from a binary, so this
//! writes one that declares everything under its present id and defines nothing.

use rustc_hash::FxHashMap;
use wasm_encoder::{
    DataCountSection, ElementSection, Elements, EntityType, FunctionSection, HeapType, ImportSection, RawSection,
    RefType, SectionId, ValType,
};
use wasmparser::types::CoreTypeId;
use wasmparser::{
    BinaryReader, FuncToValidate, FuncValidator, FuncValidatorAllocations, FunctionBody, Parser, Payload,
    UnpackedIndex, Validator, ValidatorResources, WasmFeatures,
};

use super::{ElementItems, FuncId, Module, VALIDATED};

/// WebAssembly 3.0, and the proposals beyond it that toolchains already emit.
pub const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .union(WasmFeatures::LEGACY_EXCEPTIONS)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES);

pub struct BodyValidators {
    resources: ValidatorResources,
    type_indices: FxHashMap<CoreTypeId, u32>,
}

impl BodyValidators {
    /// Fails if the module has no function, or has outgrown a limit of the validator.
    pub fn new(module: &Module) -> wasmparser::Result<Self> {
        let outline = outline(module);
        let mut validator = Validator::new_with_features(FEATURES);
        for payload in Parser::new(0).parse_all(&outline) {
            let payload = payload?;
            validator.payload(&payload)?;
            if matches!(payload, Payload::DataCountSection { .. }) {
                break;
            }
        }
        let types = validator.types(0).expect(VALIDATED);
        let indices = (0..module.types.all().len() as u32).rev();
        let type_indices = indices.map(|index| (types.core_type_at_in_module(index), index)).collect();
        validator.code_section_start(&(0..0))?;
        let resources = validator.code_section_entry(&FunctionBody::new(BinaryReader::new(&[], 0)))?.resources;
        Ok(Self { resources, type_indices })
    }

    pub fn of(
        &self,
        module: &Module,
        function: FuncId,
        allocations: FuncValidatorAllocations,
    ) -> FuncValidator<&ValidatorResources> {
        let ty = module.functions[function].ty.0;
        FuncToValidate { resources: &self.resources, index: function.0, ty, features: FEATURES }
            .into_validator(allocations)
    }

    /// Spells a type from a validator's stack as the module would, in canonical form.
    pub fn value_type(&self, ty: wasmparser::ValType) -> ValType {
        if let wasmparser::ValType::Ref(reference) = ty
            && let wasmparser::HeapType::Concrete(UnpackedIndex::Id(id)) = reference.heap_type()
        {
            let heap_type = HeapType::Concrete(self.type_indices[&id]);
            return ValType::Ref(RefType { nullable: reference.is_nullable(), heap_type });
        }
        ty.try_into().expect(VALIDATED)
    }
}

fn outline(module: &Module) -> Vec<u8> {
    let tables = module.tables.iter().map(|table| EntityType::Table(table.ty));
    let memories = module.memories.iter().map(|memory| EntityType::Memory(memory.ty));
    let globals = module.globals.iter().map(|global| EntityType::Global(global.ty));
    let tags = module.tags.iter().map(|tag| tag.tag_type().into());
    let mut imports = ImportSection::new();
    for ty in tables.chain(memories).chain(globals).chain(tags) {
        imports.import("", "", ty);
    }
    let mut functions = FunctionSection::new();
    for function in module.functions.iter() {
        functions.function(function.ty.0);
    }
    let mut elements = ElementSection::new();
    for element in &module.elements {
        elements.passive(match element.items {
            ElementItems::Functions(_) => Elements::Functions([][..].into()),
            ElementItems::Expressions(ty, _) => Elements::Expressions(ty, [][..].into()),
        });
    }
    let referenced = module.bodies().flat_map(|(_, body)| &body.uses().references);
    elements.declared(Elements::Functions(referenced.map(|function| function.0).collect()));

    let mut binary = wasm_encoder::Module::new();
    binary.section(&RawSection { id: SectionId::Type.into(), data: &module.types.encode() });
    binary.section(&imports).section(&functions).section(&elements);
    binary.section(&DataCountSection { count: module.data.len() as u32 });
    binary.finish()
}

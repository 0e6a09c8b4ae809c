//! Finds what each table, and each function reference, may hold.

use wasm_encoder::{CompositeInnerType, ExportKind, StorageType, ValType};

use crate::ir::{ElementItems, ElementMode, FuncId, Hierarchy, Module, TypeId};

/// Where an indirect call takes its target from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Table(u32),
    Reference,
}

/// The possible targets from one source.
#[derive(Clone, Default)]
pub struct Contents {
    /// Sorted, without repeats.
    pub functions: Vec<FuncId>,
    /// Whether it may also hold a function from outside the module.
    pub open: bool,
}

pub struct Targets {
    /// `None` for a table that may hold any reference.
    tables: Vec<Option<Contents>>,
    references: Contents,
    overwritten: Vec<bool>,
    shared_with_host: Vec<bool>,
}

impl Targets {
    pub fn new(module: &Module) -> Self {
        let mut overwritten = vec![false; module.tables.len()];
        let mut tables: Vec<_> = module.tables.iter().map(|_| Some(Contents::default())).collect();
        let mut shared_with_host = Vec::new();
        for (index, table) in (0..).zip(&module.tables) {
            let is_shared = table.import.is_some() || module.is_exported(ExportKind::Table, index);
            shared_with_host.push(is_shared);
            let is_fixed = !is_shared && !table.init.as_ref().is_some_and(|init| init.reads_global());
            let functions = table.init.iter().flat_map(|init| init.functions()).collect();
            tables[index as usize] = is_fixed.then_some(Contents { functions, open: false });
        }
        for element in &module.elements {
            let ElementMode::Active { table, .. } = element.mode else { continue };
            let table = &mut tables[table.unwrap_or(0) as usize];
            if matches!(&element.items, ElementItems::Expressions(_, items) if items.iter().any(|item| item.reads_global()))
            {
                *table = None;
            } else if let Some(contents) = table {
                contents.functions.extend(element.functions());
            }
        }

        let mut references =
            Contents { functions: module.referenced_functions().collect(), open: references_cross(module) };
        for (_, body) in module.bodies() {
            let uses = body.uses();
            uses.overwritten_tables.iter().for_each(|&table| overwritten[table as usize] = true);
            uses.overwritten_tables.iter().chain(&uses.grown_tables).for_each(|&table| tables[table as usize] = None);
        }
        if references.open {
            references.functions.extend(module.exported_functions());
        }
        for contents in tables.iter_mut().flatten().chain([&mut references]) {
            contents.functions.sort_unstable();
            contents.functions.dedup();
        }
        Self { tables, references, overwritten, shared_with_host }
    }

    pub fn contents(&self, source: Source) -> &Contents {
        match source {
            Source::Table(table) => self.tables[table as usize].as_ref().unwrap_or(&self.references),
            Source::Reference => &self.references,
        }
    }

    /// Whether the module's own code can replace an entry of the table.
    pub fn is_overwritten(&self, table: u32) -> bool {
        self.overwritten[table as usize]
    }

    pub fn is_shared_with_host(&self, table: u32) -> bool {
        self.shared_with_host[table as usize]
    }
}

/// Whether a function reference can pass between the module and its host, in either direction.
///
/// One that leaves counts too: the host can call it, with more references as arguments.
fn references_cross(module: &Module) -> bool {
    let is_function =
        |ty: &ValType| matches!(ty, ValType::Ref(ty) if module.types.hierarchy(ty.heap_type) == Hierarchy::Func);
    let in_field =
        |field: &wasm_encoder::FieldType| matches!(&field.element_type, StorageType::Val(ty) if is_function(ty));
    let in_objects = module.types.all().iter().any(|ty| match &ty.composite_type.inner {
        CompositeInnerType::Struct(object) => object.fields.iter().any(in_field),
        CompositeInnerType::Array(array) => in_field(&array.0),
        _ => false,
    });
    let in_exceptions = module.tags.iter().any(|tag| module.types.signature(tag.ty).params().iter().any(is_function));
    let carries = |ty: &ValType| is_function(ty) || ((in_objects || in_exceptions) && matches!(ty, ValType::Ref(_)));
    let signature_carries = |ty: TypeId| {
        let signature = module.types.signature(ty);
        signature.params().iter().chain(signature.results()).any(carries)
    };

    let entity_carries = |kind, index: usize| match kind {
        ExportKind::Func => signature_carries(module.functions[FuncId(index as u32)].ty),
        ExportKind::Table => carries(&ValType::Ref(module.tables[index].ty.element_type)),
        ExportKind::Global => carries(&module.globals[index].ty.val_type),
        ExportKind::Tag => signature_carries(module.tags[index].ty),
        ExportKind::Memory => false,
    };
    let any_import = |kind, is_import: &mut dyn Iterator<Item = bool>| {
        is_import.enumerate().any(|(index, is_import)| is_import && entity_carries(kind, index))
    };
    module.exports.iter().any(|export| entity_carries(export.kind, export.index as usize))
        || any_import(ExportKind::Func, &mut module.functions.iter().map(|function| function.import().is_some()))
        || any_import(ExportKind::Table, &mut module.tables.iter().map(|table| table.import.is_some()))
        || any_import(ExportKind::Global, &mut module.globals.iter().map(|global| global.import().is_some()))
        || any_import(ExportKind::Tag, &mut module.tags.iter().map(|tag| tag.import.is_some()))
}

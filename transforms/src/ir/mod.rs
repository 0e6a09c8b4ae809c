//! A validated module, in the form that every step reads and changes.
//!
//! Sections are decoded, but a body stays as bytes until a pass wants it as [`Code`]. Steps only append: a function, global or type
//! keeps its id until `write` puts imports first, leaves out what was removed, and renumbers.

mod access;
mod body;
mod byte;
mod code;
mod constant;
mod demangle;
mod features;
mod ids;
pub mod limits;
mod mentions;
pub mod read;
mod shortest;
mod skip;
mod types;
mod uses;
pub mod write;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use wasm_encoder::{ExportKind, GlobalType, MemoryType, RefType, TableType, ValType};

pub use access::{load, store};
pub use body::{Annotation, Body, OriginRun};
use body::{index_at, operator_at};
pub use code::{Address, Code, Construct, Form, Instr, Label, Local, Op, Opcode, Origin, Purity, Stack};
pub use constant::Constant;
pub use demangle::demangle;
pub use ids::{FuncId, PerFunction, TypeId};
pub use types::{Hierarchy, Types, is_defaultable, names_type, nullable, push_default};
pub use uses::{Call, Callee, Uses};

/// The reason behind each `expect` on a second reading of bytes that were validated or made here.
pub const VALIDATED: &str = "the module was validated when it was read";

#[derive(Default)]
pub struct Module<'a> {
    pub types: Types<'a>,
    pub functions: PerFunction<Function<'a>>,
    pub tables: Vec<Table<'a>>,
    pub memories: Vec<Memory<'a>>,
    pub tags: Vec<Tag<'a>>,
    pub globals: Vec<Global<'a>>,
    pub exports: Vec<Export<'a>>,
    pub start: Option<FuncId>,
    pub elements: Vec<Element>,
    pub has_data_count: bool,
    pub data: Vec<Data<'a>>,
    /// Custom sections that hold no index. Names and code metadata live on what they describe.
    pub customs: Vec<Custom<'a>>,
    /// Present if the output has a name section.
    pub names: Option<Names<'a>>,
    /// Present once the scheduler has been linked.
    pub task_buffers: Option<TaskBuffers>,
    /// The contents of the input's code section, as offsets in the input file.
    pub input_code: Range<u32>,
    /// Whether another tool may have moved the functions that the attributes for the lists mark.
    pub has_stale_attributes: bool,
}

/// What instrumented code needs to know of the scheduler's buffers, which are in the first memory.
#[derive(Clone, Copy)]
pub struct TaskBuffers {
    /// Takes the size of a frame that does not fit, and returns the position in a larger buffer.
    pub make_room: FuncId,
    /// A global that is 0 in an unwind or a rewind of the host's, if there can be such.
    pub is_switching: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Import<'a> {
    pub module: &'a str,
    pub name: &'a str,
    /// Its place in the import section, which hosts that link by position rely on.
    pub position: u32,
}

impl Import<'_> {
    /// The position of an import that a step adds: after all of the input's.
    pub const LAST: u32 = u32::MAX;
}

pub struct Function<'a> {
    pub ty: TypeId,
    pub definition: Definition<'a>,
    pub name: Option<Cow<'a, str>>,
    pub local_names: Vec<(u32, Cow<'a, str>)>,
    /// Code metadata about the function as a whole.
    pub annotations: Vec<Annotation<'a>>,
    /// The texts of its `__attribute__((annotate("TEXT")))`.
    pub attributes: BTreeSet<&'a str>,
    /// Where its body lay in the input file, without the size that precedes it.
    pub input_range: Option<Range<u32>>,
    /// Definitions are written in the order of this, and then of their ids.
    pub rank: u8,
}

#[allow(clippy::large_enum_variant, reason = "nearly every function is a body")]
pub enum Definition<'a> {
    Import(Import<'a>),
    Body(Body<'a>),
    /// Nothing mentions it any more.
    Removed,
}

pub struct Table<'a> {
    pub ty: TableType,
    pub import: Option<Import<'a>>,
    pub init: Option<Constant>,
}

pub struct Memory<'a> {
    pub ty: MemoryType,
    pub import: Option<Import<'a>>,
}

pub struct Tag<'a> {
    pub ty: TypeId,
    pub import: Option<Import<'a>>,
}

impl Memory<'_> {
    pub fn address_type(&self) -> ValType {
        if self.ty.memory64 { ValType::I64 } else { ValType::I32 }
    }
}

pub struct Global<'a> {
    pub ty: GlobalType,
    pub source: GlobalSource<'a>,
    pub name: Option<Cow<'a, str>>,
}

pub enum GlobalSource<'a> {
    Import(Import<'a>),
    Init(Constant),
    /// Nothing mentions it any more.
    Removed,
}

pub struct Export<'a> {
    pub name: Cow<'a, str>,
    pub kind: ExportKind,
    pub index: u32,
}

pub struct Element {
    pub mode: ElementMode,
    pub items: ElementItems,
}

pub enum ElementMode {
    Passive,
    Declared,
    /// `table` is `None` in the original encoding, which means table 0.
    Active {
        table: Option<u32>,
        offset: Constant,
    },
}

pub enum ElementItems {
    Functions(Vec<FuncId>),
    Expressions(RefType, Vec<Constant>),
}

pub struct Data<'a> {
    /// The memory and the offset, unless it is passive.
    pub place: Option<(u32, Constant)>,
    pub bytes: Cow<'a, [u8]>,
}

pub struct Custom<'a> {
    pub name: Cow<'a, str>,
    pub data: Cow<'a, [u8]>,
    pub place: Place,
}

/// Where a custom section goes: after this standard section, whether or not the module has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    #[default]
    Header,
    Type,
    Import,
    Function,
    Table,
    Memory,
    Tag,
    Global,
    Export,
    Start,
    Element,
    DataCount,
    Code,
    Data,
    /// After the name section.
    Names,
}

/// The ids of the parts of the name section.
pub mod subsection {
    pub const FUNCTIONS: u8 = 1;
    pub const LOCALS: u8 = 2;
    pub const LABELS: u8 = 3;
    pub const TYPES: u8 = 4;
    pub const GLOBALS: u8 = 7;
    pub const DATA: u8 = 9;
}

/// The parts of the name section that no step changes, by subsection id.
#[derive(Default)]
pub struct Names<'a> {
    pub subsections: Vec<(u8, &'a [u8])>,
}

impl<'a> Function<'a> {
    /// The attributes behind `FERMATA_BLOCKING` and `FERMATA_NONBLOCKING`.
    pub const BLOCKING: &'static str = "fermata.blocking";
    pub const NONBLOCKING: &'static str = "fermata.nonblocking";
    pub const LIST_ATTRIBUTES: [&'static str; 2] = [Self::BLOCKING, Self::NONBLOCKING];

    pub fn new(ty: TypeId, definition: Definition<'a>) -> Self {
        Self {
            ty,
            definition,
            name: None,
            local_names: Vec::new(),
            annotations: Vec::new(),
            attributes: BTreeSet::new(),
            input_range: None,
            rank: 0,
        }
    }

    pub fn has_list_attribute(&self) -> bool {
        Self::LIST_ATTRIBUTES.iter().any(|text| self.attributes.contains(text))
    }

    pub fn import(&self) -> Option<&Import<'a>> {
        match &self.definition {
            Definition::Import(import) => Some(import),
            _ => None,
        }
    }

    pub fn body(&self) -> Option<&Body<'a>> {
        match &self.definition {
            Definition::Body(body) => Some(body),
            _ => None,
        }
    }
}

impl<'a> Global<'a> {
    pub fn import(&self) -> Option<&Import<'a>> {
        match &self.source {
            GlobalSource::Import(import) => Some(import),
            _ => None,
        }
    }
}

impl Element {
    /// The functions that the segment names.
    pub fn functions(&self) -> Vec<FuncId> {
        match &self.items {
            ElementItems::Functions(functions) => functions.clone(),
            ElementItems::Expressions(_, items) => items.iter().flat_map(Constant::functions).collect(),
        }
    }
}

impl<'a> Module<'a> {
    pub fn bodies(&self) -> impl Iterator<Item = (FuncId, &Body<'a>)> {
        self.functions.entries().filter_map(|(id, function)| Some((id, function.body()?)))
    }

    /// The defined functions whose bodies pass a test.
    pub fn functions_where(&self, test: impl Fn(FuncId, &Uses) -> bool) -> Vec<FuncId> {
        self.bodies().filter(|&(id, body)| test(id, body.uses())).map(|(id, _)| id).collect()
    }

    pub fn function_imports(&self) -> impl Iterator<Item = (FuncId, &Import<'a>)> {
        self.functions.entries().filter_map(|(id, function)| Some((id, function.import()?)))
    }

    pub fn signature(&self, function: FuncId) -> &wasm_encoder::FuncType {
        self.types.signature(self.functions[function].ty)
    }

    /// The type that a call expects of its target.
    pub fn callee_type(&self, callee: Callee) -> TypeId {
        match callee {
            Callee::Direct(function) => self.functions[function].ty,
            Callee::Indirect { ty, .. } | Callee::Reference { ty } => ty,
        }
    }

    /// What messages call a function: its name, or else how it is imported or exported.
    pub fn display_name(&self, id: FuncId) -> String {
        let is_this = |export: &&Export| export.kind == ExportKind::Func && export.index == id.0;
        let has_name = self.functions[id].name.is_some() || self.functions[id].import().is_some();
        self.name_or(id, if has_name { None } else { self.exports.iter().find(is_this) }).into_owned()
    }

    /// The display name of every function, in linear time.
    pub fn display_names(&self) -> PerFunction<Cow<'_, str>> {
        let mut exports = self.functions.map(|_| None);
        for export in self.exports.iter().rev().filter(|export| export.kind == ExportKind::Func) {
            exports[FuncId(export.index)] = Some(export);
        }
        exports.entries().map(|(id, &export)| self.name_or(id, export)).collect()
    }

    fn name_or<'m>(&'m self, id: FuncId, export: Option<&'m Export>) -> Cow<'m, str> {
        let function = &self.functions[id];
        match (function.import(), function.name.as_deref().or(export.map(|export| &*export.name))) {
            (Some(import), _) => format!("{}.{}", import.module, import.name).into(),
            (None, Some(name)) => name.into(),
            (None, None) => format!("function[{}]", id.0).into(),
        }
    }

    pub fn export(&self, name: &str) -> Option<&Export<'a>> {
        self.exports.iter().find(|export| export.name == name)
    }

    pub fn is_exported(&self, kind: ExportKind, index: u32) -> bool {
        self.exports.iter().any(|export| export.kind == kind && export.index == index)
    }

    pub fn custom(&self, name: &str) -> Option<&Custom<'a>> {
        self.customs.iter().find(|custom| custom.name == name)
    }

    pub fn add_function(&mut self, name: impl Into<Cow<'a, str>>, ty: TypeId, body: Body<'a>) -> FuncId {
        let id = self.reserve_function();
        self.fill_function(id, name, ty, body);
        id
    }

    /// Adds an import, after all of the input's.
    pub fn add_import(&mut self, module: &'a str, name: &'a str, ty: TypeId) -> FuncId {
        self.functions.push(Function::new(ty, Definition::Import(Import { module, name, position: Import::LAST })))
    }

    /// Sets an id aside, so that passes in parallel can call a function that is added only if one does.
    pub fn reserve_function(&mut self) -> FuncId {
        // Any type will do that is a function's, which the first of all need not be.
        let ty = self.functions.iter().next().map_or(TypeId(0), |first| first.ty);
        self.functions.push(Function::new(ty, Definition::Removed))
    }

    /// Gives a reserved function its definition.
    pub fn fill_function(&mut self, id: FuncId, name: impl Into<Cow<'a, str>>, ty: TypeId, body: Body<'a>) {
        self.functions[id] = Function { name: Some(name.into()), ..Function::new(ty, Definition::Body(body)) };
    }

    /// Adds a mutable number that starts at zero.
    pub fn add_global(&mut self, name: impl Into<Cow<'a, str>>, val_type: ValType) -> u32 {
        self.globals.push(Global {
            ty: GlobalType { val_type, mutable: true, shared: false },
            source: GlobalSource::Init(Constant::default_of(val_type)),
            name: Some(name.into()),
        });
        self.globals.len() as u32 - 1
    }

    pub fn add_table(&mut self, element_type: RefType, minimum: u64) -> u32 {
        let ty = TableType { element_type, minimum, maximum: None, table64: false, shared: false };
        self.tables.push(Table { ty, import: None, init: None });
        self.tables.len() as u32 - 1
    }

    /// For names whose indices are about to change.
    pub fn drop_names(&mut self, subsection: u8) {
        self.names.iter_mut().for_each(|names| names.subsections.retain(|&(id, _)| id != subsection));
    }
}

//! Copies code from one of the small modules of runtime-wasm into the module, as it is asked for.
//!
//! What such a library imports says what it expects:
//!
//! | From | Becomes |
//! |---|---|
//! | `uses` | A condition. It is only ever that of an `if` without `else`, which becomes a block or nothing. |
//! | `guest` | The module's first memory or table, or what [`Bindings`] has under that name. |
//! | WASI, `asyncify` | The same import of the module. |
//! | Anything else | A function whose body the caller of [`Linker::finish_with`] makes. |

use std::convert::Infallible;

use rustc_hash::FxHashMap;
use wasm_encoder::reencode::{self, Reencode};
use wasm_encoder::{BlockType, ConstExpr, Encode, FuncType, HeapType, Instruction, RefType, ValType};
use wasmparser::Operator;

use crate::analysis::Control;
use crate::ir::{
    Body, Definition, Element, ElementItems, ElementMode, FuncId, Function, Global, GlobalSource, Import, Module,
    TypeId, VALIDATED, read,
};

pub const WASI: &str = "wasi_snapshot_preview1";

/// What a library's imports stand for.
#[derive(Default)]
pub struct Bindings {
    /// Any other is false.
    pub conditions: Vec<(&'static str, bool)>,
    pub functions: Vec<(&'static str, FuncId)>,
    pub globals: Vec<(&'static str, u32)>,
    /// What the library means by `extern`.
    pub heap_type: Option<HeapType>,
    /// Goes after the name of each copy.
    pub suffix: String,
}

pub struct Linker<'m, 'a> {
    pub module: &'m mut Module<'a>,
    library: Module<'static>,
    bindings: Bindings,
    /// The module's id for each function, global and table of the library that it has been given.
    functions: FxHashMap<FuncId, FuncId>,
    globals: FxHashMap<u32, u32>,
    tables: FxHashMap<u32, u32>,
    /// Functions of the module that await a body, each with the library's function that provides it.
    pending: Vec<(FuncId, FuncId)>,
}

impl<'m, 'a> Linker<'m, 'a> {
    /// A library is small enough to read for each link.
    pub fn new(module: &'m mut Module<'a>, library: &'static [u8], bindings: Bindings) -> Self {
        let library =
            read::read(library, |_| false, &Default::default(), &mut Vec::new()).expect("a library is a valid module");
        let (functions, globals, tables) = Default::default();
        Self { module, library, bindings, functions, globals, tables, pending: Vec::new() }
    }

    fn export(&self, name: &str) -> u32 {
        self.library.export(name).expect("the library has this export").index
    }

    /// The type of a function that the library exports, if it does.
    pub fn signature(&self, name: &str) -> Option<&FuncType> {
        Some(self.library.signature(FuncId(self.library.export(name)?.index)))
    }

    /// Makes an export of the library the definition of one of the module's functions.
    pub fn define(&mut self, function: FuncId, name: &str) {
        let source = FuncId(self.export(name));
        self.module.functions[function].definition = Definition::Removed;
        self.functions.entry(source).or_insert(function);
        self.pending.push((function, source));
    }

    /// As `define`, for a function that has no type and no name yet.
    pub fn fill(&mut self, function: FuncId, name: &str) {
        self.module.functions[function] = self.declaration(FuncId(self.export(name)));
        self.define(function, name);
    }

    pub fn function(&mut self, name: &str) -> FuncId {
        self.copy_of(FuncId(self.export(name)))
    }

    pub fn global(&mut self, name: &str) -> u32 {
        self.copy_of_global(self.export(name))
    }

    /// Copies an immutable global, or a mutable one with another initial value.
    pub fn initialise(&mut self, name: &str, value: ConstExpr) {
        let global = self.global(name);
        self.module.globals[global as usize].source = GlobalSource::Init(value.into());
    }

    /// The copy of an export of the library, if anything has needed one.
    pub fn existing(&self, name: &str) -> Option<FuncId> {
        self.functions.get(&FuncId(self.export(name))).copied()
    }

    pub fn control(&mut self, control: Control) -> FuncId {
        let is_it = |&id: &FuncId| Control::of(&self.library, id) == Some(control);
        self.copy_of(self.library.functions.ids().find(is_it).expect("the library imports this control"))
    }

    /// Writes the bodies of all that was asked for, and of all that it calls.
    pub fn finish(mut self) {
        self.finish_with(|_, import| unreachable!("nothing is bound to `{}`", import.name));
    }

    pub fn finish_with(&mut self, provide: impl Fn(&mut Self, &Import) -> Body<'a>) {
        while let Some((function, source)) = self.pending.pop() {
            let source = &self.library.functions[source];
            let body = match (source.import().cloned(), source.body().cloned()) {
                (Some(import), _) => provide(self, &import),
                (_, body) => self.specialise(&body.expect("a library is as it was read")),
            };
            self.module.define(function, body);
        }
    }

    fn name(&self, name: Option<&str>) -> Option<std::borrow::Cow<'a, str>> {
        name.map(|name| format!("fermata.{name}{}", self.bindings.suffix).into())
    }

    fn declaration(&mut self, source: FuncId) -> Function<'a> {
        let ty = self.copy_of_type(self.library.functions[source].ty);
        Function {
            name: self.name(self.library.functions[source].name.as_deref()),
            ..Function::new(ty, Definition::Removed)
        }
    }

    fn copy_of(&mut self, source: FuncId) -> FuncId {
        if let Some(&copy) = self.functions.get(&source) {
            return copy;
        }
        let declaration = self.declaration(source);
        let copy = match self.library.functions[source].import() {
            Some(import) if import.module == "guest" => bound(&self.bindings.functions, import),
            Some(import) if matches!(import.module, WASI | Control::MODULE) => {
                self.existing_import(import, declaration.ty).unwrap_or_else(|| {
                    let definition = Definition::Import(Import { position: Import::LAST, ..*import });
                    self.module.functions.push(Function { definition, ..declaration })
                })
            }
            _ => {
                let copy = self.module.functions.push(declaration);
                self.pending.push((copy, source));
                copy
            }
        };
        self.functions.insert(source, copy);
        copy
    }

    fn existing_import(&self, wanted: &Import, ty: TypeId) -> Option<FuncId> {
        let found = self.module.function_imports().find(|&(id, import)| {
            (import.module, import.name) == (wanted.module, wanted.name)
                && self.module.signature(id) == self.module.types.signature(ty)
        });
        found.map(|(id, _)| id)
    }

    fn bound_type(&self, ty: RefType) -> RefType {
        RefType {
            heap_type: self.bindings.heap_type.filter(|_| ty == RefType::EXTERNREF).unwrap_or(ty.heap_type),
            ..ty
        }
    }

    fn copy_of_type(&mut self, source: TypeId) -> TypeId {
        let signature = self.library.types.signature(source);
        let bind = |&ty: &ValType| if let ValType::Ref(ty) = ty { ValType::Ref(self.bound_type(ty)) } else { ty };
        let [params, results] =
            [signature.params(), signature.results()].map(|types| Vec::from_iter(types.iter().map(bind)));
        self.module.types.intern(&params, &results)
    }

    fn copy_of_global(&mut self, source: u32) -> u32 {
        let original = &self.library.globals[source as usize];
        let name = self.name(original.name.as_deref());
        match &original.source {
            GlobalSource::Import(import) => bound(&self.bindings.globals, import),
            GlobalSource::Removed => unreachable!("a library is as it was read"),
            GlobalSource::Init(init) => *self.globals.entry(source).or_insert_with(|| {
                self.module.globals.push(Global { ty: original.ty, source: GlobalSource::Init(init.clone()), name });
                self.module.globals.len() as u32 - 1
            }),
        }
    }

    /// A library with a table of its own has no other, and all its segments fill that.
    fn copy_of_table(&mut self, source: u32) -> u32 {
        let original = &self.library.tables[source as usize];
        if let Some(copy) = self.tables.get(&source).copied().or(original.import.as_ref().map(|_| 0)) {
            return copy;
        }
        let copy = self.module.add_table(self.bound_type(original.ty.element_type), original.ty.minimum);
        self.tables.insert(source, copy);
        for segment in std::mem::take(&mut self.library.elements) {
            let items = ElementItems::Functions(
                segment.functions().into_iter().map(|function| self.copy_of(function)).collect(),
            );
            let ElementMode::Active { offset, .. } = segment.mode else {
                unreachable!("a library's segments are active")
            };
            self.module.elements.push(Element { mode: ElementMode::Active { table: Some(copy), offset }, items });
        }
        copy
    }

    /// The value of a condition, if the instruction reads one.
    fn condition(&self, operator: &Operator) -> Option<bool> {
        let Operator::GlobalGet { global_index } = *operator else { return None };
        let import = self.library.globals[global_index as usize].import().filter(|import| import.module == "uses")?;
        Some(self.bindings.conditions.contains(&(import.name, true)))
    }

    fn specialise(&mut self, body: &Body) -> Body<'a> {
        let locals: Vec<_> =
            body.local_runs().flat_map(|(count, ty)| std::iter::repeat_n(ty, count as usize)).collect();
        let mut operators = body.operators();
        Body::assemble(&locals, |bytes| {
            while let Some(operator) = operators.next() {
                match self.condition(&operator) {
                    None => self.instruction(operator).expect(VALIDATED).encode(bytes),
                    Some(true) => {
                        operators.next();
                        Instruction::Block(BlockType::Empty).encode(bytes);
                    }
                    Some(false) => skip_construct(&mut operators),
                }
            }
        })
    }
}

fn bound<T: Copy>(bindings: &[(&str, T)], import: &Import) -> T {
    bindings
        .iter()
        .find(|(name, _)| *name == import.name)
        .unwrap_or_else(|| panic!("nothing is bound to `{}`", import.name))
        .1
}

/// Takes the next instruction, which opens a construct, and all the rest up to its `end`.
fn skip_construct<'o>(operators: &mut impl Iterator<Item = Operator<'o>>) {
    let mut depth = 0;
    for operator in operators {
        match operator {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => depth += 1,
            Operator::End if depth == 1 => return,
            Operator::End => depth -= 1,
            _ => {}
        }
    }
}

impl Reencode for Linker<'_, '_> {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.copy_of(FuncId(index)).0)
    }

    fn global_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.copy_of_global(index))
    }

    fn table_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.copy_of_table(index))
    }

    fn type_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.copy_of_type(TypeId(index)).0)
    }

    fn heap_type(&mut self, ty: wasmparser::HeapType) -> Result<HeapType, reencode::Error> {
        Ok(self.bound_type(RefType { nullable: true, heap_type: ty.try_into()? }).heap_type)
    }
}

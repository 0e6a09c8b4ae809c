//! Copies functions of the scheduler's core into a guest, as they are asked for.

use std::convert::Infallible;

use rustc_hash::FxHashMap;
use wasm_encoder::reencode::{self, Reencode};
use wasm_encoder::{BlockType, FuncType};
use wasmparser::Operator;

use super::imports::{Uses, WASI};
use crate::TaskFailure;
use crate::analysis::Control;
use crate::ir::read;
use crate::ir::{
    Body, BodyBuilder, Definition, FuncId, Function, Global, GlobalSource, Import, Module, TypeId, VALIDATED,
};

/// The scheduler as a module of its own. It is small enough to read for each link.
pub fn read_core() -> Module<'static> {
    read::read(wasm_fermata_runtime::CORE, |_| false, &Default::default(), &mut Vec::new())
        .expect("the core is a valid module")
}

pub struct Linker<'m, 'a> {
    pub module: &'m mut Module<'a>,
    core: &'m Module<'static>,
    uses: Uses,
    stack_pointer: Option<u32>,
    /// The guest's id for each function and global of the core that it has been given.
    functions: FxHashMap<FuncId, FuncId>,
    globals: FxHashMap<u32, u32>,
    /// Functions of the guest that await a body, each with the core's function that provides it.
    pending: Vec<(FuncId, FuncId)>,
}

impl<'m, 'a> Linker<'m, 'a> {
    pub fn new(module: &'m mut Module<'a>, core: &'m Module<'static>, uses: Uses, stack_pointer: Option<u32>) -> Self {
        let (functions, globals) = Default::default();
        Self { module, core, uses, stack_pointer, functions, globals, pending: Vec::new() }
    }

    fn export(&self, name: &str) -> u32 {
        self.core.export(name).expect("the core has this export").index
    }

    /// The type of a function that the core exports, if it does.
    pub fn signature(&self, name: &str) -> Option<&'m FuncType> {
        Some(self.core.signature(FuncId(self.core.export(name)?.index)))
    }

    /// Makes an export of the core the definition of one of the guest's functions.
    pub fn define(&mut self, function: FuncId, name: &str) {
        self.module.functions[function].definition = Definition::Removed;
        self.pending.push((function, FuncId(self.export(name))));
    }

    pub fn function(&mut self, name: &str) -> FuncId {
        self.copy_of(FuncId(self.export(name)))
    }

    pub fn global(&mut self, name: &str) -> u32 {
        self.copy_of_global(self.export(name))
    }

    pub fn control(&mut self, control: Control) -> FuncId {
        let is_it = |&id: &FuncId| Control::of(self.core, id) == Some(control);
        self.copy_of(self.core.functions.ids().find(is_it).expect("the core imports every control"))
    }

    /// Writes the bodies of all that was asked for, and of all that it calls.
    pub fn finish(mut self) {
        while let Some((function, source)) = self.pending.pop() {
            let body = match &self.core.functions[source].definition {
                Definition::Import(message) => self.stop_with(message),
                Definition::Body(body) => self.specialise(body),
                Definition::MergedInto(_) | Definition::Removed => unreachable!("the core is as it was read"),
            };
            self.module.functions[function].definition = Definition::Body(body);
        }
    }

    fn copy_of(&mut self, source: FuncId) -> FuncId {
        if let Some(&copy) = self.functions.get(&source) {
            return copy;
        }
        let original = &self.core.functions[source];
        let ty = self.copy_of_type(original.ty);
        let name = original.name.as_ref().map(|name| format!("fermata.{name}").into());
        let copy = match original.import().filter(|import| matches!(import.module, WASI | Control::MODULE)) {
            Some(import) => self.existing_import(import, ty).unwrap_or_else(|| {
                let definition = Definition::Import(Import { position: Import::LAST, ..*import });
                self.module.functions.push(Function { name, ..Function::new(ty, definition) })
            }),
            None => {
                let copy = self.module.functions.push(Function { name, ..Function::new(ty, Definition::Removed) });
                self.pending.push((copy, source));
                copy
            }
        };
        self.functions.insert(source, copy);
        copy
    }

    fn existing_import(&self, wanted: &Import, ty: TypeId) -> Option<FuncId> {
        let mut imports = self.module.function_imports();
        let found = imports.find(|&(id, import)| {
            (import.module, import.name) == (wanted.module, wanted.name)
                && self.module.signature(id) == self.module.types.signature(ty)
        });
        found.map(|(id, _)| id)
    }

    fn copy_of_type(&mut self, source: TypeId) -> TypeId {
        let signature = self.core.types.signature(source);
        self.module.types.intern(signature.params(), signature.results())
    }

    fn copy_of_global(&mut self, source: u32) -> u32 {
        let original = &self.core.globals[source as usize];
        let GlobalSource::Init(init) = &original.source else {
            return self.stack_pointer.expect("the core touches the stack pointer only if there is one");
        };
        *self.globals.entry(source).or_insert_with(|| {
            let name = original.name.as_ref().map(|name| format!("fermata.{name}").into());
            self.module.globals.push(Global { ty: original.ty, source: GlobalSource::Init(init.clone()), name });
            self.module.globals.len() as u32 - 1
        })
    }

    /// The value of a condition that the core imports from `uses`, if the instruction reads one.
    fn condition(&self, operator: &Operator) -> Option<bool> {
        let Operator::GlobalGet { global_index } = *operator else { return None };
        let import = self.core.globals[global_index as usize].import().filter(|import| import.module == "uses")?;
        Some(match import.name {
            "stack" => self.uses.stack,
            "spawn" => self.uses.spawn,
            "waits" => self.uses.waits,
            "timers" => self.uses.timers,
            "descriptors" => self.uses.descriptors,
            "host_calls" => self.uses.host_calls,
            other => unreachable!("the core imports an unknown condition, `{other}`"),
        })
    }

    /// Renumbers a body. An `if` on a condition, which has no `else`, becomes a block or nothing.
    fn specialise(&mut self, body: &Body) -> Body<'a> {
        let mut builder = BodyBuilder::default();
        let mut operators = body.instructions().map(|(operator, _)| operator);
        while let Some(operator) = operators.next() {
            match self.condition(&operator) {
                None => builder.encode(&self.instruction(operator).expect(VALIDATED)),
                Some(true) => {
                    operators.next();
                    builder.code().block(BlockType::Empty);
                }
                Some(false) => skip_construct(&mut operators),
            }
        }
        builder.finish(&body.locals())
    }

    /// A body that prints a message of the core, which is the name of an import, and exits.
    fn stop_with(&mut self, message: &Import) -> Body<'a> {
        let failure = match message.module {
            "deadlock" => TaskFailure::Deadlock,
            "overflow" => TaskFailure::Overflow,
            _ => TaskFailure::Misuse,
        };
        let [say, stop] = ["link.say", "link.stop"].map(|name| self.function(name));
        Body::generate(&[], |code| {
            for text in format!("fermata: {}\n", message.name).as_bytes().chunks(8) {
                code.i64_const(text.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte))).call(say.0);
            }
            code.i32_const(failure.exit_code()).call(stop.0);
        })
    }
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

    fn type_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.copy_of_type(TypeId(index)).0)
    }
}

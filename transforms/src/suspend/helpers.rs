//! The functions that instrumented code shares, each added when it is first wanted.
//!
//! Functions are instrumented in parallel, so they leave gaps for the indices of helpers. Filling
//! the gaps in the order of the functions makes the output the same for any number of threads.

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, Encode, HeapType, RefType, ValType};

use super::buffer::Buffer;
use super::placeholders::Placeholders;
use super::side_table::{SideTable, Staleness};
use crate::ir::{Body, BodyBuilder, FuncId, Module, Tag, TypeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Helper {
    /// Takes this many numbers of one type.
    Push(ValType, usize),
    /// Returns them.
    Pop(ValType, usize),
    PushReference(RefType, Staleness),
    PopReference(RefType, Staleness),
}

/// An immediate that a body is still waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Late {
    Helper(Helper),
    /// A function that returns some reference of this type that is not null.
    Placeholder(HeapType),
    /// The block type that has the results of this type, and no parameters.
    ResultsOf(TypeId),
    /// A tag without payload that only added code throws.
    PrivateTag,
}

pub struct Unfinished<'a> {
    pub declarations: Vec<u8>,
    /// The instructions alone.
    pub body: Body<'a>,
    /// The gaps, by their offset from the first instruction.
    pub late: Vec<(u32, Late)>,
}

/// A placeholder was wanted for a type that has no value.
pub struct Uninhabited;

pub struct Helpers {
    buffer: Buffer,
    functions: FxHashMap<Helper, FuncId>,
    /// The bytes for each gap.
    immediates: FxHashMap<Late, Vec<u8>>,
    side_tables: FxHashMap<Staleness, SideTable>,
    placeholders: Placeholders,
    private_tag: Option<u32>,
}

impl Helpers {
    pub fn new(buffer: Buffer) -> Self {
        let (functions, immediates) = Default::default();
        Self {
            buffer,
            functions,
            immediates,
            side_tables: FxHashMap::default(),
            placeholders: Placeholders::default(),
            private_tag: None,
        }
    }

    pub fn uses_multi_value(&self) -> bool {
        self.functions.keys().any(|helper| matches!(helper, Helper::Pop(_, 2..)))
    }

    /// Finds or adds a helper.
    pub fn function(&mut self, module: &mut Module, helper: Helper) -> FuncId {
        if let Some(&function) = self.functions.get(&helper) {
            return function;
        }
        let function = match helper {
            Helper::Push(ty, count) => self.add_push(module, ty, count),
            Helper::Pop(ty, count) => self.add_pop(module, ty, count),
            Helper::PushReference(ty, staleness) => {
                let push = self.function(module, Helper::Push(super::side_table::HANDLE, 1));
                self.side_table(module, staleness).add_push(module, ty, push)
            }
            Helper::PopReference(ty, staleness) => {
                let pop = self.function(module, Helper::Pop(super::side_table::HANDLE, 1));
                self.side_table(module, staleness).add_pop(module, ty, pop)
            }
        };
        self.functions.insert(helper, function);
        function
    }

    fn side_table(&mut self, module: &mut Module, staleness: Staleness) -> &mut SideTable {
        self.side_tables.entry(staleness).or_insert_with(|| SideTable::new(module, &self.buffer, staleness))
    }

    fn add_push(&self, module: &mut Module, ty: ValType, count: usize) -> FuncId {
        let fields: Vec<_> = (0..count as u32).map(|local| (local, ty)).collect();
        let body = Body::generate(&[self.buffer.pointer], |code| self.buffer.push(code, count as u32, &fields));
        let signature = module.types.intern(&vec![ty; count], &[]);
        module.add_function(format!("fermata.push_{ty:?}x{count}").to_lowercase(), signature, body)
    }

    fn add_pop(&self, module: &mut Module, ty: ValType, count: usize) -> FuncId {
        let body =
            Body::generate(&[self.buffer.pointer], |code| self.buffer.pop(code, 0, &vec![(0, ty); count], |_, _| {}));
        let signature = module.types.intern(&[], &vec![ty; count]);
        module.add_function(format!("fermata.pop_{ty:?}x{count}").to_lowercase(), signature, body)
    }

    /// Adds whatever a body is waiting for.
    pub fn prepare(&mut self, module: &mut Module, body: &Unfinished) -> Result<(), Uninhabited> {
        for &(_, late) in &body.late {
            if self.immediates.contains_key(&late) {
                continue;
            }
            let mut bytes = Vec::new();
            match late {
                Late::Placeholder(ty) => {
                    let tag = |module: &mut Module| private_tag(&mut self.private_tag, module);
                    self.placeholders.function(module, ty, tag).ok_or(Uninhabited)?.0.encode(&mut bytes);
                }
                Late::Helper(helper) => self.function(module, helper).0.encode(&mut bytes),
                Late::ResultsOf(ty) => {
                    let results = module.types.signature(ty).results().to_vec();
                    BlockType::FunctionType(module.types.intern(&[], &results).0).encode(&mut bytes);
                }
                Late::PrivateTag => private_tag(&mut self.private_tag, module).encode(&mut bytes),
            }
            self.immediates.insert(late, bytes);
        }
        Ok(())
    }

    /// Fills the gaps of a body that has been prepared.
    pub fn finish<'a>(&self, Unfinished { declarations, body, late }: Unfinished<'a>) -> Body<'a> {
        let mut builder = BodyBuilder::declaring(&declarations, body.bytes().len() + 3 * late.len());
        let mut copied = 0;
        for (offset, late) in late {
            builder.copy(&body, copied..offset);
            builder.raw(&self.immediates[&late]);
            copied = offset;
        }
        builder.copy(&body, copied..body.bytes().len() as u32);
        builder.finish_declared()
    }
}

fn private_tag(tag: &mut Option<u32>, module: &mut Module) -> u32 {
    *tag.get_or_insert_with(|| {
        let ty = module.types.intern(&[], &[]);
        module.tags.push(Tag { ty, import: None });
        module.tags.len() as u32 - 1
    })
}

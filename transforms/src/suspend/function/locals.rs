//! A function's locals, and the temporaries that instrumentation appends to them.
//!
//! A rewind skips the code that initialises locals, so one that has no default value is declared
//! nullable, and each read of it is followed by `ref.as_non_null`.

use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use crate::ir::{is_defaultable, nullable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Local(pub u32);

/// What a temporary is for. There is one for each purpose and type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The operand at this height of the stack.
    Operand(u32),
    /// As `Operand`, for a table entry that can be looked up again if its side-table slot is stale.
    TableEntry(u32),
    /// A value that the way into a scope consumes. Scopes at one depth of nesting share these.
    Entrance {
        depth: u32,
        position: u32,
    },
    /// Which tag a `catch_all` at this depth has caught.
    Caught {
        depth: u32,
    },
    /// The address of the segment that is being saved or restored.
    Segment,
    SiteNumber,
}

pub struct Locals {
    /// As the code sees them.
    types: Vec<ValType>,
    params: usize,
    temporaries: FxHashMap<(Purpose, ValType), Local>,
    table_entries: Vec<Local>,
}

impl Locals {
    pub fn new(params: &[ValType], declared: &[ValType]) -> Self {
        let types = [params, declared].concat();
        Self { types, params: params.len(), temporaries: FxHashMap::default(), table_entries: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.types.len()
    }

    pub fn all(&self) -> impl Iterator<Item = Local> + use<> {
        (0..self.types.len() as u32).map(Local)
    }

    pub fn params(&self) -> impl DoubleEndedIterator<Item = Local> + use<> {
        (0..self.params as u32).map(Local)
    }

    pub fn ty(&self, local: Local) -> ValType {
        self.types[local.0 as usize]
    }

    pub fn is_reference(&self, local: Local) -> bool {
        self.ty(local).is_reference()
    }

    pub fn is_table_entry(&self, local: Local) -> bool {
        self.table_entries.binary_search(&local).is_ok()
    }

    /// Whether it is declared nullable although the code expects otherwise.
    pub fn is_relaxed(&self, local: Local) -> bool {
        local.0 as usize >= self.params && !is_defaultable(self.ty(local))
    }

    /// Whether even its declared type has no null.
    pub fn is_strict(&self, local: Local) -> bool {
        (local.0 as usize) < self.params && !is_defaultable(self.ty(local))
    }

    pub fn temporary(&mut self, purpose: Purpose, ty: ValType) -> Local {
        *self.temporaries.entry((purpose, ty)).or_insert_with(|| {
            let local = Local(self.types.len() as u32);
            self.types.push(ty);
            if matches!(purpose, Purpose::TableEntry(_)) {
                self.table_entries.push(local);
            }
            local
        })
    }

    pub fn declarations(&self) -> Vec<ValType> {
        self.types[self.params..].iter().copied().map(nullable).collect()
    }
}

//! The locals that instrumentation adds to a function.
//!
//! A rewind skips the code that initialises locals, so one that has no default value is *relaxed*: it is
//! declared nullable, and each read of it is followed by `ref.as_non_null`.

use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use crate::ir::{Code, Local, is_defaultable};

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

#[derive(Default)]
pub struct Temporaries {
    locals: FxHashMap<(Purpose, ValType), Local>,
    table_entries: Vec<Local>,
}

impl Temporaries {
    pub fn get(&mut self, code: &mut Code, purpose: Purpose, ty: ValType) -> Local {
        let ty = code.module.types.canonical_value(ty);
        *self.locals.entry((purpose, ty)).or_insert_with(|| {
            let local = code.add_local(ty);
            self.table_entries.extend(matches!(purpose, Purpose::TableEntry(_)).then_some(local));
            local
        })
    }

    pub fn is_table_entry(&self, local: Local) -> bool {
        self.table_entries.binary_search(&local).is_ok()
    }
}

pub fn is_relaxed(code: &Code, local: Local) -> bool {
    local.index() >= code.params && !is_defaultable(code.locals[local.index()])
}

/// Whether even its declared type has no null.
pub fn is_strict(code: &Code, local: Local) -> bool {
    local.index() < code.params && !is_defaultable(code.locals[local.index()])
}

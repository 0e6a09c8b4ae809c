//! The sites of one function, and the scopes through which a rewind reaches them.

use std::ops::Range;

use super::vast::Vast;
use crate::ir::{FuncId, Label, Local};

/// In instructions. In a shorter loop, an engine's register allocator undoes what a rewind's edges do to it.
const LONG_LOOP: usize = 1200;
/// A loop of this many is likely to be an interpreter's.
const VERY_LONG_LOOP: usize = 2000;

pub struct Site {
    /// The index of its call.
    pub at: u32,
    pub arguments: u32,
    pub repeats_arguments: bool,
    pub may_leave_module: bool,
    /// Whether its call comes back only in an unwind.
    pub is_final: bool,
    /// Whether its last two arguments are a table entry and the index that it came from.
    pub passes_table_entry: bool,
    /// The locals from which a rewind recomputes the operands that matter.
    pub operand_sources: Vec<Local>,
}

/// A call that unwinds as if it were an earlier final site with the same callee, where a rewind then resumes it.
#[derive(Clone, Copy)]
pub struct Echo {
    pub callee: FuncId,
    pub site: usize,
}

/// A construct that cannot be opened early, so that a rewind has to pass through its start.
pub struct Scope {
    pub entrance: Entrance,
    /// The blocks that open at its start, in the order in which they close.
    pub early_blocks: Vec<Label>,
    pub targets: Vec<Target>,
    /// Locals that the way in reads, and that must therefore hold their real values by then.
    pub kept: Vec<Local>,
    /// The innermost loop around it.
    pub outer_loop: Option<usize>,
    /// Empty unless it is a loop.
    pub instrs: Range<usize>,
    pub vast: Option<Vast>,
    /// Whether it is a vast loop, or inside one.
    pub is_in_vast: bool,
}

impl Scope {
    pub fn is_long_loop(&self) -> bool {
        self.instrs.len() >= LONG_LOOP
    }

    pub fn is_very_long_loop(&self) -> bool {
        self.instrs.len() >= VERY_LONG_LOOP
    }
}

pub enum Entrance {
    /// The function, a `try_table` or the body of a `try`.
    FallsIn,
    Loop(Label),
    /// A handler of this `try`, which a rewind enters by throwing.
    Throws(Label, Thrown),
}

pub enum Thrown {
    Known(Exception),
    /// A `catch_all` that never rethrows, for which any exception will do.
    Anything,
    /// A `catch_all` that may rethrow. It notes in `which` the position of what it caught in `options`.
    OneOf {
        which: Local,
        options: Vec<Exception>,
    },
}

pub struct Exception {
    pub tag: u32,
    pub payload: Vec<Local>,
}

/// A place to which a scope's dispatch can send a rewind.
#[derive(Clone, Copy)]
pub struct Target {
    /// The early block that ends there. A handler has none.
    pub resume: Option<Label>,
    pub goal: Goal,
}

#[derive(Clone, Copy)]
pub enum Goal {
    Site(usize),
    Scope(usize),
}

#[derive(Default)]
pub struct Outline {
    pub sites: Vec<Site>,
    /// In the order of the code.
    pub echoes: Vec<Echo>,
    /// Each comes before the scopes inside it. The first is the function.
    pub scopes: Vec<Scope>,
    /// The call of each site and the first instruction of each scope, in the order of the code.
    pub marks: Vec<(u32, Goal)>,
    /// For each label of the input, whether its construct holds a site, or is a block that ends where a rewind arrives.
    pub has_site: Vec<bool>,
}

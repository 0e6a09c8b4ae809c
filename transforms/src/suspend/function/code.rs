//! The form in which one function passes from step to step: a flat list of operations.
//!
//! Branches name their targets by [`Label`] rather than by depth, so blocks can be added and moved.

use std::ops::Range;

use wasm_encoder::BlockType;

use super::locals::{Local, Locals};

/// An index in [`Code::constructs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

impl Label {
    /// The function's own block.
    pub const FUNCTION: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub kind: Kind,
    /// The instruction's bytes in the body. For an added one, an empty range at the instruction that it serves.
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Whole statements without sites or branches, whose accesses end at this entry of [`Code::accesses`].
    Statements(u32),
    /// It has no effect and cannot trap, so it may run later, or twice.
    Pure,
    Get(Local),
    Set(Local),
    Tee(Local),
    /// The call of this entry of [`Code::sites`].
    Site(u32),
    Open(Label),
    Else(Label),
    /// The start of this entry of [`Code::handlers`].
    Catch(u32),
    End(Label),
    Branch(Label),
    /// `br_if`, or one of the `br_on_*`.
    BranchIf(Label),
    /// An `if` whose arms have become blocks.
    BranchUnless(Label),
    /// A `br_table` over this entry of [`Code::tables`].
    Table(u32),
    Return,
    /// Any other instruction that never continues with the next.
    Exit,
    /// Throws again what this handler caught.
    Rethrow(u32),
    /// Not an instruction: an exception may pass from here to the handlers of this `try` or `try_table`.
    MayThrowTo(Label),
    /// Not an instruction: the start of this entry of [`Code::scopes`].
    Dispatch(u32),
    /// An instruction that has moved.
    Moved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Block,
    Loop,
    If,
    TryTable,
    Try,
}

pub struct Construct {
    pub form: Form,
    pub ty: BlockType,
    pub has_site: bool,
    pub has_else: bool,
    /// The labels of a `try_table`'s catch clauses, or the one of a `delegate`, in [`Code::labels`].
    pub clauses: Range<u32>,
    /// The construct that sees the exceptions which this one does not catch.
    pub next_catcher: Option<Label>,
}

impl Construct {
    pub fn new(form: Form, ty: BlockType) -> Self {
        Self { form, ty, has_site: false, has_else: false, clauses: 0..0, next_catcher: None }
    }
}

/// A legacy `catch` or `catch_all`.
pub struct Handler {
    pub owner: Label,
    pub tag: Option<u32>,
    pub has_site: bool,
    pub is_rethrown: bool,
    /// Set if it has a site.
    pub scope: Option<u32>,
}

pub struct Site {
    pub arguments: u32,
    pub repeats_arguments: bool,
    pub may_leave_module: bool,
    /// Whether its last two arguments are a table entry and the index that it came from.
    pub passes_table_entry: bool,
    /// The locals from which a rewind recomputes the operands that matter.
    pub operand_sources: Vec<Local>,
}

/// A construct that cannot be opened early, so that a rewind has to pass through its start.
pub struct Scope {
    pub entrance: Entrance,
    /// The blocks that open at its start, in the order in which they close.
    pub early_blocks: Vec<Label>,
    pub targets: Vec<Target>,
    /// Locals that the way in reads, and that must therefore hold their real values by then.
    pub kept: Vec<Local>,
}

pub enum Entrance {
    /// The function, a loop, a `try_table` or the body of a `try`.
    FallsIn,
    /// A handler, which a rewind enters by throwing.
    Throws(Thrown),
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

pub struct Code {
    pub ops: Vec<Op>,
    pub locals: Locals,
    /// The locals that `Statements` use, in order, each with whether it is written.
    pub accesses: Vec<(Local, bool)>,
    pub constructs: Vec<Construct>,
    pub handlers: Vec<Handler>,
    pub sites: Vec<Site>,
    /// Each comes before the scopes inside it. The first is the function.
    pub scopes: Vec<Scope>,
    /// The targets of each `br_table`, with the default last, in `labels`.
    pub tables: Vec<Range<u32>>,
    pub labels: Vec<Label>,
}

impl Code {
    pub fn construct(&self, label: Label) -> &Construct {
        &self.constructs[label.index()]
    }

    pub fn add_construct(&mut self, form: Form, ty: BlockType) -> Label {
        self.constructs.push(Construct::new(form, ty));
        Label(self.constructs.len() as u32 - 1)
    }

    pub fn labels(&self, range: &Range<u32>) -> &[Label] {
        &self.labels[range.start as usize..range.end as usize]
    }
}

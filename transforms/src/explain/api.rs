//! The analysis on its own.

use super::routes::Routes;
use super::{costs, names, verdict};
use crate::Warning;
use crate::analysis::{Analysis, Selection, Source};
use crate::ir::{FuncId, PerFunction};

/// The result of [`explain`](crate::explain()). Its methods take only functions that it gave out itself.
pub struct Explanation {
    /// The input's functions, and then the scheduler's.
    pub(super) functions: PerFunction<FunctionInfo>,
    pub(super) inputs: usize,
    pub(super) analysis: Analysis,
    pub(super) selection: Selection,
    pub(super) actual: Routes,
    pub(super) possible: Routes,
    /// For each group of indirect calls.
    pub(super) call_types: Vec<String>,
    pub(super) suspender: Suspender,
    pub(super) stack_pointer: Option<u32>,
    pub(super) warnings: Vec<Warning>,
}

impl Explanation {
    /// The input's functions, imports first, in the order of their indices.
    pub fn functions(&self) -> &[FunctionInfo] {
        self.functions.split_at(self.inputs).0
    }

    /// The functions that a user may mean by `query`.
    ///
    /// That is a name as in the function lists, a demangled name with or without its parameters, the
    /// name of an import or an export, or an index.
    pub fn find(&self, query: &str) -> Vec<&FunctionInfo> {
        names::find(self.functions(), query)
    }

    /// Whether the function can suspend, with the evidence.
    pub fn verdict(&self, function: &FunctionInfo) -> Verdict<'_> {
        verdict::of(self, function.id())
    }

    /// The second link of the chain of a function that can suspend, in constant time.
    pub fn next_link(&self, function: &FunctionInfo) -> Option<Link<'_>> {
        verdict::next_link(self, function.id())
    }

    /// The links of a function's chain after itself, each in constant time. It may be a chain that is cut.
    pub fn later_links(&self, function: &FunctionInfo) -> impl Iterator<Item = Link<'_>> {
        verdict::later_links(self, function.id())
    }

    /// The blocking imports that instrumented functions reach, the costliest first.
    pub fn import_costs(&self) -> Vec<ImportCost<'_>> {
        costs::of_imports(self)
    }

    /// The types of indirect call that are sites, the costliest first.
    pub fn indirect_costs(&self) -> Vec<IndirectCost<'_>> {
        costs::of_indirect_calls(self)
    }

    /// What starts the module's unwinds.
    pub fn suspender(&self) -> Suspender {
        self.suspender
    }

    /// The index of the global that points to the top of the C stack, if one is recognisable.
    pub fn stack_pointer(&self) -> Option<u32> {
        self.stack_pointer
    }

    /// Whether a function reference can pass between the module and its host, in a table or as a value.
    pub fn shares_functions(&self) -> bool {
        self.analysis.graph.targets.contents(Source::Reference).open
    }

    /// What a user should hear of, such as a list entry that matches nothing.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

/// What starts a module's unwinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspender {
    /// The host, in blocking imports.
    Host,
    /// The module's own code, which imports the `asyncify.*` controls.
    OwnRuntime,
    /// The task scheduler, since the module imports from `fermata`.
    Scheduler,
}

/// One function or function import.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionInfo {
    /// Its index in the input.
    pub index: u32,
    /// What function lists and reports call it. It may be mangled.
    pub symbol: String,
    /// The module and the name that it is imported from.
    pub import: Option<(String, String)>,
    /// The names that it is exported under.
    pub exports: Vec<String>,
    /// Whether a call of it can suspend. For an import, whether it blocks.
    pub can_suspend: bool,
    /// Whether it gets unwind and rewind code. The runtime's own functions suspend without any.
    pub is_instrumented: bool,
}

impl FunctionInfo {
    /// Its symbol, demangled if it is one of Rust's or C++'s.
    pub fn name(&self) -> String {
        crate::ir::demangle(&self.symbol)
    }

    pub(super) fn new(id: FuncId, symbol: String, import: Option<(String, String)>) -> Self {
        Self { index: id.0, symbol, import, exports: Vec::new(), can_suspend: false, is_instrumented: false }
    }

    pub(super) fn id(&self) -> FuncId {
        FuncId(self.index)
    }
}

/// Why a function can or cannot suspend.
#[derive(Clone, Debug)]
pub enum Verdict<'e> {
    /// It can, and this is a shortest chain that shows it.
    CanSuspend(Chain<'e>),
    /// It has a chain to a blocking call, but is taken not to suspend.
    Cut {
        /// A shortest such chain.
        chain: Chain<'e>,
        /// The function in it that stops suspension from spreading to its callers.
        at: &'e FunctionInfo,
        /// What stops it there.
        obstacle: Obstacle,
    },
    /// Nothing that it can call blocks, or it is an import that does not block.
    NoBlockingCall,
}

/// Calls that lead from a function to a reason for suspending.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chain<'e> {
    /// The function itself, and then each callee in turn.
    pub links: Vec<Link<'e>>,
    /// Why the last of them can suspend.
    pub end: ChainEnd<'e>,
}

/// One function in a [`Chain`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Link<'e> {
    /// The function.
    pub function: &'e FunctionInfo,
    /// The type of the call that reaches it, such as `(i32, i32) -> i32`, if that is indirect.
    pub indirect: Option<&'e str>,
}

/// Why the last function of a [`Chain`] can suspend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainEnd<'e> {
    /// It is a blocking import, or a control that starts an unwind or stops a rewind.
    Blocks,
    /// It makes an indirect call of this type, whose target can come from outside the module.
    CallsUnknown(&'e str),
    /// The add-list or the only-list names it, or the source marks it as blocking.
    Listed,
}

/// What keeps suspension from spreading past a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The remove-list names it, or the source marks it as non-blocking.
    Removed,
    /// There is an only-list, which does not name it.
    NotInOnlyList,
    /// Its call is indirect, and those are ignored.
    IndirectIgnored,
    /// It was added without its callers.
    NotPropagated,
    /// It belongs to the runtime, and stops unwinds.
    StopsUnwinds,
}

impl std::fmt::Display for Obstacle {
    /// The rest of a sentence that starts with the function's name.
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Removed => "is on the remove-list, or marked as non-blocking",
            Self::NotInOnlyList => "is not on the only-list",
            Self::IndirectIgnored => "makes an indirect call, and those are ignored",
            Self::NotPropagated => "is listed without its callers",
            Self::StopsUnwinds => "belongs to the runtime, and stops unwinds",
        })
    }
}

/// How much instrumentation one blocking import calls for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ImportCost<'e> {
    /// The import.
    pub import: &'e FunctionInfo,
    /// How many instrumented functions can reach it. They may reach others too.
    pub functions: usize,
}

/// How much instrumentation the indirect calls of one type, through one table, call for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct IndirectCost<'e> {
    /// The type, such as `(i32, i32) -> i32`.
    pub call_type: &'e str,
    /// How many instrumented functions make such a call, or can reach one.
    pub functions: usize,
    /// A target that makes these calls sites. `None` stands for a function from outside the module.
    pub target: Option<&'e FunctionInfo>,
}

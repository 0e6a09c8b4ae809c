//! What a transformation produced, and what it did.

use std::fmt;

use crate::Renamed;

/// The result of [`transform`](crate::transform).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The transformed module, as a binary.
    pub wasm: Vec<u8>,
    /// Its source map, if the options gave one for the input.
    pub source_map: Option<Vec<u8>>,
    /// For each function of the output, its index in the input, unless it was added.
    pub input_indices: Vec<Option<u32>>,
    /// The name of each, if [`Options::list_names`](crate::Options::list_names) asked for them.
    pub names: Vec<Option<String>>,
    /// What was done.
    pub report: Report,
}

/// An account of one transformation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many functions the input defines.
    pub functions: usize,
    /// Those of them that were instrumented, in the input's order.
    pub instrumented: Vec<InstrumentedFunction>,
    /// The calls of allocators, if the optimiser looked for any to move to the stack.
    pub allocations: Vec<Allocation>,
    /// Whether the task scheduler was linked in.
    pub scheduler_linked: bool,
    /// The nodes of [`Options::outside`](crate::Options::outside) that nothing uses.
    pub unused_nodes: Vec<String>,
    /// What [`Options::minify`](crate::Options::minify) renamed.
    pub renamed: Vec<Renamed>,
    /// After [`Options::before_binaryen`](crate::Options::before_binaryen), what has to lead that tool's command line.
    pub binaryen_flags: &'static [&'static str],
    /// Things that did not stop the transformation, but that a user should hear of.
    pub warnings: Vec<Warning>,
}

/// What instrumentation did to one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InstrumentedFunction {
    /// Its index in the input.
    pub index: u32,
    /// Its name, or `function[INDEX]` if it has none.
    pub name: String,
    /// Why it can suspend.
    pub cause: Cause,
    /// How many of its calls can suspend.
    pub sites: usize,
    /// The bytes of its body before instrumentation.
    pub size_before: usize,
    /// The bytes of its body afterwards.
    pub size_after: usize,
    /// The bytes of buffer that its largest frame takes.
    pub frame_size: usize,
}

/// The first step from a function towards a blocking call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// It calls this function or import directly.
    Calls(String),
    /// It makes an indirect call that can reach this function or import.
    CallsIndirectly(String),
    /// It makes an indirect call whose target can come from outside the module.
    CallsUnknown,
    /// The add-list or the only-list names it, or the source marks it as blocking.
    Listed,
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Calls(callee) => write!(formatter, "it calls `{callee}`"),
            Self::CallsIndirectly(target) => write!(formatter, "an indirect call in it can reach `{target}`"),
            Self::CallsUnknown => formatter.write_str("an indirect call in it can reach a function from outside"),
            Self::Listed => formatter.write_str("it is listed"),
        }
    }
}

/// Something that a user should hear of. Its text may hold names from the module, unescaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    message: String,
    is_note: bool,
}

impl Warning {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_note: false }
    }

    pub(crate) fn note(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_note: true }
    }

    /// Whether it only informs: nothing is wrong.
    pub fn is_note(&self) -> bool {
        self.is_note
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// One call of an allocator, and what [`Pass::HeapToStack`](crate::Pass::HeapToStack) made of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// The index in the input of the function that makes the call.
    pub index: u32,
    /// That function's name.
    pub function: String,
    /// The allocator's.
    pub allocator: String,
    /// The bytes that it asks for, if they are constant.
    pub size: Option<u32>,
    /// Whether it moved, or why not.
    pub placement: Placement,
}

macro_rules! placements {
    ($($variant:ident: $text:literal,)*) => {
        /// Whether an allocation moved into its caller's C frame, or why it stays on the heap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Placement { $(#[doc = $text] $variant),* }

        impl fmt::Display for Placement {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(match self { $(Self::$variant => $text),* })
            }
        }
    };
}

placements! {
    Moved: "moved to the stack",
    VariableSize: "its size is not constant, or its alignment is above 16",
    TooLarge: "its size is not between 1 and 256 bytes",
    Stored: "a pointer to it is stored in memory or a global",
    Thrown: "a pointer to it is thrown",
    Returned: "a pointer to it is returned",
    PassedOn: "it is passed to code that may keep it",
    FreedElsewhere: "it may be freed by a callee, or by a call that can free something else",
    LiveInLoop: "it is still in use when a loop allocates it again",
    LiveAtSuspension: "it is in use during a call that can suspend, throw or switch stacks",
    Recursive: "its function is in a cycle of calls",
    OverBudget: "its chain of calls has taken 1,024 more bytes of stack already",
    NoFrame: "no stack pointer is known, or its function cannot be given a frame",
    Unanalysed: "its function is too tangled, or has too many allocations, to follow",
}

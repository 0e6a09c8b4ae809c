//! The public face of this step.

/// When the output has a name section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeepNames {
    /// Whenever the input has one.
    #[default]
    Always,
    /// Only while `fermata.*` or `asyncify.*` imports remain, since a later run's lists need names.
    UntilInstrumented,
    /// Never.
    Never,
}

/// How large a function may be and still be inlined. `None` leaves a limit to the optimisation level.
///
/// Sizes count instructions, apart from `end` and the reads that only pass the parameters on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InlineLimits {
    /// Up to this size, a function is inlined at every call, even if that adds code.
    pub always: Option<u32>,
    /// Up to this size, a function with several calls is inlined if that adds no code, and at
    /// [`O3`](crate::OptLevel::O3) also if it calls nothing itself.
    pub flexible: Option<u32>,
    /// Up to this size, a function that is called in one place, and not used otherwise, is inlined there.
    pub one_caller: Option<u32>,
    /// Inlining never takes a caller past this many bytes.
    pub caller_bytes: Option<u32>,
    /// Whether `flexible` and `one_caller` apply to functions with loops too.
    pub loops: bool,
}

/// What the optimiser may take for granted. It assumes none of these unless told to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumptions {
    /// The program never uses the first 1,024 bytes of memory.
    pub low_memory_unused: bool,
    /// An imported memory holds only zeros at the start.
    pub zero_filled_memory: bool,
    /// No trap happens, so code that could only trap may go.
    pub traps_never_happen: bool,
    /// The slots that the module's segments fill keep those functions, though the table may grow.
    pub initial_table_is_immutable: bool,
}

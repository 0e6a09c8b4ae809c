//! The public face of this step.

use crate::Options;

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

impl Options {
    /// Shortens the numbers that a linker padded, even at [`O0`](crate::OptLevel::O0).
    ///
    /// Do so before printing the output as text, or the offsets of its hints will be wrong once that is assembled.
    pub fn shorten_numbers(mut self, shorten: bool) -> Self {
        self.shortens_numbers = shorten;
        self
    }

    /// Never inlines these functions.
    pub fn no_inline(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.optimise.no_inline.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Replaces the optimisation level's limits on inlining.
    pub fn inline_limits(mut self, limits: InlineLimits) -> Self {
        self.optimise.limits = limits;
        self
    }

    /// Accepts a module that would be refused with a [`Damage`].
    pub fn allow_damaged_runtime(mut self, allow: bool) -> Self {
        self.optimise.allow_damaged = allow;
        self
    }

    /// Says when to keep the name section.
    pub fn names(mut self, keep: KeepNames) -> Self {
        self.optimise.names = keep;
        self
    }

    /// Drops the `producers` section.
    pub fn strip_producers(mut self, strip: bool) -> Self {
        self.optimise.strip_producers = strip;
        self
    }

    /// Drops the `target_features` section.
    pub fn strip_target_features(mut self, strip: bool) -> Self {
        self.optimise.strip_target_features = strip;
        self
    }

    /// Drops Binaryen's own annotations, such as `binaryen.inline`, once they have been obeyed.
    pub fn strip_toolchain_annotations(mut self, strip: bool) -> Self {
        self.optimise.strip_toolchain_annotations = strip;
        self
    }
}

/// How another tool has damaged a runtime, by inlining code that can suspend into it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// Code that should be skipped by an unwind runs between the call that unwinds and `stop_unwind`.
    #[error(
        "inlining by another tool has damaged `{function}`: it calls `{callee}`, which suspends, \
         in the middle of an unwind"
    )]
    SuspendsWhileUnwinding {
        /// The runtime function.
        function: String,
        /// What it calls before `stop_unwind`.
        callee: String,
    },
    /// Code that should be skipped by an unwind follows `start_unwind` in the same function.
    #[error(
        "inlining by another tool has damaged `{function}`: after `start_unwind` it runs on to \
         another suspension instead of returning"
    )]
    RunsOnAfterUnwinding {
        /// The runtime function.
        function: String,
    },
}

impl Damage {
    pub(crate) fn help(&self) -> String {
        "run fermata on the linker's output, before any optimiser that inlines (clang runs the `wasm-opt` on PATH, \
         so make that fermata), and mark runtime functions and what they call noinline; \
         if the runtime is sound, pass --allow-damaged-runtime"
            .to_owned()
    }
}

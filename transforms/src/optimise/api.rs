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
    /// Up to this size, a function is inlined at every call.
    pub always: Option<u32>,
    /// Up to this size, a function that makes no call is inlined at every call at [`O3`](crate::OptLevel::O3).
    pub flexible: Option<u32>,
    /// Up to this size, a function that is called in one place, and not used otherwise, is inlined there.
    pub one_caller: Option<u32>,
    /// Inlining never takes a caller past this many bytes.
    pub caller_bytes: Option<u32>,
    /// Whether `flexible` and `one_caller` apply to functions with loops too.
    pub loops: bool,
}

impl Options {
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
}

/// How another tool has damaged a runtime.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {}

impl Damage {
    pub(crate) fn help(&self) -> String {
        match *self {}
    }
}

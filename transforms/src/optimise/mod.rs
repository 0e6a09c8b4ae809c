//! What pays after linking: removing unused functions, modest inlining, and merging identical functions.
//!
//! The compiler has already optimised each function, so nothing here looks for better code inside
//! one. Inlining comes before instrumentation, which it saves work, and merging after, when equal
//! bytes mean equal behaviour. A run that does not instrument cannot know the options of one that
//! follows, so it inlines and merges only *inert* functions, which no option could make suspend.

pub mod api;
mod boundary;
mod damage;
mod flow;
mod hints;
mod inline;
mod merge;
mod reach;
mod strip;
mod unused;

use crate::analysis::{FunctionSet, Lists, Selection};
use crate::ir::Module;
use crate::progress::Observer;
use crate::{InlineLimits, OptLevel};

pub use boundary::mark as mark_boundary;
pub use damage::check as refuse_damaged;
pub use merge::merge;
pub use strip::{StripSettings, strip};

pub struct OptimiseSettings<'s> {
    pub level: OptLevel,
    pub inline_limits: InlineLimits,
    pub lists: &'s Lists,
    pub instruments: bool,
    /// The functions whose source lines the output will show.
    pub described: FunctionSet,
    pub uses_scheduler: bool,
    pub observer: &'s Observer,
}

/// `selection` is `None` in a run that does not instrument.
pub fn before_instrumenting(module: &mut Module, selection: Option<&Selection>, settings: &OptimiseSettings) {
    // Calls from unused functions would make inlining look dearer than it is.
    unused::remove(module);
    inline::inline(module, selection, settings);
    unused::remove(module);
}

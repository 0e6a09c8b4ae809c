//! What pays after linking: removing unused functions, modest inlining, and merging identical functions.
//!
//! Inlining comes before instrumentation, which it saves work, and merging after, when equal bytes mean equal behaviour.

pub mod api;
mod boundary;
mod inline;
mod locals;
mod merge;
mod strip;
mod unused;

use crate::analysis::{FunctionSet, Runtime};
use crate::ir::{FuncId, Module};
use crate::progress::{Observer, Phase, Tracker};
use crate::{InlineLimits, OptLevel};

pub use boundary::mark as mark_boundary;
pub use locals::fit as fit_locals;
pub use merge::merge;
pub use strip::{StripSettings, strip};

pub struct OptimiseSettings<'s> {
    pub level: OptLevel,
    pub inline_limits: InlineLimits,
    pub never_inlined: FunctionSet,
    /// The functions that the lists for instrumentation name, and the imports that block.
    pub listed: FunctionSet,
    pub blocking: FunctionSet,
    /// Whether a later run may yet instrument the module, with lists that this one cannot know. Then only
    /// *inert* functions, which no option could make suspend, are inlined or merged.
    pub awaits_lists: bool,
    /// The functions whose source lines the output will show.
    pub described: FunctionSet,
    pub observer: &'s Observer,
}

impl OptimiseSettings<'_> {
    /// Whether a list, or an attribute that stands for one, names the function.
    fn is_listed(&self, module: &Module, id: FuncId) -> bool {
        self.listed.contains(&id) || module.functions[id].has_list_attribute()
    }

    /// Runtime functions and listed ones are treated unlike others, so no code enters or leaves them.
    fn is_sealed(&self, module: &Module, id: FuncId) -> bool {
        self.is_listed(module, id) || Runtime::of(module, id).is_some()
    }
}

pub fn before_instrumenting(module: &mut Module, settings: &OptimiseSettings) {
    let tracker = Tracker::start(settings.observer, Phase::Optimising, 1);
    // Calls from unused functions would make inlining look dearer than it is.
    unused::remove(module);
    inline::inline(module, settings);
    unused::remove(module);
    tracker.advance();
}

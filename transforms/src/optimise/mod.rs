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

use crate::analysis::{Control, Selection};
use crate::ir::Module;
use crate::{Damage, InlineLimits, KeepNames, Options, Warning, scheduler};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    no_inline: Vec<String>,
    limits: InlineLimits,
    allow_damaged: bool,
    names: KeepNames,
    strip_producers: bool,
    strip_target_features: bool,
    strip_toolchain_annotations: bool,
}

pub fn refuse_damaged(module: &Module, selection: &Selection, options: &Options) -> Result<(), Damage> {
    if options.optimise.allow_damaged || !imports_controls(module) {
        return Ok(());
    }
    damage::check(module, selection)
}

/// `selection` is `None` in a run that does not instrument.
pub fn before_instrumenting(module: &mut Module, selection: Option<&Selection>, options: &Options) {
    if options.level.optimises() {
        // Calls from unused functions would make inlining look dearer than it is.
        unused::remove(module);
        inline::inline(module, selection, options);
        unused::remove(module);
    }
}

/// The last changes before writing.
pub fn finish(module: &mut Module, options: &Options, warnings: &mut Vec<Warning>) {
    let has_controls = imports_controls(module);
    if has_controls {
        boundary::mark(module);
    }
    if options.level.optimises() {
        merge::merge(module, options);
    }
    let needs_scheduler = scheduler::is_used(module);
    if needs_scheduler {
        warnings.push(Warning::note(
            "this module imports from `fermata`, so it needs one more step to run: `fermata instrument IN -o OUT`",
        ));
    }
    strip::strip(module, &options.optimise, needs_scheduler || has_controls);
}

fn imports_controls(module: &Module) -> bool {
    module.function_imports().any(|(_, import)| import.module == Control::MODULE)
}

//! Instruments one function, knowing nothing of the others but which calls are sites.
//!
//! ```text
//! survey → restructure (with operands) → vast → live → layout (with grouping and renewal) → emit (with exits, unwind and rewind)
//! ```

mod emit;
mod exits;
mod grouping;
mod layout;
mod live;
mod operands;
mod outline;
mod renewal;
mod restructure;
mod rewind;
mod segments;
mod survey;
mod temporaries;
mod unwind;
mod vast;

use rustc_hash::FxHashMap;

use super::abi::Abi;
use super::dead_ends::DeadEnds;
use super::helpers::Helpers;
use super::in_place::Saving;
use super::strategy::Tactics;
use super::tail_calls::Tagged;
use crate::analysis::{Analysis, FunctionSet};
use crate::ir::{Code, FuncId, PerFunction};
use outline::Scope;

/// With no more sites than this, every segment is as likely to be passed as the outermost, and a way out for each is affordable.
const FEW_SITES: usize = 4;

/// What all functions share.
pub struct Context<'c> {
    pub analysis: &'c Analysis,
    pub abi: &'c Abi,
    pub helpers: &'c Helpers,
    pub tagged: &'c FxHashMap<FuncId, Tagged>,
    /// What a function adds to the number of a site, so that a rewind can tell its frames from all others.
    pub identities: &'c FxHashMap<FuncId, i32>,
    /// Functions that take a table entry for which null is an acceptable stand-in.
    pub entry_takers: &'c FunctionSet,
    pub savings: &'c PerFunction<Saving>,
    pub recursive: &'c PerFunction<bool>,
    pub dead_ends: &'c DeadEnds,
    pub tactics: Tactics,
    pub multi_value: bool,
    /// Whether other modules write frames among ours.
    pub shares_buffer: bool,
}

pub struct Instrumented {
    pub sites: usize,
    pub frame_size: u32,
    pub uses_private_tag: bool,
}

/// Returns `None` if all its sites turn out to be unreachable.
pub fn instrument(context: &Context, code: &mut Code) -> Option<Instrumented> {
    let survey = survey::survey(context, code);
    if survey.sites.is_empty() && !context.tagged.contains_key(&code.function) {
        return None;
    }
    let saving = match context.savings[code.function] {
        Saving::AtEachSite if survey.sites.len() + survey.echoes.len() > FEW_SITES => Saving::InPlace,
        saving => saving,
    };
    let (mut outline, temporaries) = restructure::restructure(code, survey, saving == Saving::AtEachSite);
    vast::find(code, &mut outline);
    // Dead values that are carried around such a loop would take many times its time, and its share of the engine's stack.
    let tactics =
        if outline.scopes.iter().any(Scope::is_very_long_loop) { context.tactics.in_scopes() } else { context.tactics };
    let layout = layout::plan(code, &outline, &live::solve(code, &outline), &tactics, saving);
    Some(emit::emit(context, code, &outline, &layout, temporaries))
}

//! Gives each function that can suspend a way out of the stack, and a way back in.
//!
//! A global holds the state: 0 normally, 1 while unwinding and 2 while rewinding. The normal path
//! is the original code, plus one test of the state on entry, after each site that can return, and at the
//! top of each loop that holds a site:
//!
//! ```wat
//! (func $count (param $n i32)               (func $count (param $n i32)
//!                                             block $unwind
//!                                               block $resume
//!                                                 (if (global.get $state) (then
//!                                                   (local.set $n (call $pop)) (br $resume)))
//!   (call $before)                                (call $before)
//!                                               end
//!   (call $sleep)                               (call $sleep)
//!                                               (br_if $unwind (global.get $state))
//!   (call $print (local.get $n)))               (return (call $print (local.get $n)))
//!                                             end
//!                                             (call $push (local.get $n)))
//! ```
//!
//! When `$sleep` starts an unwind and returns, each function on the stack saves what is live and
//! returns too. To resume, the host starts a rewind and calls the outermost one again. Each restores
//! its values and branches straight to its call, until `$sleep` runs again and stops the rewind.
//!
//! `function` does this to one body. Before it, [`prepare`] reduces tail calls and calls through changing
//! slots to ordinary sites. After it, `helpers` defines the shared code that bodies have called.

mod abi;
mod asserts;
mod buffer;
mod changing_slots;
mod dead_ends;
mod function;
mod helpers;
mod identities;
mod in_place;
mod placeholders;
mod side_table;
mod strategy;
mod tail_calls;

use crate::analysis::{Analysis, FunctionSet, Selection, Source, reach};
use crate::ir::{Body, FuncId, Module, limits};
use crate::progress::{Observer, Phase, Tracker};
use crate::{Error, Globals, InstrumentedFunction};
use abi::Abi;
use dead_ends::DeadEnds;
use function::Context;
use helpers::Helpers;
use strategy::Tactics;
use tail_calls::TailCalls;

pub use abi::{AbiSettings, is_instrumented, refuse_instrumented};
pub use strategy::Strategy;

/// What [`prepare`] leaves for [`instrument`].
pub struct Prepared {
    /// If functions were added, what to analyse the module with again.
    pub selection: Option<Selection>,
    abi: Abi,
    tail_calls: TailCalls,
    entry_takers: FunctionSet,
    identified: Vec<FuncId>,
    /// How many tables and memories the module had.
    before: (usize, usize),
    report: Vec<InstrumentedFunction>,
}

/// Adds the state, and all the functions that are to be instrumented with the module's own.
pub fn prepare(module: &mut Module, analysis: &Analysis, settings: &AbiSettings) -> Result<Prepared, Error> {
    let (report, before) = (list_selected(module, analysis), (module.tables.len(), module.memories.len()));
    let mut identified = identities::needed_by(module, analysis, settings);
    let abi = Abi::declare(module, settings, analysis.graph.targets.contents(Source::Reference).open)?;
    if settings.asserts {
        asserts::add(module, analysis, abi.buffer.state);
    }
    let tail_calls = TailCalls::prepare(module, analysis, &mut identified);
    let entry_callers = changing_slots::guard(module, analysis, &tail_calls.wrappers, abi.buffer.state);
    let has_added = !tail_calls.wrappers.is_empty() || !entry_callers.all.is_empty();
    let selection = has_added.then(|| analysis.selection_with(tail_calls.wrappers.clone(), entry_callers.all));
    limits::check_parameters(module)?;
    Ok(Prepared { selection, abi, tail_calls, entry_takers: entry_callers.lenient, identified, before, report })
}

pub fn instrument(
    module: &mut Module,
    analysis: &Analysis,
    Prepared { abi, tail_calls, entry_takers, identified, before, mut report, .. }: Prepared,
    settings: &AbiSettings,
    tactics: Tactics,
    observer: &Observer,
) -> Result<Vec<InstrumentedFunction>, Error> {
    let functions = module.functions_where(|id, _| analysis.is_instrumented(id));
    let savings = in_place::choose(module, analysis, tactics.in_place);
    let controls = abi.define_controls(module)?;
    if tactics.favours_speed || module.task_buffers.is_some() {
        abi.expand_controls(module, analysis, &controls);
    }
    let bodies = functions.iter().filter_map(|&id| module.functions[id].body());
    let block_types: Vec<_> = bodies.flat_map(|body| body.uses().block_types.clone()).collect();
    block_types.into_iter().for_each(|ty| module.types.intern_results(ty));
    let helpers = Helpers::reserve(module, &functions);
    let context = Context {
        analysis,
        abi: &abi,
        helpers: &helpers,
        tagged: &tail_calls.add_forwarders(module, &abi, &helpers)?,
        identities: &identities::assign(module, &identified),
        entry_takers: &entry_takers,
        savings: &savings,
        recursive: &reach::recursive(module),
        dead_ends: &DeadEnds::new(module),
        tactics,
        multi_value: !settings.without_multi_value,
        shares_buffer: settings.globals != Globals::Private,
    };

    let tracker = Tracker::start(observer, Phase::Instrumenting, functions.len());
    let outcomes = module.rewrite_with(functions, |code| {
        let outcome = function::instrument(&context, code);
        tracker.advance();
        (outcome.is_some(), outcome)
    });
    let mut uses_private_tag = false;
    for (id, outcome) in outcomes.into_iter().filter_map(|(id, outcome)| Some((id, outcome?))) {
        uses_private_tag |= outcome.uses_private_tag;
        if let Ok(position) = report.binary_search_by_key(&id.0, |entry| entry.index) {
            (report[position].sites, report[position].frame_size) = (outcome.sites, outcome.frame_size as usize);
        }
    }
    for entry in &mut report {
        entry.size_after = module.functions[FuncId(entry.index)].body().map_or(0, |body| body.bytes().len());
    }

    let had_gc = module.types.uses_gc();
    let features = [
        ("multivalue", helpers.define(module, &abi.buffer, uses_private_tag)?),
        ("reference-types", module.tables.len() > before.0),
        ("multimemory", module.memories.len() > before.1.max(1)),
        ("mutable-globals", settings.globals != Globals::Private),
        ("gc", module.types.uses_gc() && !had_gc),
    ];
    features.into_iter().filter(|(_, is_used)| *is_used).for_each(|(feature, _)| module.record_feature(feature));
    Ok(report)
}

/// The report's entries for the input's functions, as far as they are known beforehand.
fn list_selected(module: &Module, analysis: &Analysis) -> Vec<InstrumentedFunction> {
    let names = module.display_names();
    let selected =
        module.bodies().filter(|&(id, _)| analysis.is_selected(id) && module.functions[id].input_range.is_some());
    let entry = |(id, body): (FuncId, &Body)| InstrumentedFunction {
        index: id.0,
        name: names[id].to_string(),
        cause: analysis.cause(id, |callee| names[callee].to_string()),
        sites: 0,
        size_before: body.bytes().len(),
        size_after: 0,
        frame_size: 0,
    };
    selected.map(entry).collect()
}

//! Gives each function that can suspend a way out of the stack, and a way back in.
//!
//! A global holds the state: 0 normally, 1 while unwinding and 2 while rewinding. The normal path
//! is the original code, plus one test of the state on entry, after each site, and at the top of each
//! loop that holds one:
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
//! `function` does this to one body. Before it, `tail_calls` and `changing_slots` reduce their
//! special calls to ordinary sites. After it, `helpers` adds the shared code that bodies asked for.

mod abi;
mod asserts;
mod buffer;
mod changing_slots;
mod function;
mod helpers;
mod placeholders;
mod side_table;
mod strategy;
mod tail_calls;
mod target_features;

use rayon::prelude::*;

use crate::analysis::Analysis;
use crate::ir::{Body, BodyValidators, Definition, FuncId, Module, limits};
use crate::progress::{Observer, Phase, Tracker};
use crate::{Error, Globals, InstrumentedFunction};
use abi::Abi;
use function::{Context, Instrumented, Scratch};
use helpers::Helpers;

pub use abi::{AbiSettings, refuse_instrumented};
pub use strategy::Strategy;

const BATCH_BYTES: usize = 2 << 20;

pub fn instrument(
    module: &mut Module,
    mut analysis: Analysis,
    settings: &AbiSettings,
    strategy: Strategy,
    observer: &Observer,
) -> Result<Vec<InstrumentedFunction>, Error> {
    let mut report = list_selected(module, &analysis);
    let abi = Abi::declare(module, settings)?;
    let mut helpers = Helpers::new(abi.buffer);
    if settings.asserts {
        asserts::add(module, &analysis, abi.buffer.state);
    }
    let tagged = tail_calls::prepare(module, &mut analysis, &abi, &mut helpers);
    let entry_takers = changing_slots::guard(module, &mut analysis, abi.buffer.state);
    let controls = abi.define_controls(module)?;
    let policy = strategy.policy();
    if policy.inline {
        abi.expand_controls(module, &analysis, &controls);
    }

    limits::check_parameters(module)?;
    let validators = BodyValidators::new(module)?;
    let batches = batches(module, &analysis);
    let tracker = Tracker::start(observer, Phase::Instrumenting, batches.iter().map(Vec::len).sum());
    for batch in batches {
        let context = Context {
            module,
            analysis: &analysis,
            validators: &validators,
            abi: &abi,
            tagged: &tagged,
            entry_takers: &entry_takers,
            policy,
            multi_value: !settings.without_multi_value,
            shortens: true,
            shares_buffer: settings.globals != Globals::Private,
        };
        let instrumented = instrument_bodies(module, &context, batch, &tracker);
        for (id, function) in &instrumented {
            if let Ok(position) = report.binary_search_by_key(&id.0, |entry| entry.index) {
                (report[position].sites, report[position].frame_size) = (function.sites, function.frame_size as usize);
            }
        }
        install(module, &mut helpers, instrumented)?;
    }
    for entry in &mut report {
        entry.size_after = module.functions[FuncId(entry.index)].body().map_or(0, |body| body.bytes().len());
    }
    if helpers.uses_multi_value() {
        target_features::record(module, "multivalue");
    }
    Ok(report)
}

/// Divides the functions to instrument, so that each batch can reuse the working memory of the last.
fn batches(module: &Module, analysis: &Analysis) -> Vec<Vec<FuncId>> {
    let (mut batches, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for (id, body) in module.bodies().filter(|&(id, _)| analysis.is_instrumented(id)) {
        batches.resize_with(bytes / BATCH_BYTES + 1, Vec::new);
        batches[bytes / BATCH_BYTES].push(id);
        bytes += body.bytes().len();
    }
    batches
}

fn instrument_bodies<'a>(
    module: &Module<'a>,
    context: &Context,
    functions: Vec<FuncId>,
    tracker: &Tracker,
) -> Vec<(FuncId, Instrumented<'a>)> {
    let instrument = |scratch: &mut Scratch, id: FuncId| {
        let instrumented = function::instrument(context, id, module.functions[id].body()?, scratch);
        tracker.advance();
        Some((id, instrumented?))
    };
    functions.into_par_iter().map_init(Scratch::default, instrument).flatten_iter().collect()
}

/// Adds the helpers that the new bodies want, and puts the bodies in place.
fn install<'a>(
    module: &mut Module<'a>,
    helpers: &mut Helpers,
    instrumented: Vec<(FuncId, Instrumented<'a>)>,
) -> Result<(), Error> {
    for (id, function) in &instrumented {
        helpers
            .prepare(module, &function.body)
            .map_err(|_| Error::UninhabitedResult { function: module.display_name(*id) })?;
    }
    let bodies: Vec<_> =
        instrumented.into_par_iter().map(|(id, function)| (id, helpers.finish(function.body))).collect();
    for (id, body) in bodies {
        module.functions[id].definition = Definition::Body(body);
    }
    Ok(())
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

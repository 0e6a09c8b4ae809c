//! Chooses the functions that save their frames with code of their own, and so switch without calling helpers.
//!
//! That takes some 150 bytes each, and pays only in a function that most switches pass. Those are found near the
//! source of an unwind: the callers of the program's own runtime come first, and then those of the blocking imports.

use std::collections::VecDeque;

use super::strategy::InPlace;
use crate::analysis::{Analysis, Reason, Runtime};
use crate::ir::{FuncId, Module, PerFunction};

/// How many any module may have.
const LEAST: usize = 12;
/// A larger one may have one for every so many bytes of code.
const BYTES_NEAR_RUNTIME: usize = 30_000;
const BYTES_NEAR_ANY_SOURCE: usize = 5_000;

/// How a function saves its frame, from the smallest code to the quickest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Saving {
    ThroughHelpers,
    InPlace,
    /// Each site has the whole way out to itself, and a rewind computes no argument that the callee ignores.
    AtEachSite,
}

pub fn choose(module: &Module, analysis: &Analysis, reach: InPlace) -> PerFunction<Saving> {
    let sources = |is_source: &dyn Fn(FuncId) -> bool| module.functions.ids().filter(|&id| is_source(id)).collect();
    let runtime = || sources(&|id| analysis.runtime(id) == Some(Runtime::Top));
    let imports = || sources(&|id| analysis.reason(id) == Some(Reason::Blocks));
    let code_bytes = module.bodies().map(|(_, body)| body.bytes().len()).sum::<usize>();
    let [few, many] = [BYTES_NEAR_RUNTIME, BYTES_NEAR_ANY_SOURCE].map(|bytes| LEAST + code_bytes / bytes);

    let mut savings = module.functions.map(|_| Saving::ThroughHelpers);
    let mut grant = |queues, most, saving| {
        nearest(module, analysis, queues, most).into_iter().for_each(|id| savings[id] = saving);
    };
    match reach {
        InPlace::Nowhere => {}
        InPlace::NearRuntime => grant(vec![runtime()], few, Saving::InPlace),
        InPlace::NearAnySource => {
            grant(vec![runtime(), imports()], many, Saving::InPlace);
            grant(vec![runtime()], few, Saving::AtEachSite);
        }
    }
    savings
}

/// The first instrumented functions on the way up from the sources in each queue in turn.
fn nearest(module: &Module, analysis: &Analysis, queues: Vec<VecDeque<FuncId>>, most: usize) -> Vec<FuncId> {
    let (mut chosen, mut is_seen) = (Vec::new(), module.functions.map(|_| false));
    for mut queue in queues {
        while let Some(function) = queue.pop_front().filter(|_| chosen.len() < most) {
            if !std::mem::replace(&mut is_seen[function], true) {
                chosen.extend(analysis.is_instrumented(function).then_some(function));
                queue.extend(analysis.graph.callers[function].iter().filter(|&&id| analysis.reason(id).is_some()));
            }
        }
    }
    chosen
}

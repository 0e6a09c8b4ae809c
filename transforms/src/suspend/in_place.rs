//! Chooses the functions that save their frames with code of their own, and so switch without calling helpers.
//!
//! That takes some 150 bytes each, and pays only in a function that most switches pass. Those are found near the
//! source of an unwind: the callers of the program's own runtime come first, and then those of the blocking imports.

use std::collections::VecDeque;

use super::strategy::InPlace;
use crate::analysis::{Analysis, FunctionSet, Reason, Runtime};
use crate::ir::{FuncId, Module};

/// How many any module may have.
const LEAST: usize = 12;
/// A larger one may have one for every so many bytes of code.
const BYTES_NEAR_RUNTIME: usize = 30_000;
const BYTES_NEAR_ANY_SOURCE: usize = 5_000;

pub fn choose(module: &Module, analysis: &Analysis, reach: InPlace) -> FunctionSet {
    let sources = |is_source: &dyn Fn(FuncId) -> bool| module.functions.ids().filter(|&id| is_source(id)).collect();
    let runtime = || sources(&|id| analysis.runtime(id) == Some(Runtime::Top));
    let imports = || sources(&|id| analysis.reason(id) == Some(Reason::Blocks));
    let (queues, bytes_for_each): (Vec<VecDeque<_>>, _) = match reach {
        InPlace::Nowhere => return FunctionSet::default(),
        InPlace::NearRuntime => (vec![runtime()], BYTES_NEAR_RUNTIME),
        InPlace::NearAnySource => (vec![runtime(), imports()], BYTES_NEAR_ANY_SOURCE),
    };
    let most = LEAST + module.bodies().map(|(_, body)| body.bytes().len()).sum::<usize>() / bytes_for_each;

    let (mut chosen, mut is_seen) = (FunctionSet::default(), module.functions.map(|_| false));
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

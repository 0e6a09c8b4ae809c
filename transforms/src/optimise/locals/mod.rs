//! The passes over a function's locals.

pub mod coalesce;
pub mod dead;
pub mod order;
pub mod sink;
pub mod stack;
pub mod values;

use crate::ir::{Module, limits};

/// Merges the locals of each function that has more than engines accept, or so many that instrumentation might add too many.
pub fn fit(module: &mut Module, instruments: bool) {
    let most = if instruments { limits::LOCALS / 2 } else { limits::LOCALS };
    let crowded = module.bodies().filter(|&(id, body)| module.signature(id).params().len() + body.local_count() > most);
    module.rewrite(crowded.map(|(id, _)| id).collect(), |code| {
        coalesce::coalesce(code, None);
        true
    });
}

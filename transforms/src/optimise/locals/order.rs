//! Gives the locals that are used most the indices of one byte, declares each type once, and drops unused ones.

use std::cmp::Reverse;

use crate::ir::{Code, Local};

const SHORT_INDICES: usize = 128;

/// If debug info describes the function, the locals that it knows keep their places.
pub fn reorder(code: &mut Code, described: Option<usize>) {
    let (fixed, mut uses) = (described.unwrap_or(0).max(code.params), vec![0u32; code.locals.len()]);
    code.instrs.iter().filter_map(|instr| instr.op.local()).for_each(|local| uses[local.index()] += 1);
    let mut order: Vec<_> = (fixed..code.locals.len()).filter(|&local| uses[local] > 0).collect();
    order.sort_by_key(|&local| Reverse(uses[local]));
    let short = SHORT_INDICES.saturating_sub(fixed).min(order.len());
    order[..short].sort_by_key(|&local| code.locals[local]);
    order[short..].sort_by_key(|&local| Reverse(code.locals[local]));

    let mut places: Vec<_> = (0..code.locals.len() as u32).map(Local).collect();
    let types = code.locals.split_off(fixed);
    for local in order {
        places[local] = code.add_local(types[local - fixed]);
        code.has_moved_locals |= places[local].index() != local && described.is_none();
    }
    code.instrs.iter_mut().filter_map(|instr| instr.op.local_mut()).for_each(|local| *local = places[local.index()]);
}

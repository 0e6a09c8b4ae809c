//! Moves a small allocation that cannot outlive its caller into that caller's C frame, and removes its `free`.
//!
//! Each function is summarised once, callees first: which parameters escape, are returned, or are freed. So a pointer
//! that a callee hands back stays tracked. The C stack is small and unchecked, so nothing is added in a cycle of
//! calls, and only so much along any chain. A call is a *barrier* if it can suspend, since many hosts share one C
//! stack between captures, or if it can throw or move the stack pointer for good. Nothing moves that is live at a
//! barrier, and a function that had no frame has none during one.

mod allocators;
mod calls;
mod escapes;
mod frame;

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::OptimiseSettings;
use crate::analysis::{reach, stack_pointer};
use crate::ir::{Body, Call, Callee, Code, FuncId, Module, Op, PerFunction};
use crate::{Allocation, Placement};
use allocators::Role;
pub use allocators::{Allocators, roles};
use calls::CallFacts;
use escapes::{ALIGNMENT, AllocationSite, Knowledge, Summary};

const MOST_PER_CHAIN: u32 = 1024;

pub fn move_to_stack(module: &mut Module, settings: &OptimiseSettings) -> Vec<Allocation> {
    let roles = roles(module, settings.allocators);
    let allocating = module.functions_where(|id, uses| {
        roles[id].is_none() && uses.direct_callees().any(|callee| allocates(&roles, callee))
    });
    if allocating.is_empty() {
        return Vec::new();
    }
    let callees = |id: FuncId| {
        let body = module.functions[id].body().filter(|_| roles[id].is_none());
        body.into_iter().flat_map(|body| body.uses().direct_callees())
    };
    let matters = reach::flood(module, allocating.iter().copied(), callees);
    let pointer = stack_pointer::find(module);
    let calls = &CallFacts::new(module, settings.selection.as_ref(), pointer);
    let (summaries, bodies, report) = Default::default();
    let names = module.display_names();
    let mut mover = Mover { module, settings, roles: &roles, calls, pointer, names, summaries, bodies, report };

    // For each component, the most that any chain of calls from it has gained.
    let mut deepest = vec![0; calls.component.len()];
    for &node in &calls.order {
        let (id, component) = (FuncId(node as u32), calls.component[node]);
        let below = calls.callees[node].iter().map(|&next| deepest[calls.component[next]]).max().unwrap_or(0);
        deepest[component] = deepest[component].max(below);
        if module.functions.get(node).is_some_and(|it| it.body().is_some()) && matters[id] && roles[id].is_none() {
            deepest[component] += mover.visit(id, below);
        }
    }
    let Mover { bodies, mut report, names, .. } = mover;
    drop(names);
    bodies.into_iter().for_each(|(id, body)| module.define(id, body));
    report.sort_by_key(|allocation| allocation.index);
    report
}

fn allocates(roles: &PerFunction<Option<Role>>, function: FuncId) -> bool {
    matches!(roles[function], Some(Role::Allocates { .. }))
}

struct Mover<'m, 'a> {
    module: &'m Module<'a>,
    settings: &'m OptimiseSettings<'m>,
    roles: &'m PerFunction<Option<Role>>,
    calls: &'m CallFacts,
    pointer: Option<u32>,
    names: PerFunction<Cow<'m, str>>,
    summaries: FxHashMap<FuncId, Summary>,
    bodies: Vec<(FuncId, Body<'a>)>,
    report: Vec<Allocation>,
}

impl Mover<'_, '_> {
    /// Summarises a function whose callees have gained `below` bytes of stack, and returns how many it gains itself.
    fn visit(&mut self, id: FuncId, below: u32) -> u32 {
        let (mut code, calls) = (Code::of(self.module, id), self.calls);
        let is_barrier = &|callee| calls.is_barrier(callee);
        let knowledge = Knowledge { roles: self.roles, summaries: &self.summaries, is_barrier };
        let Some((summary, mut sites)) = escapes::follow(&code, &knowledge) else {
            for instr in &code.instrs {
                if let Op::Call(Call { callee: Callee::Direct(callee), .. }) = instr.op
                    && allocates(self.roles, callee)
                {
                    self.note(id, callee, None, Placement::Unanalysed);
                }
            }
            return 0;
        };
        self.summaries.insert(id, summary);

        let size = self.place(&code, &mut sites, below);
        sites.iter().for_each(|site| self.note(id, site.allocator, site.size, site.placement));
        if let Some(pointer) = self.pointer.filter(|_| size > 0) {
            sites.retain(|site| site.placement == Placement::Moved);
            frame::add(&mut code, pointer, size, &sites, is_barrier);
            self.bodies.push((id, code.encode()));
        }
        size
    }

    /// Decides which of the allocations that do not escape have room in the frame, and returns their bytes.
    fn place(&self, code: &Code, sites: &mut [AllocationSite], below: u32) -> u32 {
        let can_have_frame = |pointer| {
            !self.settings.is_runtime(self.module, code.function)
                && !frame::unsettles(&self.module.functions[code.function], pointer)
                && frame::can_have_one(code, pointer, &|callee| self.calls.is_barrier(callee))
        };
        let mut size = 0;
        for site in sites.iter_mut().filter(|site| site.placement == Placement::Moved) {
            let slot = site.size.unwrap_or(0).next_multiple_of(ALIGNMENT);
            if self.calls.is_in_cycle[code.function.0 as usize] {
                site.placement = Placement::Recursive;
            } else if below + size + slot > MOST_PER_CHAIN {
                site.placement = Placement::OverBudget;
            } else if self.pointer.is_some_and(can_have_frame) {
                size += slot;
            } else {
                site.placement = Placement::NoFrame;
            }
        }
        size
    }

    fn note(&mut self, id: FuncId, allocator: FuncId, size: Option<u32>, placement: Placement) {
        let [function, allocator] = [id, allocator].map(|id| self.names[id].to_string());
        self.report.push(Allocation { index: id.0, function, allocator, size, placement });
    }
}

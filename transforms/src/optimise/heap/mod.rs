//! Moves a small allocation that cannot outlive its caller into that caller's C frame, and removes its `free`.
//!
//! Each function is summarised once, callees first: which parameters escape, are returned, or are freed. So a pointer
//! that a callee hands back stays tracked. The C stack is small and unchecked, so nothing is added in a cycle of
//! calls, and only so much along any chain. A call is a *barrier* if it can suspend, since many hosts share one C
//! stack between captures, or if it can throw or move the stack pointer for good. Nothing moves that is live at a
//! barrier, and a function that had no frame has none during one.

mod allocators;
mod escapes;
mod frame;

use rustc_hash::FxHashMap;

use super::OptimiseSettings;
use crate::analysis::{Analysis, Components, Selection, reach, stack_pointer};
use crate::ir::{Call, Callee, Code, FuncId, Module, Op};
use crate::{Allocation, Placement};
use allocators::Role;
pub use allocators::{Allocators, roles};
use escapes::{ALIGNMENT, Knowledge};

const MOST_PER_CHAIN: u32 = 1024;

pub fn move_to_stack(module: &mut Module, settings: &OptimiseSettings) -> Vec<Allocation> {
    let roles = roles(module, settings.allocators);
    let allocates = |id, uses: &crate::ir::Uses| {
        roles[id].is_none() && uses.direct_callees().any(|callee| matches!(roles[callee], Some(Role::Allocates { .. })))
    };
    let allocating = module.functions_where(allocates);
    if allocating.is_empty() {
        return Vec::new();
    }
    let everything_blocks =
        || Selection { blocking: module.function_imports().map(|(id, _)| id).collect(), ..Selection::default() };
    let analysis = Analysis::new(module, &settings.selection.clone().unwrap_or_else(everything_blocks));
    let is_indirect = |id: FuncId| {
        module.functions[id]
            .body()
            .is_some_and(|body| body.uses().calls.iter().any(|(call, _)| !matches!(call.callee, Callee::Direct(_))))
    };
    let reaches_indirect =
        reach::reaching(module, &analysis.graph, |id| settings.selection.is_none() && is_indirect(id));

    // The groups of indirect calls are nodes too, after the functions.
    let (graph, functions) = (&analysis.graph, module.functions.len());
    let successors = |node: usize| -> Vec<usize> {
        let Some(function) = module.functions.get(node) else {
            return graph.groups[node - functions].targets.iter().map(|id| id.0 as usize).collect();
        };
        let node_of = |callee| {
            if let Callee::Direct(id) = callee {
                Some(id.0 as usize)
            } else {
                graph.group_of(callee).map(|group| functions + group)
            }
        };
        function
            .body()
            .iter()
            .flat_map(|body| &body.uses().calls)
            .filter_map(|(call, _)| node_of(call.callee))
            .collect()
    };
    let Components { mut postorder, of } =
        Components::new(functions + graph.groups.len(), |node| successors(node).into_iter());
    postorder.sort_by_key(|&node| of[node]);

    let pointer = stack_pointer::find(module);
    let unsettles = |node| {
        pointer.zip(module.functions.get(node)).is_some_and(|(pointer, function)| frame::unsettles(function, pointer))
    };
    let mut is_unsettling = vec![false; of.len()];
    for &node in &postorder {
        is_unsettling[of[node]] |= unsettles(node) || successors(node).iter().any(|&next| is_unsettling[of[next]]);
    }
    let is_barrier = &|callee| match (callee, graph.group_of(callee)) {
        (Callee::Direct(id), _) => {
            analysis.reach.functions[id].is_some() || reaches_indirect[id] || is_unsettling[of[id.0 as usize]]
        }
        (_, Some(group)) if settings.selection.is_some() => {
            analysis.reach.groups[group].is_some() || is_unsettling[of[functions + group]]
        }
        _ => true,
    };

    let callees = |id: FuncId| {
        module.functions[id]
            .body()
            .filter(|_| roles[id].is_none())
            .into_iter()
            .flat_map(|body| body.uses().direct_callees())
    };
    let matters = reach::flood(module, allocating.iter().copied(), callees);
    let names = module.display_names();
    let (mut summaries, mut deepest, mut bodies, mut report) =
        (FxHashMap::default(), vec![0; of.len()], Vec::new(), Vec::new());
    let describe = |id: FuncId, allocator: FuncId, size, placement| Allocation {
        index: id.0,
        function: names[id].to_string(),
        allocator: names[allocator].to_string(),
        size,
        placement,
    };
    for node in postorder {
        let (id, next) = (FuncId(node as u32), successors(node));
        let below = next.iter().map(|&next| deepest[of[next]]).max().unwrap_or(0);
        deepest[of[node]] = deepest[of[node]].max(below);
        if node >= functions || !matters[id] || roles[id].is_some() || module.functions[id].body().is_none() {
            continue;
        }
        let mut code = Code::of(module, id);
        let Some((summary, mut sites)) =
            escapes::follow(&code, &Knowledge { roles: &roles, summaries: &summaries, is_barrier })
        else {
            let calls = code.instrs.iter().filter_map(|instr| match instr.op {
                Op::Call(Call { callee: Callee::Direct(callee), .. }) => Some(callee),
                _ => None,
            });
            let allocators = calls.filter(|&callee| matches!(roles[callee], Some(Role::Allocates { .. })));
            report.extend(allocators.map(|allocator| describe(id, allocator, None, Placement::Unanalysed)));
            continue;
        };
        summaries.insert(id, summary);

        let mut size = 0;
        for site in sites.iter_mut().filter(|site| site.placement == Placement::Moved) {
            let slot = site.size.unwrap_or(0).next_multiple_of(ALIGNMENT);
            site.placement = match pointer {
                _ if next.iter().any(|&next| of[next] == of[node]) => Placement::Recursive,
                _ if below + size + slot > MOST_PER_CHAIN => Placement::OverBudget,
                Some(pointer)
                    if !settings.is_runtime(module, id)
                        && !unsettles(node)
                        && frame::can_have_one(&code, pointer, is_barrier) =>
                {
                    Placement::Moved
                }
                _ => Placement::NoFrame,
            };
            size += if site.placement == Placement::Moved { slot } else { 0 };
        }
        report.extend(sites.iter().map(|site| describe(id, site.allocator, site.size, site.placement)));
        if let Some(pointer) = pointer.filter(|_| size > 0) {
            deepest[of[node]] += size;
            sites.retain(|site| site.placement == Placement::Moved);
            frame::add(&mut code, pointer, size, &sites, is_barrier);
            bodies.push((id, code.encode()));
        }
    }
    drop(names);
    for (id, body) in bodies {
        module.define(id, body);
    }
    report.sort_by_key(|allocation| allocation.index);
    report
}

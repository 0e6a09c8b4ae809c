//! Counts the instrumented functions behind each blocking import and each type of indirect call.
//!
//! The count is that of a set of callers, which no sum of smaller counts gives. So 64 are found at once, as
//! bits that flow from callees to callers, through the graph with each of its cycles made one node.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::api::{Explanation, ImportCost, IndirectCost};
use super::routes::{Followed, Hop};
use crate::analysis::Components;
use crate::ir::FuncId;

pub fn of_imports(explanation: &Explanation) -> Vec<ImportCost<'_>> {
    let blocking: Vec<_> = explanation
        .functions()
        .iter()
        .filter(|function| matches!(explanation.actual.0[function.id()], Some(Hop::Blocks)))
        .collect();
    let counts = instrumented_behind(explanation, &Vec::from_iter(blocking.iter().map(|import| import.index as usize)));
    let mut costs: Vec<_> =
        blocking.into_iter().zip(counts).map(|(import, functions)| ImportCost { import, functions }).collect();
    costs.retain(|cost| cost.functions > 0);
    costs.sort_by_key(|cost| Reverse(cost.functions));
    costs
}

pub fn of_indirect_calls(explanation: &Explanation) -> Vec<IndirectCost<'_>> {
    let groups: Vec<_> = explanation
        .analysis
        .reach
        .groups
        .iter()
        .enumerate()
        .filter_map(|(group, target)| Some((group, (*target)?)))
        .collect();
    let counts = instrumented_behind(
        explanation,
        &Vec::from_iter(groups.iter().map(|(group, _)| explanation.functions.len() + group)),
    );
    let cost = |((group, target), functions): ((usize, Option<FuncId>), _)| IndirectCost {
        call_type: &explanation.call_types[group],
        functions,
        target: target.map(|target| &explanation.functions[target]),
    };
    let mut costs: Vec<_> = groups.into_iter().zip(counts).map(cost).filter(|cost| cost.functions > 0).collect();
    costs.sort_by_key(|cost| Reverse(cost.functions));
    costs
}

/// The nodes are the functions, and then the groups of indirect calls.
fn instrumented_behind(explanation: &Explanation, starts: &[usize]) -> Vec<usize> {
    let (analysis, sites, functions) =
        (&explanation.analysis, Followed::Sites(&explanation.selection), explanation.functions.len());
    let graph = &analysis.graph;
    let of_function = |id: FuncId| {
        let callers = graph.callers[id].iter().filter(|&&caller| sites.direct(analysis, caller, id));
        callers
            .map(|caller| caller.0 as usize)
            .chain(graph.target_of[id].iter().map(|group| functions + group))
            .collect()
    };
    let of_groups = graph.groups.iter().map(|group| {
        group
            .callers
            .iter()
            .filter(|&&caller| sites.indirect(analysis, caller))
            .map(|caller| caller.0 as usize)
            .collect()
    });
    let edges: Vec<Vec<_>> = explanation.functions.ids().map(of_function).chain(of_groups).collect();

    let component = Components::new(edges.len(), |node| edges[node].iter().copied()).of;
    let (mut next, mut weights) = (vec![Vec::new(); edges.len()], vec![0; edges.len()]);
    edges
        .iter()
        .zip(&component)
        .for_each(|(edges, &from)| next[from].extend(edges.iter().map(|&to| component[to]).filter(|&to| to != from)));
    explanation
        .functions()
        .iter()
        .filter(|function| function.is_instrumented)
        .for_each(|function| weights[component[function.index as usize]] += 1);

    let (mut bits, mut counts) = (vec![0u64; edges.len()], Vec::new());
    for starts in starts.chunks(64) {
        let mut pending = BinaryHeap::new();
        let reach = |bits: &mut [u64], pending: &mut BinaryHeap<usize>, node: usize, more| {
            pending.extend((bits[node] == 0).then_some(node));
            bits[node] |= more;
        };
        starts.iter().enumerate().for_each(|(bit, &start)| reach(&mut bits, &mut pending, component[start], 1 << bit));
        // Most nodes have the same bits as the one before.
        let mut runs = Vec::<(u64, usize)>::new();
        while let Some(node) = pending.pop() {
            let own = std::mem::take(&mut bits[node]);
            next[node].iter().for_each(|&caller| reach(&mut bits, &mut pending, caller, own));
            match runs.last_mut() {
                Some((same, weight)) if *same == own => *weight += weights[node],
                _ => runs.push((own, weights[node])),
            }
        }
        counts
            .extend((0..starts.len()).map(|bit| {
                runs.iter().filter(|(own, _)| own >> bit & 1 == 1).map(|(_, weight)| weight).sum::<usize>()
            }));
    }
    counts
}

//! Explanations as graphs for Graphviz. Imports are boxes, indirect calls are dashed, and what cannot suspend is grey.

use std::collections::{BTreeMap, BTreeSet};

use wasm_fermata::{ChainEnd, Explanation, FunctionInfo, Link, Verdict};

use crate::terminal::printable;

/// The shortest chain of each function.
pub fn chains(explanation: &Explanation, functions: &[&FunctionInfo]) -> String {
    let mut graph = Graph::default();
    // A chain that meets another of its kind goes on as that one does.
    let mut drawn = BTreeSet::new();
    'chains: for &function in functions {
        graph.function(function);
        let mut last = function;
        for link in explanation.later_links(function) {
            if !drawn.insert((last.index, function.can_suspend)) {
                continue 'chains;
            }
            graph.call(std::mem::replace(&mut last, link.function), link);
        }
        if let Verdict::CanSuspend(chain) | Verdict::Cut { chain, .. } = explanation.verdict(function)
            && let ChainEnd::CallsUnknown(call_type) = chain.end
        {
            graph.edge(last, OUTSIDE, Some(call_type));
        }
    }
    graph.finish()
}

/// Every function that can suspend, each with the first call of its shortest chain.
pub fn module(explanation: &Explanation) -> String {
    let mut graph = Graph::default();
    for function in explanation.functions().iter().filter(|function| function.can_suspend) {
        graph.function(function);
        if let Some(link) = explanation.next_link(function) {
            graph.call(function, link);
        } else if let Verdict::CanSuspend(chain) = explanation.verdict(function)
            && let ChainEnd::CallsUnknown(call_type) = chain.end
        {
            graph.edge(function, OUTSIDE, Some(call_type));
        }
    }
    graph.finish()
}

const OUTSIDE: &str = "outside";

#[derive(Default)]
struct Graph {
    nodes: BTreeMap<u32, String>,
    edges: BTreeSet<String>,
}

impl Graph {
    fn function(&mut self, function: &FunctionInfo) {
        self.nodes.entry(function.index).or_insert_with(|| {
            let shape = if function.import.is_some() { ", shape=box" } else { "" };
            let colour = if function.can_suspend { "" } else { ", color=gray, fontcolor=gray" };
            format!("  f{} [label={}{shape}{colour}];\n", function.index, quoted(&function.name()))
        });
    }

    fn call(&mut self, caller: &FunctionInfo, link: Link) {
        self.function(link.function);
        self.edge(caller, &format!("f{}", link.function.index), link.indirect);
    }

    fn edge(&mut self, caller: &FunctionInfo, callee: &str, indirect: Option<&str>) {
        let style = indirect.map_or(String::new(), |call_type| format!(" [style=dashed, label={}]", quoted(call_type)));
        self.edges.insert(format!("  f{} -> {callee}{style};\n", caller.index));
    }

    fn finish(self) -> String {
        let statements: String = self.nodes.into_values().chain(self.edges).collect();
        format!("digraph suspension {{\n{statements}}}\n")
    }
}

/// Graphviz gives a meaning to backslashes and to HTML entities in a label.
fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

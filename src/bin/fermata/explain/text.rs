//! Explanations for people.

use wasm_fermata::{Allocation, Chain, ChainEnd, Explanation, FunctionInfo, Placement, Verdict};

use super::summary::Summary;
use crate::terminal::printable;

pub fn functions(explanation: &Explanation, functions: &[&FunctionInfo]) -> String {
    paragraphs(functions.iter().map(|function| verdict(explanation, function)))
}

fn verdict(explanation: &Explanation, function: &FunctionInfo) -> Vec<String> {
    let name = function.name();
    match explanation.verdict(function) {
        Verdict::CanSuspend(_) if function.import.is_some() => vec![format!("`{name}` is an import that blocks")],
        Verdict::CanSuspend(chain) => {
            let bare =
                if function.is_instrumented { "" } else { ", and is not instrumented since it belongs to the runtime" };
            with_chain(format!("`{name}` can suspend{bare}:"), &chain)
        }
        Verdict::Cut { chain, at, obstacle } => {
            let subject = if at == function { "it".to_owned() } else { format!("`{}`", at.name()) };
            with_chain(format!("`{name}` cannot suspend, because {subject} {obstacle}. Otherwise it could:"), &chain)
        }
        Verdict::NoBlockingCall if function.import.is_some() => {
            vec![format!("`{name}` cannot suspend: it is an import that does not block")]
        }
        Verdict::NoBlockingCall => {
            vec![format!("`{name}` cannot suspend: no call in it, direct or indirect, leads to a blocking import")]
        }
    }
}

fn with_chain(heading: String, chain: &Chain) -> Vec<String> {
    let links = chain.links.iter().enumerate().map(|(position, link)| match link.indirect {
        _ if position == 0 => format!("  {}", link.function.name()),
        Some(call_type) => format!("  ~> {}  [indirect call of type {call_type}]", link.function.name()),
        None => format!("  -> {}", link.function.name()),
    });
    let mut lines: Vec<_> = [heading].into_iter().chain(links).collect();
    let last = lines.len() - 1;
    match chain.end {
        ChainEnd::Blocks => lines[last] += "  [blocks]",
        ChainEnd::Listed => lines[last] += "  [listed, or marked as blocking]",
        ChainEnd::CallsUnknown(call_type) => {
            lines.push(format!("  ~> a function from outside the module  [indirect call of type {call_type}]"));
        }
    }
    lines
}

pub fn summary(summary: &Summary) -> String {
    let imports = summary.imports.iter().map(|cost| (cost.functions, cost.import.name()));
    let indirect_calls = summary.indirect_calls.iter().map(|cost| {
        let target = cost.target.map_or("a function from outside the module".to_owned(), FunctionInfo::name);
        (cost.functions, format!("{}, which can reach {target}", cost.call_type))
    });
    let growth = summary.growth.iter().map(|(function, measured)| {
        let (before, after) = (measured.size_before, measured.size_after);
        (after - before, format!("{} ({before} -> {after}; sites: {})", function.name(), measured.sites))
    });
    let frames = summary.frames.iter().map(|(function, measured)| (measured.frame_size, function.name()));
    paragraphs([
        vec![format!("{} of {} functions are instrumented", summary.instrumented, summary.functions)],
        table("Blocking imports, by the instrumented functions that reach them:", imports),
        table("Indirect call types, by the instrumented functions that reach them:", indirect_calls),
        table("Functions that grow most, in bytes:", growth),
        table("Largest frames, in bytes:", frames),
        allocations(&summary.allocations),
    ])
}

fn allocations(allocations: &[Allocation]) -> Vec<String> {
    if allocations.is_empty() {
        return Vec::new();
    }
    let (moved, kept): (Vec<_>, Vec<_>) = allocations.iter().partition(|each| each.placement == Placement::Moved);
    let heading = format!("{} of {} allocations move to the stack:", moved.len(), allocations.len());
    let line = |Allocation { function, allocator, size, placement, .. }: &Allocation| {
        let size = size.map_or(String::new(), |size| format!(" for {size} bytes"));
        format!("  `{function}` calls `{allocator}`{size}: {placement}")
    };
    [heading].into_iter().chain(moved.into_iter().chain(kept).map(line)).collect()
}

/// A table without rows is left out.
fn table(heading: &str, rows: impl Iterator<Item = (usize, String)>) -> Vec<String> {
    let mut lines: Vec<_> = rows.map(|(figure, label)| format!("{figure:>8}  {label}")).collect();
    if !lines.is_empty() {
        lines.insert(0, heading.to_owned());
    }
    lines
}

fn paragraphs(paragraphs: impl IntoIterator<Item = Vec<String>>) -> String {
    let text = |lines: Vec<String>| lines.iter().map(|line| printable(line) + "\n").collect::<String>();
    paragraphs.into_iter().filter(|lines| !lines.is_empty()).map(text).collect::<Vec<_>>().join("\n")
}

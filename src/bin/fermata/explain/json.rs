//! Explanations for programs. docs/diagnosing.md lists the fields.

use serde_json::{Value, json};
use wasm_fermata::{Allocation, Chain, ChainEnd, Explanation, FunctionInfo, Obstacle, Placement, Verdict};

use super::summary::{Measured, Summary};
use crate::terminal::is_unprintable;

pub fn functions(explanation: &Explanation, functions: &[&FunctionInfo]) -> String {
    let verdicts: Vec<_> = functions.iter().map(|function| verdict(explanation, function)).collect();
    pretty(&json!({ "functions": verdicts }))
}

/// JSON allows some characters in strings that a terminal would act on.
fn pretty(value: &Value) -> String {
    let escape = |c| if c != '\n' && is_unprintable(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    format!("{value:#}\n").chars().map(escape).collect()
}

fn verdict(explanation: &Explanation, function: &FunctionInfo) -> Value {
    let (chain, cut) = match explanation.verdict(function) {
        Verdict::CanSuspend(chain) => (Some(chain), None),
        Verdict::Cut { chain, at, obstacle } => (Some(chain), Some((at, obstacle))),
        Verdict::NoBlockingCall => (None, None),
    };
    json!({
        "function": identity(function),
        "can_suspend": function.can_suspend,
        "instrumented": function.is_instrumented,
        "chain": chain.as_ref().map_or(Vec::new(), links),
        "end": chain.map(|chain| end(chain.end)),
        "cut": cut.map(|(at, obstacle)| json!({ "at": identity(at), "reason": reason(obstacle) })),
    })
}

fn links(chain: &Chain) -> Vec<Value> {
    chain.links.iter().map(|link| json!({ "function": identity(link.function), "indirect": link.indirect })).collect()
}

fn end(end: ChainEnd) -> Value {
    match end {
        ChainEnd::Blocks => json!({ "reason": "blocks" }),
        ChainEnd::Listed => json!({ "reason": "listed" }),
        ChainEnd::CallsUnknown(call_type) => json!({ "reason": "calls-unknown", "type": call_type }),
    }
}

fn reason(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Removed => "removed",
        Obstacle::NotInOnlyList => "not-in-only-list",
        Obstacle::IndirectIgnored => "indirect-ignored",
        Obstacle::NotPropagated => "not-propagated",
        Obstacle::StopsUnwinds => "stops-unwinds",
    }
}

pub fn summary(summary: &Summary) -> String {
    let imports =
        summary.imports.iter().map(|cost| json!({ "import": identity(cost.import), "functions": cost.functions }));
    let indirect_calls = summary.indirect_calls.iter().map(
        |cost| json!({ "type": cost.call_type, "functions": cost.functions, "target": cost.target.map(identity) }),
    );
    let summary = json!({
        "functions": summary.functions,
        "instrumented": summary.instrumented,
        "imports": imports.collect::<Value>(),
        "indirect_calls": indirect_calls.collect::<Value>(),
        "growth": summary.growth.iter().map(measurements).collect::<Value>(),
        "frames": summary.frames.iter().map(measurements).collect::<Value>(),
        "allocations": summary.allocations.iter().map(allocation).collect::<Value>(),
    });
    pretty(&summary)
}

fn measurements((function, measured): &Measured) -> Value {
    json!({
        "function": identity(function),
        "sites": measured.sites,
        "size_before": measured.size_before,
        "size_after": measured.size_after,
        "frame_size": measured.frame_size,
    })
}

fn allocation(allocation: &Allocation) -> Value {
    let moved = allocation.placement == Placement::Moved;
    json!({
        "function": { "index": allocation.index, "name": allocation.function },
        "allocator": allocation.allocator,
        "size": allocation.size,
        "moved": moved,
        "reason": (!moved).then(|| allocation.placement.to_string()),
    })
}

fn identity(function: &FunctionInfo) -> Value {
    json!({ "index": function.index, "name": function.name(), "symbol": function.symbol })
}

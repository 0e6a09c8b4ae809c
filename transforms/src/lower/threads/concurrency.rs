//! Finds the functions that may run once a second thread exists. The others need no pre-emption.

use crate::analysis::{CallGraph, Source, reach};
use crate::ir::{Code, Form, FuncId, Module, Op, PerFunction};

pub fn find(module: &Module, entry: FuncId, spawn: FuncId) -> PerFunction<bool> {
    let graph = CallGraph::new(module);
    let callees = graph.callees(module);
    let mut callers = vec![Vec::new(); callees.len()];
    for (caller, callees) in callees.iter().enumerate() {
        callees.iter().for_each(|&callee| callers[callee].push(caller));
    }
    let node = |function: FuncId| function.0 as usize;
    let flood =
        |edges: &[Vec<usize>], start| reach::flood_nodes(edges.len(), start, |node| edges[node].iter().copied());
    let spawns = flood(&callers, vec![node(spawn)]);

    // `_start` is called once. Anything else that is called from outside the code may be called at any time.
    let is_first = |name: &str| name == "_start" && !module.start.is_some_and(|start| spawns[node(start)]);
    let exports = module.exports.iter().filter(|export| export.kind == wasm_encoder::ExportKind::Func);
    let mut roots =
        Vec::from_iter(exports.filter(|export| !is_first(&export.name)).map(|export| export.index as usize));
    roots.extend(module.start.into_iter().chain([entry]).map(node));
    let has_tasks = module.function_imports().any(|(_, import)| import.module == "fermata");
    if has_tasks || graph.targets.contents(Source::Reference).open {
        roots.extend(module.referenced_functions().map(node));
    }
    let spawners = module.functions_where(|id, _| spawns[node(id)]);
    roots.extend(
        module.inspect(spawners, |code| later_callees(code, &graph, &spawns)).into_iter().flat_map(|late| late.1),
    );

    let concurrent = flood(&callees, roots);
    module.functions.ids().map(|id| concurrent[node(id)] || spawns[node(id)]).collect()
}

/// What a function may call after its first call that spawns. Only a loop leads back in the code.
fn later_callees(code: &Code, graph: &CallGraph, spawns: &[bool]) -> Vec<usize> {
    let (mut callees, mut loops, mut has_spawned) = (Vec::new(), 0, false);
    for instr in &code.instrs {
        match instr.op {
            Op::Open(label) if code.construct(label).form == Form::Loop => loops += 1,
            Op::End(label) if code.construct(label).form == Form::Loop => loops -= 1,
            Op::Call(call) => {
                let callee = graph.node(code.module, call.callee);
                callees.extend((has_spawned || loops > 0).then_some(callee));
                has_spawned |= spawns[callee];
            }
            _ => {}
        }
        if loops == 0 && !has_spawned {
            callees.clear();
        }
    }
    callees
}

//! Lets the scheduler resume a task in the middle of its stack. See runtime-wasm/core/cuts.wat.
//!
//! That pays in a function which may wait again and again without returning, and may be deep. Once such a function has
//! been instrumented, it gets a number and two additions:
//!
//! ```wat
//! (func $work (result i32)
//!   ;; It has returned to the scheduler already, and this rewind is that of its callers.
//!   (if (i32.eq (global.get $returning) (i32.const 7))
//!     (then (if (all frames are popped) (then (call $end_return) (return (global.get $result))))))
//!   (block (result i32) ...)
//!   ;; It has unwound, and the scheduler looks for a place to cut.
//!   (if (global.get $aim) (then (call $offer (i32.const 7) ...) (return (i32.const 0)))))
//! ```
//!
//! A rewind finds the frames of tail calls by their tags, and a legacy handler cannot pass on what it caught once it has
//! ended. So there are no cuts at either end of a tail call, and none in a module with such handlers.

use std::collections::VecDeque;

use wasm_encoder::{BlockType, Catch, HeapType, InstructionSink, MemArg, ValType};

use crate::InstrumentedFunction;
use crate::analysis::{Analysis, Components};
use crate::ir::{Body, Callee, Code, Form, FuncId, Module, Op, is_defaultable, push_default};
use crate::link::Linker;

/// Fewer calls than this above a function are not worth a cut.
const SHALLOW: u32 = 6;
/// Some frames are empty. So bytes decide only where the call graph does not.
const WORTHWHILE_BYTES: i32 = 48;
/// A task's record has 16 bits for the number.
const MOST_PLACES: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
pub struct CutPlace {
    function: FuncId,
    is_always_deep: bool,
}

/// The functions at which to cut. In `analysis`, only the waits that a program makes itself block.
pub fn find_places(module: &Module, analysis: &Analysis) -> Vec<CutPlace> {
    if module.bodies().any(|(_, body)| body.uses().has_legacy_try) {
        return Vec::new();
    }
    let mut callees = analysis.graph.callees(module);
    let in_tail_calls = in_tail_calls(module, analysis, &callees);
    let waits = |node: usize| node >= module.functions.len() || analysis.is_instrumented(FuncId(node as u32));
    callees.iter_mut().for_each(|callees| callees.retain(|&callee| waits(callee)));
    let (least, most) = (least_depths(module, &callees), most_depths(&callees));

    let functions = module.functions_where(|id, _| {
        let (node, signature) = (id.0 as usize, module.signature(id));
        let is_plain = signature.params().iter().all(|&ty| is_defaultable(ty))
            && signature.results().len() <= 1
            && !signature.results().iter().any(ValType::is_reference);
        waits(node) && most[node] >= SHALLOW && !in_tail_calls[node] && is_plain
    });
    let found = module.inspect(functions, |code| waits_repeatedly(code, analysis)).into_iter().filter(|found| found.1);
    let place =
        |(function, _): (FuncId, _)| CutPlace { function, is_always_deep: least[function.0 as usize] > 2 * SHALLOW };
    found.map(place).take(MOST_PLACES).collect()
}

fn in_tail_calls(module: &Module, analysis: &Analysis, callees: &[Vec<usize>]) -> Vec<bool> {
    let mut marked = vec![false; callees.len()];
    for (caller, body) in module.bodies() {
        for (call, _) in body.uses().calls.iter().filter(|(call, _)| call.tail) {
            marked[caller.0 as usize] = true;
            marked[analysis.graph.node(module, call.callee)] = true;
        }
    }
    for group in module.functions.len()..callees.len() {
        callees[group].iter().for_each(|&target| marked[target] |= marked[group]);
    }
    marked
}

/// The fewest calls that can lie above each node.
fn least_depths(module: &Module, callees: &[Vec<usize>]) -> Vec<u32> {
    let roots = module.exported_functions().chain(module.start).chain(module.referenced_functions());
    let (mut depths, mut queue) =
        (vec![u32::MAX; callees.len()], VecDeque::from_iter(roots.map(|id| (id.0 as usize, 0))));
    while let Some((node, depth)) = queue.pop_front() {
        if depths[node] == u32::MAX {
            depths[node] = depth;
            queue.extend(callees[node].iter().map(|&callee| (callee, depth + 1)));
        }
    }
    depths
}

/// The most, where a cycle counts as enough.
fn most_depths(callees: &[Vec<usize>]) -> Vec<u32> {
    let components = Components::new(callees.len(), |node| callees[node].iter().copied());
    let mut nodes = Vec::from_iter(0..callees.len());
    nodes.sort_unstable_by_key(|&node| std::cmp::Reverse(components.of[node]));
    let mut depths = vec![0; callees.len()];
    for node in nodes {
        if components.is_in_cycle[node] {
            depths[node] = SHALLOW;
        }
        callees[node].iter().for_each(|&callee| depths[callee] = depths[callee].max(depths[node] + 1));
    }
    depths
}

/// Whether it has a site in a loop, or walks a tree.
fn waits_repeatedly(code: &Code, analysis: &Analysis) -> bool {
    let (mut loops, mut own_calls) = (0, 0);
    code.instrs.iter().any(|instr| {
        match instr.op {
            Op::Open(label) if code.construct(label).form == Form::Loop => loops += 1,
            Op::End(label) if code.construct(label).form == Form::Loop => loops -= 1,
            Op::Call(call) if analysis.site(code.function, call.callee).is_some() => {
                own_calls += u32::from(call.callee == Callee::Direct(code.function));
                return loops > 0 || own_calls > 1;
            }
            _ => {}
        }
        false
    })
}

/// The places, and the parts of the core that their additions use.
pub struct Cuts {
    places: Vec<CutPlace>,
    /// `offer` and `end_return`, and then `resume` and `rethrow`, which are empty so far.
    functions: [FuncId; 4],
    globals: [u32; 4],
}

impl Cuts {
    pub fn link(linker: &mut Linker, places: Vec<CutPlace>) -> Self {
        let functions =
            ["link.offer", "link.end_return", "link.resume", "link.rethrow"].map(|name| linker.function(name));
        let globals =
            ["link.aim", "link.returning", "link.returning_at", "link.current"].map(|name| linker.global(name));
        Self { places, functions, globals }
    }

    pub fn after_instrumenting(mut self, module: &mut Module, report: &[InstrumentedFunction]) {
        let entry = |place: &CutPlace| report.binary_search_by_key(&place.function.0, |entry| entry.index);
        self.places.retain(|place| entry(place).is_ok_and(|entry| report[entry].sites > 0));
        let mut by_type = Vec::<(ValType, u32)>::new();
        let results = Vec::from_iter(self.places.iter().map(|place| {
            let ty = *module.signature(place.function).results().first()?;
            if !by_type.iter().any(|known| known.0 == ty) {
                by_type.push((ty, module.add_global("fermata.result", ty)));
            }
            by_type.iter().find(|known| known.0 == ty).copied()
        }));

        let has_handlers = module.bodies().any(|(_, body)| body.uses().has_try_table);
        let thrown = has_handlers.then(|| module.add_global("fermata.thrown", ValType::EXNREF));
        let [.., resume, rethrow] = self.functions;
        module.define(resume, Body::generate(&[], |code| self.resume(code, module, &results, thrown)));
        if let Some(thrown) = thrown {
            let exception = HeapType::Abstract { shared: false, ty: wasm_encoder::AbstractHeapType::Exn };
            let body = Body::generate(&[], |code| {
                code.global_get(thrown).ref_is_null().br_if(0);
                code.global_get(thrown).ref_null(exception).global_set(thrown).throw_ref();
            });
            module.define(rethrow, body);
        }
        module.rewrite(self.places.iter().map(|place| place.function).collect(), |code| {
            let index = self.places.partition_point(|place| place.function < code.function);
            self.add_to(code, index, results[index]);
            true
        });
    }

    /// Calls the function whose number is the parameter, and keeps what it returns or throws.
    fn resume(
        &self,
        code: &mut InstructionSink,
        module: &Module,
        results: &[Option<(ValType, u32)>],
        thrown: Option<u32>,
    ) {
        if thrown.is_some() {
            code.block(BlockType::Result(ValType::EXNREF)).try_table(BlockType::Empty, [Catch::AllRef { label: 0 }]);
        }
        let count = self.places.len() as u32;
        (0..=count).for_each(|_| _ = code.block(BlockType::Empty));
        code.local_get(0).i32_const(1).i32_sub().br_table(0..count, count).end();
        for (place, result) in self.places.iter().zip(results) {
            module.signature(place.function).params().iter().for_each(|&ty| push_default(code, ty));
            code.call(place.function.0);
            result.iter().for_each(|&(_, global)| _ = code.global_set(global));
            code.return_().end();
        }
        if let Some(thrown) = thrown {
            code.end().unreachable().end().global_set(thrown);
        }
    }

    /// Neither addition keeps a value alive across a call, which would cost the normal path a register.
    fn add_to(&self, code: &mut Code, index: usize, result: Option<(ValType, u32)>) {
        let ([offer, end_return, ..], [aim, returning, returning_at, current]) = (self.functions, self.globals);
        let (number, mut input) = (index as i32 + 1, code.take());
        let end = input.pop().expect("a function has an end");
        code.push_at(Op::GlobalGet(returning), input.first().unwrap_or(&end).origin.serving());
        code.push(Op::I32(number)).emit(|code| _ = code.i32_eq());
        let is_returning = code.open(Form::If, BlockType::Empty);
        let position = MemArg { offset: 0, align: 2, memory_index: 0 };
        code.emit(|code| _ = code.global_get(current).i32_load(position).global_get(returning_at).i32_eq());
        let is_reached = code.open(Form::If, BlockType::Empty);
        code.push(Op::call(end_return));
        result.into_iter().for_each(|(_, global)| _ = code.push(Op::GlobalGet(global)));
        code.push(Op::Return).push(Op::End(is_reached)).push(Op::End(is_returning));

        let body = code.open(Form::Block, result.map_or(BlockType::Empty, |(ty, _)| BlockType::Result(ty)));
        code.redirect_returns(&mut input, body);
        code.instrs.append(&mut input);
        code.push_at(Op::End(body), end.origin.serving()).push(Op::GlobalGet(aim));
        let is_aiming = code.open(Form::If, BlockType::Empty);
        let least = if self.places[index].is_always_deep { 0 } else { WORTHWHILE_BYTES };
        code.push(Op::I32(number)).push(Op::I32(least)).push(Op::call(offer));
        result.into_iter().for_each(|(ty, _)| _ = code.push_default(ty));
        code.push(Op::Return).push(Op::End(is_aiming)).instrs.push(end);
    }
}

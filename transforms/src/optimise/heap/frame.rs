//! Gives a function a frame for the allocations that move into it.

use rustc_hash::{FxHashMap, FxHashSet};
use wasm_encoder::ValType;
use wasmparser::Operator;

use super::escapes::{ALIGNMENT, AllocationSite};
use crate::analysis::Effects;
use crate::ir::{Address, Callee, Code, Form, Function, Instr, Label, Local, Op, Opcode};

fn has_own_frame(code: &Code, pointer: u32) -> bool {
    code.instrs.iter().any(|instr| instr.op == Op::GlobalSet(pointer))
}

/// Whether a function can end with the stack pointer elsewhere than its caller left it, or by an exception.
pub fn unsettles(function: &Function, pointer: u32) -> bool {
    let (mut writes, mut returns, mut last) = (0, false, [false; 2]);
    for operator in function.body().into_iter().flat_map(|body| body.operators()) {
        match operator {
            Operator::Throw { .. } | Operator::ThrowRef | Operator::Rethrow { .. } => return true,
            Operator::GlobalSet { global_index } => writes += u32::from(global_index == pointer),
            Operator::Return => returns = true,
            _ => {}
        }
        last = [last[1], operator == Operator::Unreachable];
    }
    // A frame takes two writes, unless its function never returns.
    writes == 1 && (returns || !last[0])
}

pub fn can_have_one(code: &Code, pointer: u32, is_barrier: &dyn Fn(Callee) -> bool) -> bool {
    let mut leaves_otherwise = false;
    for instr in code.instrs.iter().filter(|instr| !matches!(instr.op, Op::Br(_) | Op::BrIf(_))) {
        code.for_each_target(instr.op, |label| leaves_otherwise |= label == Label::FUNCTION);
    }
    let has_barrier = code.instrs.iter().any(|instr| matches!(instr.op, Op::Call(call) if is_barrier(call.callee)));
    let mut prologue =
        code.instrs.iter().map(|instr| instr.op).take_while(|op| !matches!(op, Op::Open(_) | Op::Call(_)));
    let can_pass_barrier = match has_own_frame(code, pointer) {
        // A frame on only some paths can neither be given up nor be assumed.
        true => prologue.any(|op| op == Op::GlobalSet(pointer)),
        // A handler would not know whether the frame had been given up for the call that threw.
        false => !Effects::has_handlers(code),
    };
    !leaves_otherwise && code.construct(Label::FUNCTION).results <= 1 && (!has_barrier || can_pass_barrier)
}

pub fn add(code: &mut Code, pointer: u32, size: u32, sites: &[AllocationSite], is_barrier: &dyn Fn(Callee) -> bool) {
    let (keeps_frame, frame) = (has_own_frame(code, pointer), code.add_local(ValType::I32));
    let claim = |code: &mut Code| {
        _ = code
            .push(Op::GlobalGet(pointer))
            .push(Op::I32(size as i32))
            .numeric(Opcode::I32Sub)
            .push(Op::Tee(frame))
            .push(Op::GlobalSet(pointer))
    };
    let release = |code: &mut Code| {
        _ = code.push(Op::Get(frame)).push(Op::I32(size as i32)).numeric(Opcode::I32Add).push(Op::GlobalSet(pointer))
    };
    let frees: FxHashSet<_> = sites.iter().flat_map(|site| &site.frees).collect();
    let (sites, mut offset): (FxHashMap<_, _>, _) = (sites.iter().map(|site| (site.index, site)).collect(), 0);

    let input = code.take();
    claim(code);
    let body = code.open(Form::Block, code.module.types.block_type(code.module.signature(code.function).results()));
    for (index, Instr { op, origin }) in input.into_iter().enumerate() {
        let site = sites.get(&index);
        if site.is_some() || frees.contains(&index) {
            (0..code.arity(op).0).for_each(|_| _ = code.push_at(Op::Drop, origin.serving()));
            site.into_iter().for_each(|site| offset = take_slot(code, frame, offset, site));
            continue;
        }
        match op {
            Op::Return | Op::Br(Label::FUNCTION) => _ = code.push_at(Op::Br(body), origin),
            Op::BrIf(Label::FUNCTION) => _ = code.push_at(Op::BrIf(body), origin),
            Op::End(Label::FUNCTION) => {
                release(code.push(Op::End(body)));
                code.push_at(op, origin);
            }
            Op::Call(call) if call.tail || (!keeps_frame && is_barrier(call.callee)) => {
                release(code);
                code.push_at(op, origin);
                if !call.tail {
                    claim(code);
                }
            }
            _ => _ = code.push_at(op, origin),
        }
    }
}

/// Appends code that gives the address of a slot, and returns the offset of the next.
fn take_slot(code: &mut Code, frame: Local, offset: u32, site: &AllocationSite) -> u32 {
    let size = site.size.unwrap_or(0);
    for word in (0..size).step_by(8).filter(|_| site.zeroes) {
        code.push(Op::Get(frame))
            .push(Op::I64(0))
            .push(Op::Store(Opcode::I64Store, Address { offset: offset + word, align: 3, memory: 0 }));
    }
    code.push(Op::Get(frame)).push(Op::I32(offset as i32)).numeric(Opcode::I32Add);
    offset + size.next_multiple_of(ALIGNMENT)
}

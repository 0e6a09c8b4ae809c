//! Replaces each atomic instruction with a call of ordinary code, in which no other thread can run.
//!
//! A helper takes the instruction's operands and then its offset. Like the instruction, it traps on an address that is
//! not aligned.

use std::collections::BTreeSet;

use wasm_encoder::ValType::{I32, I64};
use wasm_encoder::{BlockType, InstructionSink, MemArg, ValType};

use super::THREADS;
use crate::ir::{Body, FuncId, Module, Op, Opcode};

/// Each kind of access comes in these types and sizes, in this order.
const WIDTHS: [(ValType, u32); 7] = [(I32, 4), (I64, 8), (I32, 1), (I32, 2), (I64, 1), (I64, 2), (I64, 4)];
const KINDS: [Atomic; 9] = {
    use Atomic::*;
    [Load, Store, Add, Subtract, And, Or, Xor, Exchange, CompareExchange]
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Atomic {
    Load,
    Store,
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Exchange,
    CompareExchange,
    Wait,
    Notify,
}

fn describe(opcode: Opcode) -> Option<(Atomic, (ValType, u32))> {
    match opcode {
        Opcode::MemoryAtomicNotify => Some((Atomic::Notify, WIDTHS[0])),
        Opcode::MemoryAtomicWait32 => Some((Atomic::Wait, WIDTHS[0])),
        Opcode::MemoryAtomicWait64 => Some((Atomic::Wait, WIDTHS[1])),
        _ => {
            let position = (opcode as usize).checked_sub(Opcode::I32AtomicLoad as usize)?;
            Some((*KINDS.get(position / WIDTHS.len())?, WIDTHS[position % WIDTHS.len()]))
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lowering {
    /// Only waits and notifies.
    Waits,
    Everything,
}

/// What a helper that writes calls first, with the address and the doubt that it is the store of an update.
#[derive(Clone, Copy)]
pub struct Jostle {
    pub import: FuncId,
    /// Whether the others do too.
    pub at_loads: bool,
}

pub fn lower(module: &mut Module, lowering: Lowering, jostle: Option<Jostle>) {
    let is_whole = lowering != Lowering::Waits;
    let functions = module.functions_where(|_, _| true);
    let (first, last) = (Opcode::MemoryAtomicNotify as u32, Opcode::I64AtomicRmw32CmpxchgU as u32);
    let base = module.functions.len() as u32;
    (first..=last).for_each(|_| _ = module.reserve_function());
    let helper = |opcode: Opcode| FuncId(base + opcode as u32 - first);
    let grow = is_whole.then(|| import(module, "grow", &[I32], &[I32]));

    let found = module.rewrite_with(functions, |code| {
        let (mut used, mut has_changed) = (BTreeSet::new(), false);
        for instr in code.take() {
            match instr.op {
                Op::Other(opcode, bytes)
                    if describe(opcode).is_some() && (is_whole || opcode < Opcode::AtomicFence) =>
                {
                    used.insert(opcode);
                    code.push_at(Op::I32(code.offset_in(bytes) as i32), instr.origin.serving());
                    code.push_at(Op::call(helper(opcode)), instr.origin.serving());
                }
                Op::Other(Opcode::MemoryGrow, _) if let Some(grow) = grow => {
                    _ = code.push_at(Op::call(grow), instr.origin.serving())
                }
                // Each instance drops its own segments, so one thread's drop must not take them from the next.
                Op::Other(Opcode::AtomicFence | Opcode::DataDrop, _) if is_whole => {}
                _ => {
                    code.instrs.push(instr);
                    continue;
                }
            }
            has_changed = true;
        }
        (has_changed, used)
    });

    let used: BTreeSet<_> = found.into_iter().flat_map(|(_, used)| used).collect();
    let has = |kind| used.iter().any(|&opcode| describe(opcode).is_some_and(|atomic| atomic.0 == kind));
    let wait = has(Atomic::Wait).then(|| import(module, "wait", &[I32, I64], &[I32]));
    let notify = has(Atomic::Notify).then(|| import(module, "notify", &[I32, I32], &[I32]));
    for &opcode in &used {
        let (kind, width @ (ty, _)) = describe(opcode).expect("only atomics are recorded");
        let (params, results): (&[_], &[_]) = match kind {
            Atomic::Load => (&[I32, I32], &[ty]),
            Atomic::Store => (&[I32, ty, I32], &[]),
            Atomic::CompareExchange => (&[I32, ty, ty, I32], &[ty]),
            Atomic::Wait => (&[I32, ty, I64, I32], &[I32]),
            _ => (&[I32, ty, I32], &[ty]),
        };
        let body = Body::generate(&[ty], |code| {
            let old = params.len() as u32;
            add_offset(code, old - 1, width.1);
            let writes = !matches!(kind, Atomic::Load | Atomic::Wait | Atomic::Notify);
            if let Some(jostle) = jostle.filter(|jostle| writes || jostle.at_loads) {
                code.local_get(0).i32_const(if kind == Atomic::Store { 1 } else { 2 }).call(jostle.import.0);
            }
            perform(code, kind, width, old, if kind == Atomic::Wait { wait } else { notify });
        });
        let signature = module.types.intern(params, results);
        module.fill_function(helper(opcode), format!("fermata.{opcode:?}"), signature, body);
    }
}

pub fn import(module: &mut Module, name: &'static str, params: &[ValType], results: &[ValType]) -> FuncId {
    let ty = module.types.intern(params, results);
    module.add_import(THREADS, name, ty)
}

/// Adds a parameter to the address, which is the first.
fn add_offset(code: &mut InstructionSink, offset: u32, bytes: u32) {
    code.local_get(0).local_get(offset).i32_add().local_tee(0).local_get(offset).i32_lt_u();
    code.local_get(0).i32_const(bytes as i32 - 1).i32_and().i32_or().if_(BlockType::Empty).unreachable().end();
}

/// `old` is a local for the value that was there, and `scheduler` the import that a wait or a notify ends in.
fn perform(code: &mut InstructionSink, kind: Atomic, width: (ValType, u32), old: u32, scheduler: Option<FuncId>) {
    let (is_wide, bytes) = (width.0 == I64, width.1);
    if kind == Atomic::Store {
        return store(code.local_get(0).local_get(1), width);
    }
    load(code.local_get(0), width);
    match kind {
        Atomic::Load => return,
        Atomic::Notify => _ = code.drop().local_get(0).local_get(1),
        Atomic::Wait => {
            if is_wide {
                code.local_get(1).i64_ne()
            } else {
                code.local_get(1).i32_ne()
            };
            code.if_(BlockType::Empty).i32_const(1).return_().end().local_get(0).local_get(2);
        }
        Atomic::CompareExchange => {
            // Only as many bits of the expected value count as are accessed.
            let mask = (u64::MAX >> (64 - 8 * bytes)) as i64;
            code.local_tee(old).local_get(old).local_get(1);
            if is_wide {
                code.i64_const(mask).i64_and().i64_eq()
            } else {
                code.i32_const(mask as i32).i32_and().i32_eq()
            };
            store(code.if_(BlockType::Empty).local_get(0).local_get(2), width);
            code.end();
            return;
        }
        Atomic::Exchange => return store(code.local_get(0).local_get(1), width),
        _ => {
            code.local_tee(old).local_get(0).local_get(old).local_get(1);
            match (kind, is_wide) {
                (Atomic::Add, false) => code.i32_add(),
                (Atomic::Add, true) => code.i64_add(),
                (Atomic::Subtract, false) => code.i32_sub(),
                (Atomic::Subtract, true) => code.i64_sub(),
                (Atomic::And, false) => code.i32_and(),
                (Atomic::And, true) => code.i64_and(),
                (Atomic::Or, false) => code.i32_or(),
                (Atomic::Or, true) => code.i64_or(),
                (_, false) => code.i32_xor(),
                (_, true) => code.i64_xor(),
            };
            return store(code, width);
        }
    }
    code.call(scheduler.expect("it is imported if it is used").0);
}

fn aligned(bytes: u32) -> MemArg {
    MemArg { offset: 0, align: bytes.ilog2(), memory_index: 0 }
}

fn load(code: &mut InstructionSink, (ty, bytes): (ValType, u32)) {
    match (ty, bytes) {
        (I32, 1) => code.i32_load8_u(aligned(bytes)),
        (I32, 2) => code.i32_load16_u(aligned(bytes)),
        (I32, _) => code.i32_load(aligned(bytes)),
        (_, 1) => code.i64_load8_u(aligned(bytes)),
        (_, 2) => code.i64_load16_u(aligned(bytes)),
        (_, 4) => code.i64_load32_u(aligned(bytes)),
        _ => code.i64_load(aligned(bytes)),
    };
}

fn store(code: &mut InstructionSink, (ty, bytes): (ValType, u32)) {
    match (ty, bytes) {
        (I32, 1) => code.i32_store8(aligned(bytes)),
        (I32, 2) => code.i32_store16(aligned(bytes)),
        (I32, _) => code.i32_store(aligned(bytes)),
        (_, 1) => code.i64_store8(aligned(bytes)),
        (_, 2) => code.i64_store16(aligned(bytes)),
        (_, 4) => code.i64_store32(aligned(bytes)),
        _ => code.i64_store(aligned(bytes)),
    };
}

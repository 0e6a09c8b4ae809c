//! Burns fuel in one function.
//!
//! A loop that holds a call or another loop burns a unit at its top. The others are the hot ones, and a call or a
//! global would slow them severalfold. They count in a local, and leave to pay:
//!
//! ```wat
//! (loop $again
//!   (local.set $left (i32.const 1024))
//!   (block $spent
//!     (loop $original
//!       (br_if $spent (i32.eqz (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
//!       ...)
//!     (br $done))
//!   ;; burn the fuel for all of them, and perhaps call $tick
//!   (br $again))
//! ```
//!
//! Without threads the first kind leaves too once the fuel is spent, which keeps the call of `tick` out of it.
//!
//! A hot loop that [walks through memory](walks) ends by itself, so it only pays as it goes. That keeps functions like `memcmp`
//! leaves, and calls of them ordinary calls.

use wasm_encoder::{BlockType, ValType};

use super::walks::{self, Stride};
use super::{Fuel, PollSettings, SLICE};
use crate::ir::{Code, Form, Instr, Label, Local, Op, Opcode, Origin};

/// A loop that ends sooner pays nothing. Whatever repeats it does, so a turn is at most this many times too long.
const BATCH: i32 = 1024;
const BATCH_COST: i32 = 64;
/// A loop that calls nothing and changes none of its variables is most likely waiting for another thread.
const SPINS_PER_TURN: i32 = 64;
/// A unit pays for copying or filling 2 to this power bytes.
const BULK_SHIFT: i32 = 8;

#[derive(Clone, Copy, Default)]
struct LoopBody {
    has_call_or_loop: bool,
    sets_local: bool,
}

impl Fuel {
    /// Appends code that burns this much, and calls `tick` if none is left.
    fn poll(self, code: &mut Code, cost: i32, origin: Origin) {
        let first = code.instrs.len();
        self.burn(code, cost);
        let spent = open_seldom(code);
        code.push(Op::call(self.tick)).push(Op::End(spent));
        code.instrs[first].origin = origin.serving();
    }

    /// Appends code that burns this much, and gives whether none is left.
    fn burn(self, code: &mut Code, cost: i32) {
        code.push(Op::GlobalGet(self.global)).push(Op::I32(cost)).numeric(Opcode::I32Sub);
        code.push(Op::GlobalSet(self.global)).push(Op::GlobalGet(self.global)).push(Op::I32(0)).numeric(Opcode::I32LeS);
    }

    /// Appends code that only burns: whatever repeats it will poll. The fuel cannot wrap around, since it stops at zero.
    fn charge(self, code: &mut Code, cost: &[Op]) {
        cost.iter().fold(code.push(Op::GlobalGet(self.global)), |code, &op| code.push(op)).numeric(Opcode::I32Sub);
        code.push(Op::I32(0))
            .push(Op::GlobalGet(self.global))
            .push(Op::I32(0))
            .numeric(Opcode::I32GtS)
            .push(Op::Select);
        code.push(Op::GlobalSet(self.global));
    }
}

/// Returns whether it changed anything.
pub fn add(code: &mut Code, fuel: Fuel, is_recursive: bool, settings: &PollSettings) -> bool {
    let is_endless = code.module.memories.iter().any(|memory| !memory.ty.memory64 && memory.ty.minimum >= 1 << 16);
    // A seed is to try switches everywhere.
    let (has_threads, spares_walks) = (settings.switch.is_some(), settings.jostle.is_none() && !is_endless);
    let loops = survey(code);
    let input = code.take();
    if is_recursive {
        fuel.poll(code, 1, input[0].origin);
    }
    let (mut scratch, mut around) = (None, Vec::new());
    let mut scratch = |code: &mut Code| *scratch.get_or_insert_with(|| code.add_local(ValType::I32));
    for (position, &instr) in input.iter().enumerate() {
        match instr.op {
            Op::Open(label) if let Some(contents) = loops[label.index()] => {
                let spins = has_threads && !contents.sets_local && !contents.has_call_or_loop;
                // A thread that left the loop for its poll might find the fuel spent by others each time that it came back.
                if spins || code.construct(label).params > 0 || (contents.has_call_or_loop && has_threads) {
                    code.instrs.push(instr);
                    fuel.poll(code, if spins { SLICE / SPINS_PER_TURN } else { 1 }, instr.origin);
                } else if contents.has_call_or_loop {
                    around.push((label, open_exit(code, fuel, instr, label, None), 0));
                } else if spares_walks && let Some(walk) = walks::find(code, &input[position..], label) {
                    code.instrs.push(instr);
                    charge_for_walk(code, fuel, walk);
                } else {
                    let left = scratch(code);
                    around.push((label, open_exit(code, fuel, instr, label, Some(left)), BATCH_COST));
                }
            }
            Op::End(label) if let Some((_, [done, again, spent], cost)) = around.pop_if(|around| around.0 == label) => {
                code.instrs.push(instr);
                code.push(Op::Br(done)).push(Op::End(spent));
                fuel.poll(code, cost, instr.origin);
                code.push(Op::Br(again)).push(Op::End(again)).push(Op::Unreachable).push(Op::End(done));
            }
            Op::Other(Opcode::MemoryCopy | Opcode::MemoryFill, _) if has_narrow_length(code) => {
                let length = scratch(code);
                charge_for_bytes(code, fuel, length);
                code.instrs.push(instr);
            }
            _ => code.instrs.push(instr),
        }
    }
    code.instrs.len() > input.len()
}

/// Opens a loop so that it leaves once the fuel is spent, or once `left` has counted a batch.
///
/// Returns the labels that are to end after the loop, outermost first.
fn open_exit(code: &mut Code, fuel: Fuel, open: Instr, label: Label, left: Option<Local>) -> [Label; 3] {
    let done = code.add_construct(Form::Block, code.construct(label).ty);
    code.push_at(Op::Open(done), open.origin.serving());
    let again = code.open(Form::Loop, BlockType::Empty);
    if let Some(left) = left {
        code.push(Op::I32(BATCH)).push(Op::Set(left));
    }
    let spent = code.open(Form::Block, BlockType::Empty);
    code.instrs.push(open);
    match left {
        Some(left) => {
            code.push(Op::Get(left)).push(Op::I32(1)).numeric(Opcode::I32Sub).push(Op::Tee(left));
            code.numeric(Opcode::I32Eqz);
        }
        None => fuel.burn(code, 1),
    }
    code.push_at(Op::BrIf(spent), Origin::SELDOM);
    [done, again, spent]
}

/// Whether a length comes next that is an `i32`, and not a small constant.
fn has_narrow_length(code: &Code) -> bool {
    let is_small = matches!(code.instrs.last().map(|instr| instr.op), Some(Op::I32(0..4096)));
    !is_small && code.module.memories.iter().all(|memory| !memory.ty.memory64)
}

fn charge_for_bytes(code: &mut Code, fuel: Fuel, length: Local) {
    code.push(Op::Tee(length));
    fuel.charge(code, &[Op::Get(length), Op::I32(BULK_SHIFT), Op::Numeric(Opcode::I32ShrU)]);
}

/// Charges whenever the cursor passes a mark. There is one in each batch of steps, and none near 0, where indices start.
fn charge_for_walk(code: &mut Code, fuel: Fuel, walk: Stride) {
    let width = walk.step.unsigned_abs().next_power_of_two() as i32;
    let period = width * BATCH;
    code.push(Op::Get(walk.cursor)).push(Op::I32(period / 2)).numeric(Opcode::I32Add);
    code.push(Op::I32(period - width)).numeric(Opcode::I32And).numeric(Opcode::I32Eqz);
    let marked = open_seldom(code);
    fuel.charge(code, &[Op::I32(BATCH_COST)]);
    code.push(Op::End(marked));
}

/// An `if` with a hint, without which an engine leaves its arm in the middle of the hot loop.
fn open_seldom(code: &mut Code) -> Label {
    let label = code.add_construct(Form::If, BlockType::Empty);
    code.push_at(Op::Open(label), Origin::SELDOM);
    label
}

/// What each loop holds, by its label. A loop to which nothing branches is a block.
fn survey(code: &Code) -> Vec<Option<LoopBody>> {
    let (mut loops, mut repeats) = (vec![None; code.constructs.len()], vec![false; code.constructs.len()]);
    let mut open = vec![LoopBody::default()];
    for op in code.instrs.iter().map(|instr| instr.op) {
        code.for_each_target(op, |label| repeats[label.index()] = true);
        let innermost = open.len() - 1;
        match op {
            Op::Open(label) if code.construct(label).form == Form::Loop => open.push(LoopBody::default()),
            Op::End(label) if code.construct(label).form == Form::Loop => {
                let contents = open.remove(innermost);
                let outer = &mut open[innermost - 1];
                outer.has_call_or_loop |= contents.has_call_or_loop || repeats[label.index()];
                outer.sets_local |= contents.sets_local;
                loops[label.index()] = repeats[label.index()].then_some(contents);
            }
            // Bulk operations are calls to the engine, and may be long ones.
            Op::Call(_) | Op::Other(Opcode::MemoryCopy | Opcode::MemoryFill, _) => {
                open[innermost].has_call_or_loop = true
            }
            Op::Set(_) | Op::Tee(_) => open[innermost].sets_local = true,
            _ => {}
        }
    }
    loops
}

//! Stops a function before it uses space below the end of its stack.
//!
//! ```wat
//! global.get $sp  i32.const 32  i32.sub  local.tee $frame  global.set $sp    ;; checked at the `sub`
//! local.get $frame  local.get $size  i32.sub  local.set $array               ;; checked where it is used
//! ```
//!
//! A function that calls no other need not write the stack pointer, and no look at a subtraction tells an
//! allocation from the start of `array[i - start]`. But only an allocation is *used* while it lies below the
//! stack. So such a function computes, beside each value, how far that would move if the stack pointer moved by
//! one: its *slope*. A slope of 1 is an address in the stack, whatever mix of sums, differences and choices led
//! to it, and that is checked at each access.

use rustc_hash::{FxHashMap, FxHashSet};
use wasm_encoder::ValType;

use super::facts::{DERIVED, Fact, IN_LEAF_FRAME, SUSPECT, TOP};
use crate::ir::{Code, Form, FuncId, Instr, Label, Local, Op, Opcode, Origin, Stack};

/// After this many walks, anything may be anywhere. That keeps the time linear.
const PRECISE_WALKS: usize = 8;

#[derive(Clone, Copy)]
pub enum Guard {
    Lowering,
    Write,
    Use,
}

impl Guard {
    pub const ALL: [Self; 3] = [Self::Lowering, Self::Write, Self::Use];

    pub fn helper(self) -> &'static str {
        ["link.lower_stack", "link.check_stack", "link.check_use"][self as usize]
    }
}

/// Where a value can wait, and its slope with it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Local(Local),
    /// At this height of the stack.
    Operand(usize),
    /// This parameter of a construct, or this result.
    Param(Label, usize),
    Result(Label, usize),
    /// What the stack pointer held on entry. It holds the value.
    Entry,
    /// In memory, at this offset, as unoptimised code keeps its variables. It holds the value, whose slope is 1.
    Spilled(u32),
}

type Operand = (Fact, ValType);

#[derive(Default)]
struct Checker {
    pointer: u32,
    helpers: Vec<FuncId>,
    called: [bool; 3],
    /// What each holder may hold at any time, and whether the present walk has added to that.
    bits: FxHashMap<Holder, u8>,
    everywhere: u8,
    has_grown: bool,
    /// What locals hold in the present run of straight-line code.
    recent: FxHashMap<Local, Fact>,
    run_start: usize,
    /// The lowerings whose results become the stack pointer.
    claimed: FxHashSet<usize>,
    has_suspect_use: bool,
    keeps_slopes: bool,
    slopes: FxHashMap<Holder, Local>,
    temporaries: FxHashMap<(usize, ValType), Local>,
    origin: Option<Origin>,
    /// The sum of the lowerings, while each is a constant that cannot pile up.
    frame: Option<u32>,
    /// For the function and each open loop, how many more lowerings than other writes of the pointer it has.
    balances: Vec<i32>,
}

/// Returns which of the guards' `helpers` it calls, and the most that it takes of the stack beside the reserve.
pub fn add(code: &mut Code, pointer: u32, helpers: [FuncId; 3]) -> ([bool; 3], Option<u32>) {
    let input = code.take();
    let mut checker = Checker { pointer, helpers: helpers.to_vec(), ..Checker::default() };
    let mut walks = 0;
    while walks == 0 || checker.has_grown {
        if walks == PRECISE_WALKS {
            checker.everywhere = u8::MAX;
        }
        // What was learnt before a lowering was known to be claimed would make it suspect.
        if checker.walk(code, &input) && walks < PRECISE_WALKS {
            (checker.bits, checker.has_grown) = (FxHashMap::default(), true);
        }
        walks += 1;
    }
    checker.keeps_slopes = checker.has_suspect_use;
    checker.walk(code, &input);
    let is_dynamic = checker.called[Guard::Write as usize] || checker.called[Guard::Use as usize];
    (checker.called, checker.frame.filter(|_| !is_dynamic))
}

impl Checker {
    /// Writes the function anew, by what is known so far. Returns whether it found more claimed lowerings.
    fn walk(&mut self, code: &mut Code, input: &[Instr]) -> bool {
        code.instrs.clear();
        (self.origin, self.frame, self.balances) = (None, Some(0), vec![0]);
        self.set_slope(code, Holder::Entry, &[Op::GlobalGet(self.pointer)]);
        (self.has_grown, self.has_suspect_use, self.called, self.run_start) = (false, false, [false; 3], 0);
        let (claimed, mut stack) = (self.claimed.len(), Stack::<Operand>::default());
        for (index, &instr) in input.iter().enumerate() {
            let operands = stack.operands(code, instr.op).to_vec();
            self.origin = Some(instr.origin.serving());
            self.measure(code, index, instr.op, &operands);
            let fact = self.instruction(code, index, instr, &operands, stack.height() - operands.len());
            stack.step(code, instr.op, (fact, ValType::I32));
            let (results, height) = (code.arity(instr.op).1, stack.height());
            for (position, result) in stack.top_mut(results).iter_mut().enumerate() {
                result.1 = code.result_type(instr.op, position, |operand| operands[operand].1);
                let holder = match instr.op {
                    Op::Open(label) | Op::Else(label) => Holder::Param(label, position),
                    Op::End(label) if label != Label::FUNCTION => Holder::Result(label, position),
                    Op::BrIf(_) | Op::BrOn(..) => {
                        result.0 = operands[position].0;
                        continue;
                    }
                    _ => continue,
                };
                result.0 = self.held(holder, result.1);
                self.copy_slope(code, holder, result.0, Holder::Operand(height - results + position));
            }
            if matches!(instr.op, Op::Open(_) | Op::BrIf(_) | Op::BrOn(..)) || instr.op.ends_arm() {
                (self.recent, self.run_start) = (FxHashMap::default(), index);
            }
        }
        self.claimed.len() > claimed
    }

    fn measure(&mut self, code: &Code, index: usize, op: Op, operands: &[Operand]) {
        let mut take = |bytes: Option<i32>| {
            self.frame = self.frame.zip(bytes).and_then(|(frame, bytes)| frame.checked_add(bytes.unsigned_abs()));
        };
        match (op, operands) {
            (Op::Numeric(_), [_, (size, _)]) if self.claimed.contains(&index) => take(size.constant),
            (Op::Numeric(Opcode::I32And), [(left, _), (mask, _)]) if left.may_be(TOP) => take(mask.constant),
            (Op::GlobalSet(global), [(value, _)]) if global == self.pointer => {
                self.balances
                    .last_mut()
                    .into_iter()
                    .for_each(|last| *last += if value.lowering.is_some() { 1 } else { -1 });
            }
            (Op::Open(label), _) if code.construct(label).form == Form::Loop => self.balances.push(0),
            (Op::End(label), _) if code.construct(label).form == Form::Loop && self.balances.pop() > Some(0) => {
                take(None)
            }
            _ => {}
        }
    }

    /// Writes one instruction, whose operands start at height `base`, and returns what is known of its result.
    fn instruction(&mut self, code: &mut Code, index: usize, instr: Instr, operands: &[Operand], base: usize) -> Fact {
        let (facts, here): (Vec<_>, _) = (operands.iter().map(|operand| operand.0).collect(), Holder::Operand(base));
        let mut result = Fact::default();
        match (instr.op, &facts[..]) {
            (Op::I32(value), _) => result.constant = Some(value),
            (Op::GlobalGet(global), _) if global == self.pointer => {
                result = Fact { is_read: true, ..Fact::with(DERIVED | TOP) };
                self.set_slope(code, here, &[Op::I32(1)]);
            }
            (Op::Get(local), _) => {
                result = self
                    .recent
                    .get(&local)
                    .copied()
                    .unwrap_or_else(|| self.held(Holder::Local(local), code.locals[local.index()]));
                self.copy_slope(code, Holder::Local(local), result, here);
            }
            (Op::Set(local) | Op::Tee(local), &[value]) => {
                result = value;
                self.recent.insert(local, value);
                self.hold(code, here, value, Holder::Local(local));
            }
            (Op::Numeric(opcode), &[left, right]) => {
                let is_claimed = self.claimed.contains(&index) && Fact::lowers(opcode, left, right);
                result = Fact::of(opcode, left, right, index, is_claimed);
                if result.may_be(DERIVED) {
                    self.combine_slopes(code, opcode, [left, right], base);
                }
                if is_claimed {
                    self.add(
                        code,
                        if opcode == Opcode::I32Add { &[Op::I32(-1), Op::Numeric(Opcode::I32Mul)] } else { &[] },
                    );
                    self.call(code, Guard::Lowering);
                    return result;
                }
            }
            (Op::Select | Op::Other(Opcode::TypedSelect, _), &[first, second, _]) => {
                result = Fact::with(first.bits | second.bits);
                if result.may_be(DERIVED) && self.keeps_slopes {
                    let condition = self.temporary(code, 0, ValType::I32);
                    let [first, second] = [(first, base), (second, base + 1)]
                        .map(|(fact, height)| self.slope(code, Holder::Operand(height), fact));
                    self.add(code, &[Op::Tee(condition)]);
                    self.set_slope(code, here, &[first, second, Op::Get(condition), Op::Select]);
                }
            }
            (Op::Load(opcode, address), &[pointer]) => {
                self.check_uses(code, operands, base, address.offset, 1);
                if opcode == Opcode::I32Load {
                    return self.reload(code, instr, address.offset, pointer, here);
                }
            }
            (Op::Store(opcode, address), &[pointer, value]) => {
                self.check_uses(code, operands, base, address.offset, 1);
                if opcode == Opcode::I32Store && (pointer.may_be(DERIVED) || value.may_be(SUSPECT)) {
                    self.spill(code, value, base + 1, address.offset);
                }
            }
            (Op::GlobalSet(global), &[value]) if global == self.pointer => {
                self.check_uses(code, operands, base, 0, 1);
                self.claimed.extend(value.lowering.filter(|&lowering| lowering >= self.run_start));
                if value.may_be(SUSPECT | IN_LEAF_FRAME) || !value.may_be(DERIVED) {
                    self.call(code, Guard::Write);
                }
            }
            (Op::Other(opcode, bytes), _) if opcode.takes_address() => {
                let offset = code.offset_in(bytes);
                self.check_uses(code, operands, base, offset, if opcode == Opcode::MemoryCopy { 2 } else { 1 });
            }
            (op, _) => self.carry_to_labels(code, op, &facts, base),
        }
        code.instrs.push(instr);
        result
    }

    fn carry_to_labels(&mut self, code: &mut Code, op: Op, facts: &[Fact], base: usize) {
        let mut holders = Vec::<(Label, usize, fn(Label, usize) -> Holder)>::new();
        match op {
            Op::Open(label) => {
                let construct = code.construct(label);
                holders.push((label, construct.params.into(), Holder::Param));
                // Without an `else`, the parameters are the results.
                holders.extend((construct.form == Form::If).then_some((
                    label,
                    construct.params.min(construct.results).into(),
                    Holder::Result as _,
                )));
            }
            Op::Else(label) | Op::Catch(label, _) | Op::End(label) => {
                holders.push((label, facts.len(), Holder::Result))
            }
            Op::Rethrow(_) => {}
            _ => code.for_each_target(op, |label| {
                holders.push((
                    label,
                    code.label_arity(label),
                    if code.construct(label).form == Form::Loop { Holder::Param } else { Holder::Result },
                ));
            }),
        }
        holders.sort_unstable_by_key(|entry| entry.0);
        holders.dedup_by(|next, kept| next.0 == kept.0 && matches!(op, Op::BrTable(_)));
        for (label, count, holder) in holders.into_iter().filter(|entry| entry.0 != Label::FUNCTION) {
            (0..count).for_each(|position| {
                self.hold(code, Holder::Operand(base + position), facts[position], holder(label, position))
            });
        }
    }

    fn held(&self, holder: Holder, ty: ValType) -> Fact {
        Fact::with(self.bits.get(&holder).copied().unwrap_or(0) | if ty == ValType::I32 { self.everywhere } else { 0 })
    }

    fn note(&mut self, holder: Holder, value: Fact) -> bool {
        let known = self.held(holder, ValType::I32).bits;
        if value.bits & !known != 0 {
            self.bits.insert(holder, known | value.bits);
            self.has_grown = true;
        }
        (known | value.bits) & DERIVED != 0
    }

    fn hold(&mut self, code: &mut Code, from: Holder, value: Fact, to: Holder) {
        if self.note(to, value) {
            let slope = self.slope(code, from, value);
            self.set_slope(code, to, &[slope]);
        }
    }

    fn copy_slope(&mut self, code: &mut Code, from: Holder, value: Fact, to: Holder) {
        if value.may_be(DERIVED) {
            let slope = self.slope(code, from, value);
            self.set_slope(code, to, &[slope]);
        }
    }

    fn combine_slopes(&mut self, code: &mut Code, opcode: Opcode, facts: [Fact; 2], base: usize) {
        let [left, right] = [0, 1].map(|side| self.slope(code, Holder::Operand(base + side), facts[side]));
        let compute: &[Op] = match opcode {
            Opcode::I32Add | Opcode::I32Or | Opcode::I32And | Opcode::I32Sub if right == Op::I32(0) => return,
            Opcode::I32Sub => &[left, right, Op::Numeric(opcode)],
            Opcode::I32Xor => &[Op::I32(0), left, Op::Numeric(Opcode::I32Sub)],
            Opcode::I32Mul | Opcode::I32Shl => &[left, Op::I32(facts[1].constant.unwrap_or(0)), Op::Numeric(opcode)],
            _ => &[left, right, Op::Numeric(Opcode::I32Add)],
        };
        self.set_slope(code, Holder::Operand(base), compute);
    }

    /// Remembers the value that is about to be stored, if that is an address in the stack.
    fn spill(&mut self, code: &mut Code, value: Fact, height: usize, offset: u32) {
        if self.note(Holder::Spilled(offset), value) && value.may_be(DERIVED) && self.keeps_slopes {
            let (stored, slope) =
                (self.temporary(code, 0, ValType::I32), self.slope(code, Holder::Operand(height), value));
            self.add(code, &[Op::Tee(stored)]);
            self.set_slope(
                code,
                Holder::Spilled(offset),
                &[Op::Get(stored), Op::I32(0), slope, Op::I32(1), Op::Numeric(Opcode::I32Eq), Op::Select],
            );
        }
    }

    /// Writes a load, whose result is an address in the stack if it is the one that was remembered.
    fn reload(&mut self, code: &mut Code, load: Instr, offset: u32, pointer: Fact, to: Holder) -> Fact {
        code.instrs.push(load);
        let value = match self.held(Holder::Spilled(offset), ValType::I32) {
            held if pointer.may_be(DERIVED) => held,
            held => Fact::with(if held.may_be(SUSPECT) { DERIVED | SUSPECT } else { 0 }),
        };
        if value.may_be(DERIVED) && self.keeps_slopes {
            let (loaded, remembered) =
                (self.temporary(code, 0, ValType::I32), self.slope(code, Holder::Spilled(offset), value));
            self.add(code, &[Op::Tee(loaded)]);
            self.set_slope(
                code,
                to,
                &[Op::Get(loaded), remembered, Op::Numeric(Opcode::I32Eq), Op::I32(0), remembered, Op::Select],
            );
        }
        value
    }

    /// Checks the first `count` operands, of which the first is used with an offset.
    fn check_uses(&mut self, code: &mut Code, operands: &[Operand], base: usize, offset: u32, count: usize) {
        let is_suspect =
            |&position: &usize| operands[position].0.may_be(SUSPECT) && operands[position].1 == ValType::I32;
        let Some(first) = (0..count).find(is_suspect) else { return };
        self.has_suspect_use = true;
        if !self.keeps_slopes {
            return;
        }
        let parked: Vec<_> =
            (first..operands.len()).map(|position| self.temporary(code, position, operands[position].1)).collect();
        parked.iter().rev().for_each(|&local| self.add(code, &[Op::Set(local)]));
        for position in (first..count).filter(is_suspect) {
            let slope = self.slope(code, Holder::Operand(base + position), operands[position].0);
            self.add(
                code,
                &[Op::Get(parked[position - first]), Op::I32(if position == 0 { offset as i32 } else { 0 }), slope],
            );
            let top = self.slope_local(code, Holder::Entry);
            self.add(code, &[Op::Get(top)]);
            self.call(code, Guard::Use);
        }
        parked.iter().for_each(|&local| self.add(code, &[Op::Get(local)]));
    }

    /// The instruction that gives the slope of a value.
    fn slope(&mut self, code: &mut Code, holder: Holder, value: Fact) -> Op {
        if value.may_be(DERIVED) && self.keeps_slopes { Op::Get(self.slope_local(code, holder)) } else { Op::I32(0) }
    }

    fn set_slope(&mut self, code: &mut Code, holder: Holder, compute: &[Op]) {
        if self.keeps_slopes {
            let local = self.slope_local(code, holder);
            self.add(code, compute);
            self.add(code, &[Op::Set(local)]);
        }
    }

    fn slope_local(&mut self, code: &mut Code, holder: Holder) -> Local {
        *self.slopes.entry(holder).or_insert_with(|| code.add_local(ValType::I32))
    }

    fn temporary(&mut self, code: &mut Code, position: usize, ty: ValType) -> Local {
        *self.temporaries.entry((position, ty)).or_insert_with(|| code.add_local(ty))
    }

    fn call(&mut self, code: &mut Code, guard: Guard) {
        self.called[guard as usize] = true;
        self.add(code, &[Op::call(self.helpers[guard as usize])]);
    }

    fn add(&self, code: &mut Code, ops: &[Op]) {
        ops.iter().for_each(|&op| _ = code.push_at(op, self.origin.unwrap_or(Origin::NONE)));
    }
}

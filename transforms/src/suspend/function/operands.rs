//! Empties the operand stack wherever a rewind has to be able to branch to.
//!
//! ```wat
//! local.get $p                 local.get $q
//! local.get $q                 i32.load
//! i32.load             →       local.set $parked
//! call $may_suspend            end               ;; a rewind arrives here
//! i32.store                    local.get $p      ;; moved: nothing has changed it
//!                              local.get $parked
//!                              call $may_suspend
//!                              i32.store
//! ```
//!
//! A short pure expression simply moves past that point. Any other value is *parked* in a local.
//! Parked values always form the bottom of the stack, and come back only when an instruction needs
//! them, so a deep stack costs no more than a shallow one at each site.

use std::ops::Range;

use wasm_encoder::ValType;

use super::temporaries::{Purpose, Temporaries};
use crate::ir::{Code, Instr, Local, Op, Opcode, Origin, Purity};

/// Longer expressions are parked, which bounds the work of checking and repeating them.
const LONGEST_MOVED: u32 = 9;

#[derive(Clone, Copy)]
pub struct Operand {
    ty: ValType,
    value: Value,
}

#[derive(Clone, Copy)]
enum Value {
    /// On the stack, and nothing more is known.
    Opaque,
    /// On the stack, made by `len` pure input instructions that were copied to the output at `at`.
    Expression {
        first: u32,
        len: u32,
        at: u32,
    },
    /// On the stack, left by the `local.tee` that is this input instruction and was copied to `at`.
    Teed {
        op: u32,
        at: u32,
    },
    Parked(Local),
    /// Not computed yet: these input instructions make it.
    Deferred {
        first: u32,
        len: u32,
    },
}

/// The operand stack of the input, while the output's instructions are written.
pub struct Operands<'o, 'm, 'a> {
    input: &'o [Instr],
    pub code: &'o mut Code<'m, 'a>,
    pub temporaries: Temporaries,
    stack: Vec<Operand>,
    /// How many operands, from the bottom, are not on the output's stack.
    away: usize,
    /// For each of the input's locals, the last input instruction that wrote it, plus one.
    written: Vec<u32>,
    /// That of the instruction that is being handled.
    pub origin: Origin,
}

/// Whether an instruction gives the same bits whenever it runs on the same operands, and does nothing else.
fn is_repeatable(op: Op) -> bool {
    match op {
        Op::Get(_) | Op::RefFunc(_) | Op::Select | Op::Other(Opcode::RefNull | Opcode::V128Const, _) => true,
        // The payload of a NaN may differ from one engine to the next, and a snapshot can move between them.
        Op::Numeric(opcode) => {
            opcode.purity() == Purity::Pure && matches!(opcode.result(), ValType::I32 | ValType::I64)
        }
        _ => op.is_constant(),
    }
}

impl<'o, 'm, 'a> Operands<'o, 'm, 'a> {
    pub fn new(input: &'o [Instr], code: &'o mut Code<'m, 'a>) -> Self {
        let written = vec![0; code.locals.len()];
        Self {
            input,
            code,
            temporaries: Temporaries::default(),
            stack: Vec::new(),
            away: 0,
            written,
            origin: Origin::NONE,
        }
    }

    pub fn height(&self) -> usize {
        self.stack.len()
    }

    /// Whether the output's stack holds more than this many operands.
    pub fn holds_more_than(&self, count: usize) -> bool {
        self.stack.len() - self.away > count
    }

    pub fn add(&mut self, op: Op) {
        self.code.push_at(op, self.origin.serving());
    }

    pub fn temporary(&mut self, purpose: Purpose, ty: ValType) -> Local {
        self.temporaries.get(self.code, purpose, ty)
    }

    /// Copies an input instruction.
    #[inline]
    pub fn copy(&mut self, index: usize) {
        let instr = self.input[index];
        let (pops, pushes) = self.code.arity(instr.op);
        self.fetch(pops);
        let (base, index, at) = (self.stack.len() - pops, index as u32, self.code.instrs.len() as u32);
        let value = match instr.op {
            Op::Tee(_) => Value::Teed { op: index, at },
            op if is_repeatable(op) => self.expression(base, index, at),
            _ => Value::Opaque,
        };
        if let Op::Set(local) | Op::Tee(local) = instr.op {
            self.written[local.index()] = index + 1;
        }
        self.code.instrs.push(instr);
        for position in 0..pushes {
            let ty = self.code.result_type(instr.op, position, |operand| self.stack[base + operand].ty);
            // A result's type depends on no operand below it, so it can take that one's place.
            match self.stack.get_mut(base + position) {
                Some(operand) => *operand = Operand { ty, value },
                None => self.stack.push(Operand { ty, value }),
            }
        }
        self.stack.truncate(base + pushes);
    }

    /// The value of a pure instruction whose operands start at `base`.
    #[inline]
    fn expression(&self, base: usize, index: u32, at: u32) -> Value {
        let mut len = 1;
        for operand in self.stack[base..].iter().rev() {
            match operand.value {
                Value::Expression { first, len: more, at: copied }
                    if first + more + len == index + 1 && copied + more + len == at + 1 =>
                {
                    len += more;
                }
                _ => return Value::Opaque,
            }
        }
        if len > LONGEST_MOVED {
            Value::Opaque
        } else {
            Value::Expression { first: index + 1 - len, len, at: at + 1 - len }
        }
    }

    /// Forgets the operands from `base` up.
    pub fn truncate(&mut self, base: usize) {
        self.stack.truncate(base);
        self.away = self.away.min(base);
    }

    /// Copies the end of an arm, after which the output's stack holds its results above `base`.
    pub fn end_arm(&mut self, base: usize, instr: Instr) {
        self.code.instrs.push(instr);
        self.truncate(base);
        let types = (0..self.code.arity(instr.op).1)
            .map(|position| self.code.result_type(instr.op, position, |_| unreachable!("its type is declared")));
        self.stack.extend(types.map(|ty| Operand { ty, value: Value::Opaque }));
    }

    /// The operands from `base` up, which must all be away.
    pub fn snapshot(&self, base: usize) -> Vec<Operand> {
        self.stack[base..].to_vec()
    }

    pub fn restore(&mut self, base: usize, snapshot: Vec<Operand>) {
        self.stack.truncate(base);
        self.stack.extend(snapshot);
        self.away = self.stack.len();
    }

    /// Puts the top `count` operands on the output's stack.
    #[inline]
    pub fn fetch(&mut self, count: usize) {
        if self.stack.len() - count < self.away {
            self.clear(self.stack.len() - count, |_| false);
            self.bring_back(self.stack.len() - count, |_, _| {});
        }
    }

    /// Takes every operand off the output's stack. Those from `returning` up come back at once.
    ///
    /// `is_saved` tells whether a rewind needs the true value at a height.
    pub fn clear(&mut self, returning: usize, is_saved: impl Fn(usize) -> bool) {
        for height in (self.away..self.stack.len()).rev() {
            // A collector that scans the buffer has to find a saved value itself, not what it is computed from.
            let may_read = |len| height >= returning && (len == 1 || !is_saved(height));
            self.stack[height].value = match self.stack[height].value {
                Value::Expression { first, len, at } if self.can_move(first..first + len, may_read(len)) => {
                    self.code.instrs[at as usize..][..len as usize].iter_mut().for_each(|instr| instr.op = Op::Nop);
                    Value::Deferred { first, len }
                }
                Value::Teed { op, at } if may_read(1) && self.can_move(op..op + 1, true) => {
                    let local = self.input[op as usize].op.local().expect("it is a tee");
                    self.code.instrs[at as usize].op = Op::Set(local);
                    Value::Parked(local)
                }
                _ => Value::Parked(self.park(height, Purpose::Operand(height as u32))),
            };
        }
        self.away = self.stack.len();
    }

    /// Whether these input instructions read no local or, if they may, none that has changed since.
    fn can_move(&self, ops: Range<u32>, may_read: bool) -> bool {
        ops.into_iter().all(|index| match self.input[index as usize].op {
            Op::Get(local) | Op::Tee(local) => may_read && self.written[local.index()] <= index + 1,
            _ => true,
        })
    }

    fn park(&mut self, height: usize, purpose: Purpose) -> Local {
        let local = self.temporary(purpose, self.stack[height].ty);
        self.add(Op::Set(local));
        local
    }

    /// Takes every operand off the output's stack, the top ones into these locals.
    pub fn park_in(&mut self, locals: &[Local]) {
        let base = self.stack.len() - locals.len();
        self.fetch(locals.len());
        locals.iter().rev().for_each(|&local| self.add(Op::Set(local)));
        let mut parked = self.stack.split_off(base);
        parked.iter_mut().zip(locals).for_each(|(operand, &local)| operand.value = Value::Parked(local));
        self.clear(base, |_| false);
        self.restore(base, parked);
    }

    pub fn type_at(&self, height: usize) -> ValType {
        self.stack[height].ty
    }

    /// After a `clear`, puts the operands from `base` up back. Tells `on_read` of each local read, and for which height.
    pub fn bring_back(&mut self, base: usize, mut on_read: impl FnMut(usize, Local)) {
        for height in base..self.stack.len() {
            let first_added = self.code.instrs.len();
            match std::mem::replace(&mut self.stack[height].value, Value::Opaque) {
                Value::Parked(local) => self.add(Op::Get(local)),
                Value::Deferred { first, len } => {
                    self.code.instrs.extend(&self.input[first as usize..][..len as usize])
                }
                _ => unreachable!("the stack was cleared"),
            }
            for instr in &self.code.instrs[first_added..] {
                if let Op::Get(local) = instr.op {
                    on_read(height, local);
                }
            }
        }
        self.away = base;
    }
}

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

use super::code::{Kind, Op};
use super::decode::Effect;
use super::locals::{Local, Locals, Purpose};
use crate::ir::BodyValidators;

/// Longer expressions are parked, which bounds the work of checking and repeating them.
const LONGEST_MOVED: u32 = 9;

#[derive(Clone, Copy)]
pub struct Operand {
    ty: wasmparser::ValType,
    value: Value,
}

#[derive(Clone, Copy)]
enum Value {
    /// On the stack, and nothing more is known.
    Opaque,
    /// On the stack, made by `len` pure input operations that were copied to the output at `at`.
    Expression {
        first: u32,
        len: u32,
        at: u32,
    },
    /// On the stack, left by the `local.tee` that is this input operation and was copied to `at`.
    Teed {
        op: u32,
        at: u32,
    },
    Parked(Local),
    /// Not computed yet: these input operations make it.
    Deferred {
        first: u32,
        len: u32,
    },
}

/// The operand stack of the input, while the output's operations are written.
pub struct Operands<'o> {
    input: &'o [Op],
    validators: &'o BodyValidators,
    pub out: Vec<Op>,
    pub locals: Locals,
    stack: Vec<Operand>,
    /// How many operands, from the bottom, are not on the output's stack.
    away: usize,
    /// For each of the input's locals, the last input operation that wrote it, plus one.
    written: Vec<u32>,
    /// The offset of the instruction that is being handled.
    pub offset: u32,
}

impl<'o> Operands<'o> {
    pub fn new(input: &'o [Op], locals: Locals, validators: &'o BodyValidators) -> Self {
        let (out, written) = (Vec::with_capacity(input.len() + input.len() / 4), vec![0; locals.len()]);
        Self { input, validators, out, locals, stack: Vec::new(), away: 0, written, offset: 0 }
    }

    pub fn height(&self) -> usize {
        self.stack.len()
    }

    /// Whether the output's stack holds more than this many operands.
    pub fn holds_more_than(&self, count: usize) -> bool {
        self.stack.len() - self.away > count
    }

    pub fn add(&mut self, kind: Kind) {
        self.out.push(Op { kind, start: self.offset, end: self.offset });
    }

    /// Copies an input operation, whose results have these types.
    #[inline]
    pub fn copy(&mut self, index: usize, effect: Effect, results: &[wasmparser::ValType]) {
        let op = self.input[index];
        self.fetch(effect.pops as usize);
        let base = self.stack.len() - effect.pops as usize;
        let (index, at) = (index as u32, self.out.len() as u32);
        let value = match op.kind {
            Kind::Get(_) | Kind::Pure => self.expression(base, index, at),
            Kind::Tee(_) => Value::Teed { op: index, at },
            _ => Value::Opaque,
        };
        if let Kind::Set(local) | Kind::Tee(local) = op.kind {
            self.written[local.0 as usize] = index + 1;
        }
        self.out.push(op);
        self.stack.truncate(base);
        for &ty in results {
            self.stack.push(Operand { ty, value });
        }
    }

    /// The value of a pure operation whose operands start at `base`.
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

    /// Forgets the operands from `base` up, and notes that the output's stack now holds these.
    pub fn reset(&mut self, base: usize, types: &[wasmparser::ValType]) {
        self.stack.truncate(base);
        self.away = self.away.min(base);
        self.stack.extend(types.iter().map(|&ty| Operand { ty, value: Value::Opaque }));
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
                    self.out[at as usize..][..len as usize].iter_mut().for_each(|op| op.kind = Kind::Moved);
                    Value::Deferred { first, len }
                }
                Value::Teed { op, at } if may_read(1) && self.can_move(op..op + 1, true) => {
                    let Op { kind: Kind::Tee(local), start, .. } = self.input[op as usize] else {
                        unreachable!("it is a tee")
                    };
                    self.out[at as usize] = Op { kind: Kind::Set(local), start, end: start };
                    Value::Parked(local)
                }
                _ => Value::Parked(self.park(height, Purpose::Operand(height as u32))),
            };
        }
        self.away = self.stack.len();
    }

    /// Whether these input operations read no local or, if they may, none that has changed since.
    fn can_move(&self, ops: Range<u32>, may_read: bool) -> bool {
        ops.into_iter().all(|index| match self.input[index as usize].kind {
            Kind::Get(local) | Kind::Tee(local) => may_read && self.written[local.0 as usize] <= index + 1,
            _ => true,
        })
    }

    fn park(&mut self, height: usize, purpose: Purpose) -> Local {
        let local = self.locals.temporary(purpose, self.validators.value_type(self.stack[height].ty));
        self.add(Kind::Set(local));
        local
    }

    /// Takes every operand off the output's stack, the top ones into these locals.
    pub fn park_in(&mut self, locals: &[Local]) {
        let base = self.stack.len() - locals.len();
        self.fetch(locals.len());
        locals.iter().rev().for_each(|&local| self.add(Kind::Set(local)));
        let mut parked = self.stack.split_off(base);
        parked.iter_mut().zip(locals).for_each(|(operand, &local)| operand.value = Value::Parked(local));
        self.clear(base, |_| false);
        self.restore(base, parked);
    }

    pub fn type_at(&self, height: usize) -> ValType {
        self.validators.value_type(self.stack[height].ty)
    }

    /// After a `clear`, puts the operands from `base` up back. Tells `on_read` of each local read, and for which height.
    pub fn bring_back(&mut self, base: usize, mut on_read: impl FnMut(usize, Local)) {
        for height in base..self.stack.len() {
            let first_added = self.out.len();
            match std::mem::replace(&mut self.stack[height].value, Value::Opaque) {
                Value::Parked(local) => self.add(Kind::Get(local)),
                Value::Deferred { first, len } => self.out.extend(&self.input[first as usize..][..len as usize]),
                _ => unreachable!("the stack was cleared"),
            }
            for op in &self.out[first_added..] {
                if let Kind::Get(local) = op.kind {
                    on_read(height, local);
                }
            }
        }
        self.away = base;
    }
}

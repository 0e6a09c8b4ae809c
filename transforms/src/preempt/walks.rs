//! Finds loops that walk through memory, and so must end: at the latest they trap where it does.
//!
//! ```wat
//! (loop $next
//!   (br_if $found (i32.eqz (i32.load8_u (i32.add (local.get $text) (local.get $i)))))
//!   (local.set $i (i32.add (local.get $i) (i32.const 1)))
//!   (br $next))
//! ```
//!
//! Every way round such a loop moves one local by the same constant, and passes the same access, whose address is a
//! multiple of that local plus something fixed. The one exception is a memory of all 4 GiB, which has no end.

use rustc_hash::FxHashMap;

use crate::ir::{Code, Form, Instr, Label, Local, Op, Opcode, Stack};

/// A longer step could leap over the last page.
const LONGEST_STEP: u32 = 1 << 16;
/// It keeps the work linear, and a longer loop hardly feels a poll.
const LONGEST_LOOP: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stride {
    pub cursor: Local,
    pub step: i32,
}

/// An `i32`, in terms of what the locals held at the top of this turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Term {
    /// The same in each turn. It is `None` if the number is not known.
    Fixed(Option<i32>),
    /// `local * factor + Fixed`.
    Linear(Local, i32, Option<i32>),
    Unknown,
}

/// What holds on every path from the top of the loop to some point.
#[derive(Clone)]
struct Path {
    /// It has each local that the loop sets.
    locals: FxHashMap<Local, Term>,
    /// The position of each access that it has passed, with the local and the factor in its address.
    accesses: Vec<(usize, Local, i32)>,
}

/// `instrs` starts with the opening of a loop that holds no call and no other loop.
pub fn find(code: &Code, instrs: &[Instr], label: Label) -> Option<Stride> {
    let body = &instrs[1..instrs.iter().take(LONGEST_LOOP).position(|instr| instr.op == Op::End(label))?];
    let turn = follow(code, body, label)?;
    turn.accesses.iter().find_map(|&(_, cursor, factor)| match turn.locals[&cursor] {
        Term::Linear(local, 1, Some(step)) if local == cursor => {
            let is_short = |step: i32| (1..=LONGEST_STEP).contains(&step.unsigned_abs());
            (is_short(step) && is_short(step.wrapping_mul(factor))).then_some(Stride { cursor, step })
        }
        _ => None,
    })
}

/// Returns what holds at all branches back to the top.
fn follow(code: &Code, body: &[Instr], top: Label) -> Option<Path> {
    let set =
        body.iter().filter_map(|instr| if let Op::Set(local) | Op::Tee(local) = instr.op { Some(local) } else { None });
    let locals = set.map(|local| (local, Term::Linear(local, 1, Some(0)))).collect();
    let (mut path, mut stack) = (Some(Path { locals, accesses: Vec::new() }), Stack::default());
    // What arrives at each label, and what goes past the first arm of each `if`.
    let (mut arriving, mut skipping) = (FxHashMap::default(), FxHashMap::default());
    for (position, op) in body.iter().map(|instr| instr.op).enumerate() {
        let result = path.as_mut().map_or(Term::Unknown, |path| path.run(op, position, stack.operands(code, op)));
        stack.step(code, op, result);
        let mut reach = |label, path: Option<Path>| {
            let merged = merge(arriving.remove(&label), path);
            arriving.extend(merged.map(|merged| (label, merged)));
        };
        code.for_each_target(op, |label| reach(label, path.clone()));
        match op {
            Op::Open(label) if code.construct(label).form.catches() => return None,
            Op::Open(label) if code.construct(label).form == Form::If => _ = skipping.insert(label, path.clone()),
            Op::Else(label) => reach(label, std::mem::replace(&mut path, skipping.remove(&label).flatten())),
            Op::End(label) => path = merge(merge(path, skipping.remove(&label).flatten()), arriving.remove(&label)),
            _ if !op.continues() => path = None,
            _ => {}
        }
    }
    arriving.remove(&top)
}

fn merge(first: Option<Path>, second: Option<Path>) -> Option<Path> {
    match (first, second) {
        (Some(mut path), Some(other)) => {
            // Two unknown numbers need not be the same one.
            let is_exact = |value: Term| !matches!(value, Term::Fixed(None) | Term::Linear(_, _, None));
            let differs = |local, value: Term| other.locals[local] != value || !is_exact(value);
            path.locals
                .iter_mut()
                .filter(|(local, value)| differs(*local, **value))
                .for_each(|(_, value)| *value = Term::Unknown);
            path.accesses.retain(|access| other.accesses.contains(access));
            Some(path)
        }
        (first, second) => first.or(second),
    }
}

impl Path {
    /// Returns the instruction's result.
    fn run(&mut self, op: Op, position: usize, operands: &[Term]) -> Term {
        let is_access = match op {
            Op::Other(opcode, _) => opcode.takes_address(),
            _ => matches!(op, Op::Load(..) | Op::Store(..)),
        };
        match (op, operands) {
            (_, &[Term::Linear(local, factor, _), ..]) if is_access => {
                self.accesses.push((position, local, factor));
                Term::Unknown
            }
            (Op::I32(number), _) => Term::Fixed(Some(number)),
            (Op::Get(local), _) => self.locals.get(&local).copied().unwrap_or(Term::Fixed(None)),
            (Op::Set(local) | Op::Tee(local), &[value]) => {
                self.locals.insert(local, value);
                value
            }
            (Op::Numeric(Opcode::I32Add), &[a, b]) => a.plus(b),
            (Op::Numeric(Opcode::I32Sub), &[a, b]) => a.plus(b.times(-1)),
            (Op::Numeric(Opcode::I32Mul), &[value, Term::Fixed(Some(factor))]) => value.times(factor),
            (Op::Numeric(Opcode::I32Shl), &[value, Term::Fixed(Some(bits))]) => value.times(1 << (bits & 31)),
            _ => Term::Unknown,
        }
    }
}

impl Term {
    fn plus(self, other: Self) -> Self {
        let sum = |a: Option<i32>, b: Option<i32>| Some(a?.wrapping_add(b?));
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(sum(a, b)),
            (Self::Linear(local, factor, a), Self::Fixed(b)) | (Self::Fixed(b), Self::Linear(local, factor, a)) => {
                Self::Linear(local, factor, sum(a, b))
            }
            _ => Self::Unknown,
        }
    }

    fn times(self, by: i32) -> Self {
        let product = |number: Option<i32>| Some(number?.wrapping_mul(by));
        match self {
            Self::Fixed(number) => Self::Fixed(product(number)),
            Self::Linear(local, factor, offset) => Self::Linear(local, factor.wrapping_mul(by), product(offset)),
            Self::Unknown => Self::Unknown,
        }
    }
}

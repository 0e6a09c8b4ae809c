//! What instructions do besides computing values, and so which of them may change places.

use crate::ir::{Code, Instr, Local, Op, Purity};

/// Memory stands for tables and objects too.
const READS_MEMORY: u8 = 1;
const WRITES_MEMORY: u8 = 2;
const READS_GLOBAL: u8 = 4;
const WRITES_GLOBAL: u8 = 8;
/// Two accesses that are out of bounds trap alike, in either order.
const TRAPS_ON_BOUNDS: u8 = 16;
const TRAPS: u8 = 32;
/// It may go on elsewhere in the function, where locals are seen.
const BRANCHES: u8 = 64;

const WRITES: u8 = WRITES_MEMORY | WRITES_GLOBAL;
const ANY_TRAP: u8 = TRAPS | TRAPS_ON_BOUNDS;
const ANYTHING_OUTSIDE: u8 = READS_MEMORY | READS_GLOBAL | WRITES | TRAPS;

#[derive(Clone, Copy, Default)]
pub struct Effects {
    flags: u8,
    /// Locals, by their indices modulo 128.
    reads: u128,
    writes: u128,
}

impl Effects {
    /// In a function with handlers, a call is also a branch.
    #[inline]
    pub fn of(op: Op, has_handlers: bool) -> Self {
        let bit = |local: Local| 1 << (local.0 % 128);
        let flags = match op {
            Op::Get(local) => return Self { reads: bit(local), ..Self::default() },
            Op::Set(local) | Op::Tee(local) => return Self { writes: bit(local), ..Self::default() },
            Op::Nop | Op::Drop | Op::Select | Op::RefFunc(_) | Op::I32(_) | Op::I64(_) | Op::F32(_) | Op::F64(_) => 0,
            Op::GlobalGet(_) => READS_GLOBAL,
            Op::GlobalSet(_) => WRITES_GLOBAL,
            Op::Load(..) => READS_MEMORY | TRAPS_ON_BOUNDS,
            Op::Store(..) => WRITES_MEMORY | TRAPS_ON_BOUNDS,
            Op::Numeric(opcode) | Op::Other(opcode, _) => match opcode.purity() {
                Purity::Pure => 0,
                Purity::Traps => TRAPS,
                Purity::Unknown => ANYTHING_OUTSIDE,
            },
            Op::Call(call) if !call.tail && !has_handlers => ANYTHING_OUTSIDE,
            _ => ANYTHING_OUTSIDE | BRANCHES,
        };
        Self { flags, ..Self::default() }
    }

    pub fn of_all(instrs: &[Instr], has_handlers: bool) -> Self {
        instrs.iter().map(|instr| Self::of(instr.op, has_handlers)).fold(Self::default(), |all, next| Self {
            flags: all.flags | next.flags,
            reads: all.reads | next.reads,
            writes: all.writes | next.writes,
        })
    }

    pub fn has_handlers(code: &Code) -> bool {
        code.constructs.iter().any(|construct| construct.form.catches())
    }

    pub fn is_none(&self) -> bool {
        self.flags == 0 && self.reads | self.writes == 0
    }

    /// Whether nothing could tell if it ran, but by its results.
    pub fn is_unobservable(&self, traps_never_happen: bool) -> bool {
        self.writes == 0 && self.flags & (WRITES | BRANCHES | if traps_never_happen { 0 } else { ANY_TRAP }) == 0
    }

    pub fn may_write_outside(&self) -> bool {
        self.flags & WRITES != 0
    }

    /// Whether the order of the two matters.
    #[inline]
    pub fn conflict(&self, other: &Self) -> bool {
        self.disturbs(other) || other.disturbs(self)
    }

    #[inline]
    fn disturbs(&self, other: &Self) -> bool {
        let has = |own, others| self.flags & own != 0 && other.flags & others != 0;
        self.writes & (other.reads | other.writes) != 0
            || has(WRITES_MEMORY, READS_MEMORY | WRITES_MEMORY)
            || has(WRITES_GLOBAL, READS_GLOBAL | WRITES_GLOBAL)
            || has(WRITES | TRAPS, ANY_TRAP)
            || (self.flags & BRANCHES != 0 && other.writes != 0)
    }
}

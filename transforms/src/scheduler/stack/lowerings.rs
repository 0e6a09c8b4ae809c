//! Finds where one function takes space from a stack.
//!
//! ```wat
//! global.get $sp  i32.const 32  i32.sub  local.tee $frame  global.set $sp    ;; a lowering
//! local.get $frame  i32.const 32  i32.add  global.set $sp                    ;; only a return
//! global.get $sp  (i32.and (local.get $size) (i32.const -16))  i32.sub       ;; a lowering in a leaf
//! ```
//!
//! One pass follows each read of a global through the operand stack and the locals. A subtraction
//! whose result is written back is certainly a lowering. LLVM's leaf functions write nothing back,
//! so there an allocation has to be told from other arithmetic by its look. Their fixed frames are
//! at most 128 bytes, and need no check: the bottom of each stack is kept for them.

use wasmparser::{FuncValidator, Operator, ValidatorResources};

use crate::ir::{Body, VALIDATED};

const LARGEST_LEAF_FRAME: i32 = 128;

pub struct Findings {
    /// In the order of the code.
    pub checks: Vec<Check>,
    /// The globals from which it subtracts a multiple of 16.
    pub lowered: Vec<u32>,
}

/// What to do at an instruction if `global` is the stack pointer.
pub struct Check {
    pub global: u32,
    pub offset: u32,
    pub guard: Guard,
    /// Whether the instruction adds a negative constant, rather than subtracting.
    pub adds: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    Lowering,
    LeafLowering,
    /// A `global.set` of a value that is not understood.
    Write,
}

#[derive(Clone, Copy, Default)]
enum Value {
    #[default]
    Unknown,
    Constant(i32),
    /// It ends in this many zero bits. A compiler rounds the size of an allocation by masking it.
    Multiple {
        zeros: u32,
        masked: bool,
    },
    /// What a read of a global gave, after any lowerings. `stored` says that a local has held it.
    Top {
        read: usize,
        lowering: Option<usize>,
        realigned: bool,
        stored: bool,
    },
    /// Some other address that derives from a read. `raised` says that it is above the top.
    Inside {
        read: usize,
        raised: bool,
    },
}

impl Value {
    fn trailing_zeros(self) -> u32 {
        match self {
            Self::Constant(value) => value.trailing_zeros(),
            Self::Multiple { zeros, .. } => zeros,
            _ => 0,
        }
    }

    /// Whether it is a multiple of 16.
    fn is_aligned(self) -> bool {
        self.trailing_zeros() >= 4
    }

    fn read(self) -> Option<usize> {
        match self {
            Self::Top { read, .. } | Self::Inside { read, .. } => Some(read),
            _ => None,
        }
    }
}

/// A `global.get`, and what became of its value.
struct Read {
    global: u32,
    offset: u32,
    is_written_back: bool,
    /// A function with dynamic allocations copies the top to a frame pointer, even if it then drops that.
    is_copied: bool,
}

struct Lowering {
    read: usize,
    offset: u32,
    size: Value,
    adds: bool,
    /// Whether it is applied to the value of the global, with no branch or label since the read.
    is_prologue: bool,
    /// Whether it is applied to the result of another.
    follows_frame: bool,
    /// Whether a loop puts its result in the local that held the top.
    is_repeated: bool,
    is_written_back: bool,
}

#[derive(Default)]
struct Scan {
    stack: Vec<Value>,
    locals: Vec<Value>,
    /// The locals that held a top until they were overwritten, and where each open block's entries start.
    overwritten: Vec<(usize, Value)>,
    blocks: Vec<usize>,
    /// The depths of the open loops.
    loops: Vec<usize>,
    /// The offset of the last place where paths join.
    last_join: u32,
    reads: Vec<Read>,
    lowerings: Vec<Lowering>,
    writes: Vec<Check>,
    keeps_copies: bool,
}

/// `is_candidate` says which globals may be the stack pointer. `keeps_copies` says that no optimiser has
/// removed the unused frame pointers that LLVM leaves.
pub fn find(
    body: &Body,
    keeps_copies: bool,
    is_candidate: impl Fn(u32) -> bool,
    mut validator: FuncValidator<&ValidatorResources>,
) -> Findings {
    validator.read_locals(&mut body.parsed().get_binary_reader()).expect(VALIDATED);
    let mut scan =
        Scan { locals: vec![Value::Unknown; validator.len_locals() as usize], keeps_copies, ..Scan::default() };
    for (operator, range) in body.instructions() {
        let pushes = operator.operator_arity(&validator).map_or(0, |(_, pushes)| pushes as usize);
        let result = match operator {
            Operator::GlobalGet { global_index } if !is_candidate(global_index) => Value::Unknown,
            _ => scan.step(&operator, range.start),
        };
        validator.op(range.start as usize, &operator).expect(VALIDATED);
        let height = validator.operand_stack_height() as usize;
        scan.stack.truncate(height.saturating_sub(pushes));
        scan.stack.resize(height, result);
    }
    scan.finish()
}

impl Scan {
    /// Returns what the instruction pushes.
    fn step(&mut self, operator: &Operator, offset: u32) -> Value {
        let operand = |depth| self.stack.iter().rev().nth(depth).copied().unwrap_or_default();
        let (left, right) = (operand(1), operand(0));
        match *operator {
            Operator::I32Const { value } => return Value::Constant(value),
            Operator::LocalGet { local_index } => return self.locals[local_index as usize],
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                return self.store(local_index as usize, right);
            }
            Operator::GlobalGet { global_index: global } => {
                self.reads.push(Read { global, offset, is_written_back: false, is_copied: false });
                return Value::Top { read: self.reads.len() - 1, lowering: None, realigned: false, stored: false };
            }
            _ if left.read().or(right.read()).is_none()
                && let zeros @ 1.. = known_zeros(operator, operand(2), left, right) =>
            {
                return Value::Multiple { zeros: zeros.min(32), masked: false };
            }
            Operator::I32Sub => return self.subtract(left, right, offset, false),
            Operator::I32Add => return self.add(left, right, offset),
            Operator::I32And => return and(left, right),
            Operator::GlobalSet { global_index } => self.write(global_index, right, offset),
            Operator::Drop => self.note_copy(right),
            Operator::Block { .. } | Operator::If { .. } | Operator::Try { .. } | Operator::TryTable { .. } => {
                self.blocks.push(self.overwritten.len());
            }
            Operator::Loop { .. } => {
                self.loops.push(self.blocks.len());
                self.blocks.push(self.overwritten.len());
                self.last_join = offset;
            }
            Operator::Else | Operator::Catch { .. } | Operator::CatchAll => self.join(offset),
            Operator::End | Operator::Delegate { .. } => {
                self.join(offset);
                self.blocks.pop();
                self.loops.pop_if(|depth| *depth == self.blocks.len());
            }
            _ => {}
        }
        Value::Unknown
    }

    fn note_copy(&mut self, value: Value) {
        if let Value::Top { read, stored: true, .. } = value {
            let read = &mut self.reads[read];
            // A later copy is an ordinary pointer, unless an optimiser has moved it there.
            read.is_copied |= !self.keeps_copies || (self.blocks.is_empty() && self.last_join <= read.offset);
        }
    }

    fn store(&mut self, local: usize, mut value: Value) -> Value {
        self.note_copy(value);
        if let (Value::Top { lowering: Some(index), .. }, Value::Top { .. }) = (value, self.locals[local]) {
            self.lowerings[index].is_repeated |= !self.loops.is_empty();
        }
        match &mut value {
            Value::Top { stored, .. } => *stored = true,
            _ if matches!(self.locals[local], Value::Top { .. }) => self.overwritten.push((local, self.locals[local])),
            _ => {}
        }
        self.locals[local] = value;
        value
    }

    /// Some path may have missed the writes in the block that ends here, so their locals may still hold a top.
    fn join(&mut self, offset: u32) {
        self.last_join = offset;
        for (local, top) in self.overwritten.drain(self.blocks.last().copied().unwrap_or(0)..).rev() {
            self.locals[local] = top;
        }
    }

    fn add(&mut self, left: Value, right: Value, offset: u32) -> Value {
        match (left, right, left.read().or(right.read())) {
            (Value::Top { .. }, Value::Constant(size @ ..0), _) => {
                self.subtract(left, Value::Constant(size.wrapping_neg()), offset, true)
            }
            (Value::Top { read, .. }, Value::Constant(_), _) => Value::Inside { read, raised: true },
            (_, _, Some(read)) => Value::Inside { read, raised: false },
            _ => Value::Unknown,
        }
    }

    fn subtract(&mut self, from: Value, size: Value, offset: u32, adds: bool) -> Value {
        match (from, size) {
            // Binaryen turns the addition of 64, among others, into a subtraction.
            (Value::Top { read, .. }, Value::Constant(-0x4000_0000..=0)) => Value::Inside { read, raised: true },
            (Value::Top { read, lowering, .. }, _) if !self.share_a_global(from, size) => {
                let is_prologue = lowering.is_none() && self.reads[read].offset > self.last_join;
                self.lowerings.push(Lowering {
                    read,
                    offset,
                    size,
                    adds,
                    is_prologue,
                    follows_frame: lowering.is_some(),
                    is_repeated: false,
                    is_written_back: false,
                });
                Value::Top { read, lowering: Some(self.lowerings.len() - 1), realigned: false, stored: false }
            }
            _ => from.read().or(size.read()).map_or(Value::Unknown, |read| Value::Inside { read, raised: false }),
        }
    }

    fn share_a_global(&self, a: Value, b: Value) -> bool {
        a.read().zip(b.read()).is_some_and(|(a, b)| self.reads[a].global == self.reads[b].global)
    }

    fn write(&mut self, global: u32, value: Value, offset: u32) {
        let read = value.read().filter(|&read| self.reads[read].global == global);
        let is_understood = read.is_some_and(|read| {
            self.reads[read].is_written_back = true;
            match value {
                Value::Top { lowering: Some(index), realigned, .. } => {
                    let lowering = &mut self.lowerings[index];
                    // After a join, the local may hold the result of another subtraction.
                    let is_certain = lowering.offset > self.last_join;
                    lowering.is_written_back |= is_certain;
                    is_certain && !realigned
                }
                Value::Top { realigned, .. } => !realigned,
                _ => matches!(value, Value::Inside { raised: true, .. }),
            }
        });
        if !is_understood {
            self.writes.push(Check { global, offset, guard: Guard::Write, adds: false });
        }
    }

    fn guard(&self, lowering: &Lowering) -> Option<Guard> {
        let read = &self.reads[lowering.read];
        if lowering.is_written_back {
            return Some(Guard::Lowering);
        }
        let allocates = match lowering.size {
            Value::Constant(..=LARGEST_LEAF_FRAME) if lowering.is_prologue => false,
            // Below a fixed frame, this may also be the start of `array[i - (start & -16)]`.
            Value::Multiple { zeros: 4.., masked: true } if !lowering.follows_frame || !self.keeps_copies => true,
            size => size.is_aligned() && (lowering.is_prologue || lowering.is_repeated || read.is_copied),
        };
        (allocates && !read.is_written_back).then_some(Guard::LeafLowering)
    }

    fn finish(self) -> Findings {
        let global = |lowering: &Lowering| self.reads[lowering.read].global;
        let lowered = self.lowerings.iter().filter(|lowering| lowering.size.is_aligned()).map(global).collect();
        let checks = self.lowerings.iter().filter_map(|lowering| {
            let Lowering { offset, adds, .. } = *lowering;
            Some(Check { global: global(lowering), offset, guard: self.guard(lowering)?, adds })
        });
        let mut checks: Vec<_> = checks.collect();
        checks.extend(self.writes);
        checks.sort_by_key(|check| check.offset);
        Findings { checks, lowered }
    }
}

/// How many zero bits the result ends in. LLVM does not round a size that it knows to be a multiple of 16.
fn known_zeros(operator: &Operator, deepest: Value, left: Value, right: Value) -> u32 {
    let shift = if let Value::Constant(bits) = right { bits as u32 % 32 } else { 0 };
    let [deepest, left, right] = [deepest, left, right].map(Value::trailing_zeros);
    match operator {
        Operator::I32Mul => left + right,
        Operator::I32Shl => left + shift,
        Operator::I32Add | Operator::I32Sub | Operator::I32Or | Operator::I32Xor => left.min(right),
        Operator::Select => deepest.min(left),
        _ => 0,
    }
}

fn and(left: Value, right: Value) -> Value {
    match (left, left.read().or(right.read())) {
        (Value::Top { read, lowering, .. }, _) if right.is_aligned() => {
            Value::Top { read, lowering, realigned: true, stored: false }
        }
        (_, Some(read)) => Value::Inside { read, raised: false },
        _ => Value::Multiple { zeros: left.trailing_zeros().max(right.trailing_zeros()), masked: true },
    }
}

//! One function as a flat array of instructions: the form in which every pass reads and changes code.
//!
//! A branch names a [`Label`], not a depth, so blocks can be added, moved and removed. Each instruction has
//! its [`Origin`], from which debug info and hints follow, so no pass handles offsets. There is no unreachable
//! code: after an instruction that never continues comes the end of its arm.

mod decode;
mod encode;
mod opcode;
mod origin;
mod stack;
mod typing;

use std::ops::Range;

use wasm_encoder::{BlockType, InstructionSink, ValType};
use wasmparser::Operator;

use super::{Body, Call, Callee, Definition, FuncId, Module, operator_at};
use crate::parallel::*;
pub use opcode::{Opcode, Purity};
pub use origin::Origin;
use origin::OriginBody;
pub use stack::Stack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Local(pub u32);

/// An index in [`Code::constructs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(pub u32);

impl Local {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Label {
    /// The function's own block, which has an `End` but no `Open`.
    pub const FUNCTION: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A part of one of a function's side arrays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn append<T>(array: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = array.len() as u32;
        array.extend(items);
        Self { start, end: array.len() as u32 }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub offset: u32,
    pub align: u8,
    pub memory: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An instruction that a pass has removed. It is never encoded.
    Nop,
    Unreachable,
    Return,
    Open(Label),
    Else(Label),
    /// A legacy handler, with its tag unless it is a `catch_all`.
    Catch(Label, Option<u32>),
    /// Also a `delegate`.
    End(Label),
    Br(Label),
    BrIf(Label),
    /// See [`Code::table`].
    BrTable(Span),
    /// One of the `br_on_*`. See [`Code::operator`].
    BrOn(Label, Span),
    Call(Call),
    Throw(u32),
    ThrowRef,
    Rethrow(Label),
    Drop,
    /// Of numbers or vectors.
    Select,
    Get(Local),
    Set(Local),
    Tee(Local),
    GlobalGet(u32),
    GlobalSet(u32),
    I32(i32),
    I64(i64),
    F32(u32),
    F64(u64),
    RefFunc(FuncId),
    /// A scalar instruction of one byte.
    Numeric(Opcode),
    /// Of a scalar, and not atomic.
    Load(Opcode, Address),
    Store(Opcode, Address),
    /// Any other. It names no label, local, global or function. See [`Code::operator`].
    Other(Opcode, Span),
}

impl Op {
    pub fn call(function: FuncId) -> Self {
        Self::Call(Call { callee: Callee::Direct(function), tail: false })
    }

    #[inline]
    pub fn is_nop(self) -> bool {
        matches!(self, Self::Nop)
    }

    /// Whether the next instruction can follow it.
    #[inline]
    pub fn continues(self) -> bool {
        let leaves =
            matches!(self, Self::Br(_) | Self::BrTable(_) | Self::Return | Self::Call(Call { tail: true, .. }));
        !leaves && !matches!(self, Self::Unreachable | Self::Throw(_) | Self::ThrowRef | Self::Rethrow(_))
    }

    #[inline]
    pub fn ends_arm(self) -> bool {
        matches!(self, Self::Else(_) | Self::Catch(..) | Self::End(_))
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        matches!(self, Self::I32(_) | Self::I64(_) | Self::F32(_) | Self::F64(_))
    }

    #[inline]
    pub fn local_mut(&mut self) -> Option<&mut Local> {
        match self {
            Self::Get(local) | Self::Set(local) | Self::Tee(local) => Some(local),
            _ => None,
        }
    }

    #[inline]
    pub fn local(mut self) -> Option<Local> {
        self.local_mut().copied()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Instr {
    pub op: Op,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Block,
    Loop,
    If,
    /// With the label of its `delegate`, if it ends in one.
    Try(Option<Label>),
    /// See [`Code::clauses`].
    TryTable(Span),
}

impl Form {
    pub fn catches(self) -> bool {
        matches!(self, Self::Try(_) | Self::TryTable(_))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Construct {
    pub form: Form,
    pub ty: BlockType,
    /// How many its type has.
    pub params: u16,
    pub results: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Clause {
    pub tag: Option<u32>,
    pub passes_reference: bool,
    pub label: Label,
}

pub struct Code<'m, 'a> {
    pub module: &'m Module<'a>,
    pub function: FuncId,
    pub instrs: Vec<Instr>,
    /// The parameters come first.
    pub locals: Vec<ValType>,
    pub params: usize,
    /// Whether locals no longer have the indices that names and debug info know them by.
    pub has_moved_locals: bool,
    pub constructs: Vec<Construct>,
    tables: Vec<Label>,
    clauses: Vec<Clause>,
    /// The encodings of the instructions that have no variant of their own.
    bytes: Vec<u8>,
    origin_bodies: Vec<OriginBody<'m, 'a>>,
}

impl<'a> Module<'a> {
    /// Runs a pass on each of these functions, in parallel, and keeps what it makes of those for which it returns `true`.
    pub fn rewrite(&mut self, functions: Vec<FuncId>, pass: impl Fn(&mut Code<'_, 'a>) -> bool + Sync) {
        self.rewrite_with(functions, |code| (pass(code), ()));
    }

    /// As `rewrite`, for a pass that also finds something out.
    pub fn rewrite_with<T: Send>(
        &mut self,
        functions: Vec<FuncId>,
        pass: impl Fn(&mut Code<'_, 'a>) -> (bool, T) + Sync,
    ) -> Vec<(FuncId, T)> {
        let outcomes = self.inspect(functions, |code| {
            let (has_changed, found) = pass(code);
            (has_changed.then(|| code.encode()), found)
        });
        let install = |(id, (body, found))| {
            if let Some(body) = body {
                self.define(id, body);
            }
            (id, found)
        };
        outcomes.into_iter().map(install).collect()
    }

    /// Decodes each of these functions, in parallel, to find something out.
    pub fn inspect<T: Send>(
        &self,
        functions: Vec<FuncId>,
        find: impl Fn(&mut Code<'_, 'a>) -> T + Sync,
    ) -> Vec<(FuncId, T)> {
        functions.into_par_iter().map(|id| (id, find(&mut Code::of(self, id)))).collect()
    }

    pub fn define(&mut self, id: FuncId, body: Body<'a>) {
        if body.has_moved_locals {
            let params = self.signature(id).params().len() as u32;
            self.functions[id].local_names.retain(|&(index, _)| index < params);
        }
        self.functions[id].definition = Definition::Body(body);
    }
}

impl Code<'_, '_> {
    /// Appends added code, which belongs with the instruction before it.
    #[inline]
    pub fn push(&mut self, op: Op) -> &mut Self {
        self.push_at(op, Origin::NONE)
    }

    #[inline]
    pub fn push_at(&mut self, op: Op, origin: Origin) -> &mut Self {
        self.instrs.push(Instr { op, origin });
        self
    }

    pub fn numeric(&mut self, opcode: Opcode) -> &mut Self {
        self.push(Op::Numeric(opcode))
    }

    /// Appends what `emit` writes, which closes the blocks that it opens and branches to no other.
    pub fn emit(&mut self, emit: impl FnOnce(&mut InstructionSink)) -> &mut Self {
        let mut bytes = Vec::new();
        emit(&mut InstructionSink::new(&mut bytes));
        self.append_decoded(&bytes, 0, None, Vec::new(), Local);
        self
    }

    /// Takes the instructions out, so that a pass can push their replacements.
    pub fn take(&mut self) -> Vec<Instr> {
        let room = Vec::with_capacity(self.instrs.len() + self.instrs.len() / 4 + 16);
        std::mem::replace(&mut self.instrs, room)
    }

    pub fn add_local(&mut self, ty: ValType) -> Local {
        self.locals.push(ty);
        Local(self.locals.len() as u32 - 1)
    }

    #[inline]
    pub fn add_construct(&mut self, form: Form, ty: BlockType) -> Label {
        let (params, results) = self.module.types.block_signature(&ty);
        self.constructs.push(Construct { form, ty, params: params.len() as u16, results: results.len() as u16 });
        Label(self.constructs.len() as u32 - 1)
    }

    /// Gives a construct without parameters at most one result.
    pub fn retype(&mut self, label: Label, ty: BlockType) {
        let construct = &mut self.constructs[label.index()];
        (construct.ty, construct.results) = (ty, matches!(ty, BlockType::Result(_)).into());
    }

    /// Appends the start of a new construct.
    pub fn open(&mut self, form: Form, ty: BlockType) -> Label {
        let label = self.add_construct(form, ty);
        self.push(Op::Open(label));
        label
    }

    /// Appends zero, or null.
    pub fn push_default(&mut self, ty: ValType) -> &mut Self {
        match ty {
            ValType::I32 => self.push(Op::I32(0)),
            _ => self.emit(|code| super::push_default(code, ty)),
        }
    }

    /// Appends code that traps if the operand is not zero.
    pub fn trap_if(&mut self) {
        let label = self.open(Form::If, BlockType::Empty);
        self.push(Op::Unreachable).push(Op::End(label));
    }

    #[inline]
    pub fn construct(&self, label: Label) -> &Construct {
        &self.constructs[label.index()]
    }

    /// The targets of a `br_table`, with the default last.
    pub fn table(&self, table: Span) -> &[Label] {
        &self.tables[table.range()]
    }

    pub fn add_table(&mut self, targets: impl IntoIterator<Item = Label>) -> Span {
        Span::append(&mut self.tables, targets)
    }

    pub fn clauses(&self, clauses: Span) -> &[Clause] {
        &self.clauses[clauses.range()]
    }

    pub fn operator(&self, bytes: Span) -> Operator<'_> {
        operator_at(&self.bytes[bytes.range()])
    }

    /// The offset of an instruction that accesses memory, or else 0.
    pub fn offset_in(&self, bytes: Span) -> u32 {
        opcode::memory_offset(&self.operator(bytes)) as u32
    }

    pub fn encoding(&self, bytes: Span) -> &[u8] {
        &self.bytes[bytes.range()]
    }

    /// Visits each label that an instruction names, other than the one that it opens or ends.
    #[inline]
    pub fn for_each_target(&self, op: Op, mut visit: impl FnMut(Label)) {
        match op {
            Op::Br(label) | Op::BrIf(label) | Op::BrOn(label, _) | Op::Rethrow(label) => visit(label),
            Op::BrTable(table) => self.table(table).iter().copied().for_each(visit),
            Op::Open(label) => match self.construct(label).form {
                Form::TryTable(clauses) => self.clauses(clauses).iter().for_each(|clause| visit(clause.label)),
                Form::Try(Some(delegate)) => visit(delegate),
                _ => {}
            },
            _ => {}
        }
    }

    /// Makes the ways out of the function, tail calls and exceptions aside, lead to a label instead.
    pub fn redirect_returns(&mut self, instrs: &mut [Instr], to: Label) {
        let redirect = |label: &mut Label| *label = if *label == Label::FUNCTION { to } else { *label };
        self.tables.iter_mut().chain(self.clauses.iter_mut().map(|clause| &mut clause.label)).for_each(redirect);
        for instr in instrs {
            match &mut instr.op {
                Op::Return => instr.op = Op::Br(to),
                Op::Br(label) | Op::BrIf(label) | Op::BrOn(label, _) => redirect(label),
                _ => {}
            }
        }
    }

    /// Takes out each `Nop`, and whatever follows an instruction that never continues.
    pub fn compact(&mut self) {
        let (instrs, mut kept, mut index) = (&mut self.instrs[..], 0, 0);
        while index < instrs.len() {
            let (stays, continues) = (!instrs[index].op.is_nop(), instrs[index].op.continues());
            instrs.copy_within(index..=index, kept);
            (kept, index) = (kept + usize::from(stays), index + 1);
            if !continues {
                index += rest_of_arm(&instrs[index..]);
            }
        }
        self.instrs.truncate(kept);
    }
}

/// How many instructions come before the end of the arm that these start in.
fn rest_of_arm(instrs: &[Instr]) -> usize {
    let mut depth = 0;
    for (index, instr) in instrs.iter().enumerate() {
        match instr.op {
            op if depth == 0 && op.ends_arm() => return index,
            Op::Open(_) => depth += 1,
            Op::End(_) => depth -= 1,
            _ => {}
        }
    }
    instrs.len()
}

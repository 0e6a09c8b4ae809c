//! Writes the instrumented body: the original instructions, with their branches renumbered.
//!
//! `unwind` adds the way out of each site, and `rewind` the way back in.

use smallvec::SmallVec;
use wasm_encoder::{BlockType, Instruction};

use super::Context;
use super::code::{Code, Form, Kind, Label, Op};
use super::layout::Layout;
use super::local_set::LocalSet;
use super::locals::{Local, Locals};
use super::unwind::Exits;
use super::writer::{Mark, Writer};
use crate::ir::{Body, FuncId, TypeId, VALIDATED, opcode, operator_at, push_default, shortest};
use crate::suspend::helpers::{Late, Unfinished};
use crate::suspend::tail_calls::Tagged;

const BRANCH_HINTS: &str = "metadata.code.branch_hint";

pub struct Emitter<'e, 'a> {
    pub context: &'e Context<'e>,
    pub function: FuncId,
    pub code: &'e Code,
    pub layout: &'e Layout,
    pub tagged: Option<Tagged>,
    pub locals: Locals,
    pub out: Writer<'e, 'a>,
    /// Where each label's block is open. `None` for one that was left out.
    pub marks: Vec<Option<Mark>>,
    pub exits: Exits,
    has_padding: bool,
}

/// Returns the body, and the size of its largest frame.
pub fn emit<'a>(
    context: &Context,
    function: FuncId,
    source: &Body<'a>,
    mut code: Code,
    layout: &Layout,
) -> (Unfinished<'a>, u32) {
    let locals = std::mem::replace(&mut code.locals, Locals::new(&[], &[]));
    let mut marks = vec![None; code.constructs.len()];
    marks[Label::FUNCTION.index()] = Some(Mark::default());
    let tagged = context.tagged.get(&function).copied();
    let has_padding =
        context.shortens && shortest::may_be_padded(&source.bytes()[source.code_range().start as usize..]);
    let (code, out) = (&code, Writer::new(source));
    let mut emitter =
        Emitter { context, function, code, layout, tagged, locals, out, marks, exits: Exits::default(), has_padding };
    let frame_size = emitter.open_exits();
    for (index, &op) in code.ops.iter().enumerate() {
        emitter.op(index, op);
    }
    (emitter.out.finish(&emitter.locals.declarations()), frame_size)
}

impl Emitter<'_, '_> {
    #[inline]
    fn op(&mut self, index: usize, op: Op) {
        match op.kind {
            Kind::Plain
            | Kind::Statements(_)
            | Kind::Pure
            | Kind::Return
            | Kind::Exit
            | Kind::Else(_)
            | Kind::Catch(_) => self.copy(op),
            Kind::Moved | Kind::MayThrowTo(_) => {}
            Kind::Get(local) | Kind::Tee(local) => {
                if op.start == op.end {
                    self.out.locate(op.start).local_get(local.0);
                } else {
                    self.copy(op);
                }
                self.assert_non_null(local);
            }
            Kind::Set(local) if op.start == op.end => _ = self.out.locate(op.start).local_set(local.0),
            Kind::Set(_) => self.copy(op),
            Kind::Site(site) => {
                self.copy(op);
                self.test_for_unwind(site as usize, index);
            }
            Kind::Dispatch(scope) => self.start_scope(scope as usize, index),
            Kind::Open(label) => self.open(op, label),
            Kind::End(Label::FUNCTION) => {
                self.close_exits(index);
                self.copy(op);
            }
            Kind::End(label) => self.end(op, label),
            Kind::Branch(label) => {
                let depth = self.depth(label);
                let mut code = if op.start == op.end { self.out.locate(op.start) } else { self.out.replace(op.start) };
                code.br(depth);
            }
            Kind::BranchIf(label) => self.branch_if(op, label),
            Kind::BranchUnless(label) => self.branch_unless(op, label),
            Kind::Table(table) => {
                let depths: Vec<_> = self
                    .code
                    .labels(&self.code.tables[table as usize])
                    .iter()
                    .map(|&label| self.depth(label))
                    .collect();
                let (&default, depths) = depths.split_last().expect("a table has a default");
                self.out.replace(op.start).br_table(depths.iter().copied(), default);
            }
            Kind::Rethrow(handler) => {
                self.trap_if_lost(handler as usize);
                let depth = self.depth(self.code.handlers[handler as usize].owner);
                self.out.replace(op.start).rethrow(depth);
            }
        }
    }

    /// The body is being rewritten anyway, so the linker's padding goes too.
    #[inline]
    fn copy(&mut self, op: Op) {
        let source = self.out.source;
        let is_padded = |start, end| shortest::may_be_padded(&source.bytes()[start as usize..end as usize]);
        if !self.has_padding || !is_padded(op.start, op.end) {
            return self.out.copy(op.start, op.end);
        }
        for range in source.instruction_ranges_in(op.start..op.end) {
            if is_padded(range.start, range.end) {
                shortest::emit(self.out.builder(), source, range.start);
            } else {
                self.out.copy(range.start, range.end);
            }
        }
    }

    #[inline]
    pub fn assert_non_null(&mut self, local: Local) {
        if self.locals.is_relaxed(local) {
            self.out.code().ref_as_non_null();
        }
    }

    pub fn zero(&mut self, locals: &LocalSet) {
        let mut by_type: SmallVec<[_; 8]> = locals.iter().map(|local| (self.locals.ty(local), local.0)).collect();
        by_type.sort_unstable();
        for run in by_type.chunk_by(|a, b| a.0 == b.0) {
            let mut code = self.out.code();
            push_default(&mut code, run[0].0);
            run[1..].iter().for_each(|&(_, local)| _ = code.local_tee(local));
            code.local_set(run[0].1);
        }
    }

    pub fn mark(&self, label: Label) -> Mark {
        self.marks[label.index()].expect("a branch names an open block")
    }

    fn depth(&self, label: Label) -> u32 {
        self.out.depth(self.mark(label))
    }

    /// Writes an opcode and the type of a construct whose parameters are parked.
    pub fn without_params(&mut self, opcode: u8, ty: BlockType) {
        let ty = match (ty, self.context.module.types.block_signature(&ty)) {
            (_, (_, [])) => BlockType::Empty,
            (_, (_, &[result])) => BlockType::Result(result),
            (BlockType::FunctionType(index), ([_, ..], _)) => {
                return self.out.late(opcode, Late::ResultsOf(TypeId(index)));
            }
            _ => ty,
        };
        self.out.builder().raw(&[opcode]);
        self.out.builder().encode(&ty);
    }

    fn open(&mut self, op: Op, label: Label) {
        let construct = self.code.construct(label);
        let opcode = self.out.source.bytes()[op.start as usize];
        if construct.has_site && construct.form != Form::Loop {
            self.out.replace(op.start);
            self.without_params(opcode, construct.ty);
        } else if construct.form == Form::TryTable {
            self.out.replace(op.start);
            self.out.builder().raw(&[opcode]);
            self.out.builder().encode(&construct.ty);
        } else {
            self.copy(op);
        }
        if construct.form == Form::TryTable {
            let instruction = Instruction::try_from(operator_at(&self.out.source.bytes()[op.start as usize..]));
            let Ok(Instruction::TryTable(_, catches)) = instruction else { unreachable!("{VALIDATED}") };
            let mut catches = catches.into_owned();
            for (catch, &target) in catches.iter_mut().zip(self.code.labels(&construct.clauses)) {
                use wasm_encoder::Catch::{All, AllRef, One, OneRef};
                let (One { label, .. } | OneRef { label, .. } | All { label } | AllRef { label }) = catch;
                *label = self.depth(target);
            }
            self.out.builder().encode(&&catches[..]);
        }
        self.marks[label.index()] = Some(self.out.opened());
    }

    fn end(&mut self, op: Op, label: Label) {
        if self.marks[label.index()].is_none() {
            return;
        }
        self.out.closed();
        let construct = self.code.construct(label);
        match self.code.labels(&construct.clauses) {
            &[target] if construct.form == Form::Try => {
                let depth = self.depth(target);
                self.out.replace(op.start).delegate(depth);
            }
            _ if op.start == op.end => _ = self.out.code().end(),
            _ => self.copy(op),
        }
    }

    fn branch_if(&mut self, op: Op, label: Label) {
        let (source, depth) = (self.out.source, self.depth(label));
        let bytes = &source.bytes()[op.start as usize..];
        let mut code = self.out.replace(op.start);
        if bytes[0] == opcode::BR_IF {
            code.br_if(depth);
            return;
        }
        let mut instruction = Instruction::try_from(operator_at(bytes)).expect(VALIDATED);
        if let Instruction::BrOnNull(relative_depth)
        | Instruction::BrOnNonNull(relative_depth)
        | Instruction::BrOnCast { relative_depth, .. }
        | Instruction::BrOnCastFail { relative_depth, .. } = &mut instruction
        {
            *relative_depth = depth;
        }
        self.out.builder().encode(&instruction);
    }

    /// The branch is taken when the `if` was not, so its hint is reversed.
    fn branch_unless(&mut self, op: Op, label: Label) {
        self.out.locate(op.start).i32_eqz();
        let source = self.out.source;
        if let Some(hint) =
            source.annotations_in(op.start..op.start + 1).iter().find(|entry| entry.section == BRANCH_HINTS)
        {
            self.out.builder().annotate(BRANCH_HINTS, if hint.payload == [0] { &[1] } else { &[0] });
        }
        self.out.br_if(self.mark(label));
    }
}

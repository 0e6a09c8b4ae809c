//! Writes the instrumented body: the restructured instructions, with added code at each site and scope.
//!
//! `unwind` adds the way out of each site, and `rewind` the way back in.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wasm_encoder::{BlockType, ValType};

use super::exits::Exits;
use super::layout::Layout;
use super::outline::{Echo, Goal, Outline};
use super::renewal;
use super::temporaries::{Temporaries, is_relaxed};
use super::vast::OpenLoop;
use super::{Context, Instrumented};
use crate::analysis::LocalSet;
use crate::ir::{Code, Form, Instr, Label, Local, Op, nullable};
use crate::suspend::helpers::Helper;
use crate::suspend::tail_calls::Tagged;

pub struct Emitter<'e, 'm, 'a> {
    pub context: &'e Context<'e>,
    pub input: &'e [Instr],
    pub code: &'e mut Code<'m, 'a>,
    pub outline: &'e Outline,
    pub layout: &'e Layout,
    pub temporaries: Temporaries,
    has_relaxed_locals: bool,
    pub tagged: Option<Tagged>,
    pub identity: Option<i32>,
    pub exits: Exits,
    /// Those that are still to be copied.
    echoes: &'e [Echo],
    /// The early block that the last dispatch left out, since it would end at once.
    pub omitted: Option<Label>,
    /// For each `try` whose present handler may have lost what it caught, the local that tells.
    pub caught: FxHashMap<Label, Local>,
    pub vast_loops: Vec<OpenLoop>,
    pub uses_private_tag: bool,
}

pub fn emit(
    context: &Context,
    code: &mut Code,
    outline: &Outline,
    layout: &Layout,
    temporaries: Temporaries,
) -> Instrumented {
    let input = &code.take();
    for label in (1..outline.has_site.len()).filter(|&label| outline.has_site[label]) {
        // Its parameters are parked.
        let construct = &mut code.constructs[label];
        if construct.form != Form::Loop && matches!(construct.ty, BlockType::FunctionType(_)) {
            construct.ty = code.module.types.block_type(code.module.types.block_signature(&construct.ty).1);
        }
    }
    let (tagged, identity) =
        (context.tagged.get(&code.function).copied(), context.identities.get(&code.function).copied());
    let (exits, omitted, caught, vast_loops, uses_private_tag) = Default::default();
    let has_relaxed_locals = (0..code.locals.len() as u32).any(|local| is_relaxed(code, Local(local)));
    let mut emitter = Emitter {
        context,
        input,
        code,
        outline,
        layout,
        temporaries,
        has_relaxed_locals,
        tagged,
        identity,
        exits,
        echoes: &outline.echoes,
        omitted,
        caught,
        vast_loops,
        uses_private_tag,
    };
    let frame_size = emitter.open_exits();
    let mut copied = 0;
    for &(index, goal) in &outline.marks {
        let index = index as usize;
        let end = index + usize::from(matches!(goal, Goal::Site(_)));
        emitter.copy(&input[std::mem::replace(&mut copied, end)..end]);
        match goal {
            Goal::Site(site) => emitter.test_for_unwind(site),
            Goal::Scope(scope) => emitter.start_scope(scope, index),
        }
    }
    let (&end, rest) = input[copied..].split_last().expect("a function has an end");
    emitter.copy(rest);
    emitter.close_exits(end.origin);
    let Emitter { code, uses_private_tag, .. } = emitter;
    code.instrs.push(end);
    code.locals[code.params..].iter_mut().for_each(|ty| *ty = nullable(*ty));
    Instrumented { sites: outline.sites.len() + outline.echoes.len(), frame_size, uses_private_tag }
}

impl Emitter<'_, '_, '_> {
    fn copy(&mut self, mut instrs: &[Instr]) {
        let (relaxes, has_gates) = (self.has_relaxed_locals, !self.vast_loops.is_empty());
        let may_change = |instr: &Instr| {
            let op = instr.op;
            matches!(op, Op::Nop | Op::Open(_) | Op::End(_) | Op::Unreachable | Op::Catch(..) | Op::Rethrow(_))
                || relaxes && matches!(op, Op::Get(_) | Op::Tee(_))
                || has_gates && matches!(op, Op::Br(_) | Op::BrIf(_))
        };
        while let Some(position) = instrs.iter().position(may_change) {
            self.code.instrs.extend_from_slice(&instrs[..position]);
            self.adapt(instrs[position]);
            instrs = &instrs[position + 1..];
        }
        self.code.instrs.extend_from_slice(instrs);
    }

    /// Copies one of the few instructions that may change, or need code around them.
    fn adapt(&mut self, mut instr: Instr) {
        match instr.op {
            Op::Nop | Op::Open(_) if self.is_left_out(instr.op) => return,
            Op::Open(label) if let Some(locals) = self.layout.renewed.get(&label) => renewal::renew(self.code, locals),
            Op::End(label) if self.omitted == Some(label) => return,
            Op::End(label) if self.vast_loops.last().is_some_and(|open| open.label == label) => self.close_vast(),
            Op::Br(label) => instr.op = Op::Br(self.through_gate(label)),
            Op::BrIf(label) => instr.op = Op::BrIf(self.through_gate(label)),
            // It follows a final site, which has already left.
            Op::Unreachable if !self.is_reachable() => return,
            Op::Unreachable if let Some(site) = self.take_echo() => return self.leave_site(site),
            Op::Catch(label, _) => _ = self.caught.remove(&label),
            Op::Rethrow(label) => self.trap_if_lost(label),
            _ => {}
        }
        self.code.instrs.push(instr);
        if let Op::Get(local) | Op::Tee(local) = instr.op {
            self.assert_non_null(local);
        }
    }

    /// The site that the call which was just copied echoes. A call of its callee that is no echo has code added behind it.
    fn take_echo(&mut self) -> Option<usize> {
        self.echoes
            .first()
            .filter(|echo| self.code.instrs.last().is_some_and(|last| last.op == Op::call(echo.callee)))?;
        self.echoes.split_off_first().map(|echo| echo.site)
    }

    /// Whether an instruction has moved: an early block opens at the start of its scope.
    pub fn is_left_out(&self, op: Op) -> bool {
        matches!(op, Op::Open(label) if self.outline.has_site[label.index()] && self.code.construct(label).form == Form::Block)
            || op.is_nop()
    }

    #[inline]
    pub fn assert_non_null(&mut self, local: Local) {
        if is_relaxed(self.code, local) {
            self.code.emit(|code| _ = code.ref_as_non_null());
        }
    }

    pub fn zero(&mut self, locals: &LocalSet) {
        let mut by_type: SmallVec<[_; 8]> =
            locals.iter().map(|local| (self.code.locals[local.index()], local)).collect();
        by_type.sort_unstable();
        for run in by_type.chunk_by(|a, b| a.0 == b.0) {
            self.code.push_default(run[0].0);
            run[1..].iter().for_each(|&(_, local)| _ = self.code.push(Op::Tee(local)));
            self.code.push(Op::Set(run[0].1));
        }
    }

    pub fn call(&mut self, helper: Helper) {
        self.code.push(Op::call(self.context.helpers.id(helper)));
    }

    pub fn get_state(&mut self) {
        self.code.push(Op::GlobalGet(self.context.abi.buffer.state));
    }

    pub fn open_if(&mut self) -> Label {
        self.code.open(Form::If, BlockType::Empty)
    }

    pub fn open_block(&mut self, ty: BlockType) -> Label {
        self.code.open(Form::Block, ty)
    }

    /// Whether the next instruction could run.
    pub fn is_reachable(&self) -> bool {
        self.code.instrs.last().is_none_or(|last| last.op.continues())
    }

    pub fn results(&self) -> &[ValType] {
        self.code.module.signature(self.code.function).results()
    }
}

//! Writes one body's instructions, keeping track of how deep each open block lies.

use wasm_encoder::{BlockType, InstructionSink, ValType};

use super::locals::Local;
use crate::ir::{Body, BodyBuilder, declarations, opcode};
use crate::suspend::helpers::{Helper, Late, Unfinished};

/// An open block, by its distance from the function's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark(u32);

pub struct Writer<'w, 'a> {
    pub source: &'w Body<'a>,
    builder: BodyBuilder<'a>,
    late: Vec<(u32, Late)>,
    /// Bytes of the source that are still to be copied, so that a run of instructions goes at once.
    pending: std::ops::Range<u32>,
    innermost: u32,
}

impl<'w, 'a> Writer<'w, 'a> {
    pub fn new(source: &'w Body<'a>) -> Self {
        let builder = BodyBuilder::with_capacity(source.bytes().len() * 5 / 4 + 64);
        Self { source, builder, late: Vec::new(), pending: 0..0, innermost: 0 }
    }

    #[inline]
    pub fn copy(&mut self, start: u32, end: u32) {
        if start != self.pending.end {
            self.builder();
            self.pending.start = start;
        }
        self.pending.end = end;
    }

    #[inline]
    pub fn builder(&mut self) -> &mut BodyBuilder<'a> {
        if !self.pending.is_empty() {
            self.builder.copy(self.source, std::mem::take(&mut self.pending));
        }
        &mut self.builder
    }

    #[inline]
    pub fn code(&mut self) -> InstructionSink<'_> {
        self.builder().code()
    }

    /// The next instruction stands for the source's at `offset`.
    pub fn replace(&mut self, offset: u32) -> InstructionSink<'_> {
        let source = self.source;
        self.builder().replace(source, offset)
    }

    /// The next instruction serves the source's at `offset`.
    pub fn locate(&mut self, offset: u32) -> InstructionSink<'_> {
        let source = self.source;
        self.builder().locate(source, offset)
    }

    /// Notes that the instruction just written opened a block.
    pub fn opened(&mut self) -> Mark {
        self.innermost += 1;
        Mark(self.innermost)
    }

    pub fn closed(&mut self) {
        self.innermost -= 1;
    }

    pub fn open(&mut self, ty: BlockType) -> Mark {
        self.code().block(ty);
        self.opened()
    }

    pub fn open_if(&mut self) -> Mark {
        self.code().if_(BlockType::Empty);
        self.opened()
    }

    pub fn end(&mut self) {
        self.code().end();
        self.closed();
    }

    pub fn depth(&self, mark: Mark) -> u32 {
        self.innermost - mark.0
    }

    pub fn br(&mut self, mark: Mark) {
        let depth = self.depth(mark);
        self.code().br(depth);
    }

    pub fn br_if(&mut self, mark: Mark) {
        let depth = self.depth(mark);
        self.code().br_if(depth);
    }

    pub fn get(&mut self, local: Local) {
        self.code().local_get(local.0);
    }

    /// Writes an opcode whose immediate is not known until every function has been instrumented.
    pub fn late(&mut self, opcode: u8, immediate: Late) {
        self.builder().raw(&[opcode]);
        self.late.push((self.builder.offset(), immediate));
    }

    pub fn call(&mut self, helper: Helper) {
        self.late(opcode::CALL, Late::Helper(helper));
    }

    pub fn finish(mut self, locals: &[ValType]) -> Unfinished<'a> {
        self.builder();
        Unfinished { declarations: declarations(locals), body: self.builder.finish_declared(), late: self.late }
    }
}

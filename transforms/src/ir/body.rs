//! A function's body at rest, as bytes. A pass that wants to look inside decodes it into a [`Code`](super::Code).
//!
//! Everything that points into a body by offset is kept with it: its hints, and its places in the input.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::OnceLock;

use wasm_encoder::{Encode, InstructionSink, ValType};
use wasmparser::{BinaryReader, BlockType, FunctionBody, Operator, OperatorsReader};

use super::byte::{BLOCK, CATCH, CATCH_ALL, DELEGATE, ELSE, EMPTY_BLOCK_TYPE, END, IF, LOOP};
use super::{Uses, VALIDATED};

const SHORT_COPY: usize = 32;

/// Offsets count from the first byte of the local declarations, as they do in code metadata.
#[derive(Clone, Default)]
pub struct Body<'a> {
    bytes: Cow<'a, [u8]>,
    /// Where the local declarations end.
    code_start: u32,
    /// Sorted by `at`. Empty for generated code, and in a module without debug info.
    origins: Vec<OriginRun>,
    /// Sorted by offset.
    annotations: Vec<Annotation<'a>>,
    /// Only a body that is still as it was read has these.
    pub label_names: Vec<(u32, &'a str)>,
    /// Whether its locals no longer have the indices that they had in the input.
    pub has_moved_locals: bool,
    /// Whether it is known to hold no padded number.
    pub(super) is_shortest: bool,
    uses: OnceLock<Box<Uses>>,
}

/// Says that `len` bytes at offset `at` stand for those at offset `input` of the input file.
///
/// An instruction whose size has changed has `len` 1. Bytes that no run covers are generated code, which
/// belongs with the run before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OriginRun {
    pub at: u32,
    pub input: u32,
    pub len: u32,
    /// For inlined code, the offset in the input of the outermost call that it replaced.
    pub call: Option<NonZeroU32>,
}

/// An entry of a code metadata section, such as a branch hint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Annotation<'a> {
    /// The instruction it describes, or 0 for the function.
    pub offset: u32,
    pub section: &'a str,
    pub payload: &'a [u8],
}

impl Annotation<'_> {
    pub const BRANCH_HINTS: &'static str = "metadata.code.branch_hint";
}

impl<'a> Body<'a> {
    /// A body of the input. Giving its offset there turns on the tracking of origins.
    pub fn from_input(bytes: &'a [u8], input: Option<u32>, uses: Uses) -> Self {
        let origins =
            Vec::from_iter(input.map(|input| OriginRun { at: 0, input, len: bytes.len() as u32, call: None }));
        let code = FunctionBody::new(BinaryReader::new(bytes, 0)).get_binary_reader_for_operators().expect(VALIDATED);
        let code_start = code.original_position() as u32;
        Self { bytes: bytes.into(), code_start, origins, uses: Box::new(uses).into(), ..Self::default() }
    }

    /// A body that consists of what `emit` writes, and the final `end`.
    pub fn generate(locals: &[ValType], emit: impl FnOnce(&mut InstructionSink)) -> Self {
        Self::assemble(locals, |bytes| {
            emit(&mut InstructionSink::new(bytes));
            bytes.push(END);
        })
    }

    /// A body whose instructions `append` encodes, with the final `end`.
    pub fn assemble(locals: &[ValType], append: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut builder = BodyBuilder::with_locals(locals, 0);
        append(&mut builder.bytes);
        builder.finish()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes of its instructions.
    pub fn code_len(&self) -> usize {
        self.code_range().len()
    }

    pub fn origins(&self) -> &[OriginRun] {
        &self.origins
    }

    /// Whether anything points into it.
    pub(super) fn is_traced(&self) -> bool {
        !self.origins.is_empty() || !self.annotations.is_empty()
    }

    /// The offset in the input of an instruction or, if that was inlined, of the call that it replaced.
    pub(super) fn outermost_input(&self, offset: u32) -> Option<NonZeroU32> {
        let run = self.origins[..self.origins.partition_point(|run| run.at <= offset)].last()?;
        run.call.or(NonZeroU32::new(run.input + (offset - run.at).min(run.len - 1)))
    }

    pub fn annotations(&self) -> &[Annotation<'a>] {
        &self.annotations
    }

    pub(super) fn annotations_in(&self, range: Range<u32>) -> &[Annotation<'a>] {
        let from = &self.annotations[self.annotations.partition_point(|entry| entry.offset < range.start)..];
        &from[..from.partition_point(|entry| entry.offset < range.end)]
    }

    pub(super) fn annotate(&mut self, annotations: impl IntoIterator<Item = Annotation<'a>>) {
        self.annotations.extend(annotations);
        self.annotations.sort_by_key(|entry| entry.offset);
    }

    pub fn retain_annotations(&mut self, keep: impl FnMut(&Annotation<'a>) -> bool) {
        self.annotations.retain(keep);
    }

    pub(super) fn with_uses(self, uses: Uses) -> Self {
        Self { uses: Box::new(uses).into(), ..self }
    }

    /// What the body calls, refers to and changes.
    pub fn uses(&self) -> &Uses {
        self.uses.get_or_init(|| {
            let mut uses = Uses::default();
            self.local_runs().for_each(|(_, ty)| uses.record_type(ty));
            self.operators().for_each(|operator| uses.record(&operator));
            Box::new(uses.finish())
        })
    }

    fn parsed(&self) -> FunctionBody<'_> {
        FunctionBody::new(BinaryReader::new(&self.bytes, 0))
    }

    /// The declarations of its locals, each a count and a type. Parameters are not among them.
    pub fn local_runs(&self) -> impl Iterator<Item = (u32, ValType)> {
        let runs = self.parsed().get_locals_reader().expect(VALIDATED).into_iter().map(|run| run.expect(VALIDATED));
        runs.map(|(count, ty)| (count, ty.try_into().expect(VALIDATED)))
    }

    /// How many locals it declares.
    pub fn local_count(&self) -> usize {
        self.local_runs().map(|(count, _)| count as usize).sum()
    }

    /// The offsets of the instructions, up to and with the final `end`.
    pub(super) fn code_range(&self) -> Range<u32> {
        self.code_start..self.bytes.len() as u32
    }

    pub fn operators(&self) -> impl Iterator<Item = Operator<'_>> {
        self.parsed().get_operators_reader().expect(VALIDATED).into_iter().map(|operator| operator.expect(VALIDATED))
    }
}

/// Decodes the valid instruction at the start of `bytes`, outside the context of its body.
#[inline]
pub(super) fn operator_at(bytes: &[u8]) -> Operator<'_> {
    let index = || index_at(&bytes[1..]);
    match bytes[0] {
        // The most frequent, for speed.
        BLOCK if bytes[1] == EMPTY_BLOCK_TYPE => Operator::Block { blockty: BlockType::Empty },
        LOOP if bytes[1] == EMPTY_BLOCK_TYPE => Operator::Loop { blockty: BlockType::Empty },
        IF if bytes[1] == EMPTY_BLOCK_TYPE => Operator::If { blockty: BlockType::Empty },
        super::byte::CALL => Operator::Call { function_index: index() },
        super::byte::GLOBAL_GET => Operator::GlobalGet { global_index: index() },
        super::byte::GLOBAL_SET => Operator::GlobalSet { global_index: index() },
        // The reader insists on seeing the construct that these four continue.
        ELSE => Operator::Else,
        CATCH => Operator::Catch { tag_index: index() },
        DELEGATE => Operator::Delegate { relative_depth: index() },
        CATCH_ALL => Operator::CatchAll,
        _ => OperatorsReader::new(BinaryReader::new(bytes, 0)).read().expect(VALIDATED),
    }
}

/// Decodes the valid index at the start of `bytes`.
#[inline]
pub(super) fn index_at(bytes: &[u8]) -> u32 {
    match *bytes {
        [low @ ..0x80, ..] => low.into(),
        [low, high @ ..0x80, ..] => u32::from(low & 0x7f) | u32::from(high) << 7,
        _ => BinaryReader::new(bytes, 0).read_var_u32().expect(VALIDATED),
    }
}

/// Collects the bytes of a body, and what points into them.
#[derive(Default)]
pub(super) struct BodyBuilder<'a> {
    pub bytes: Vec<u8>,
    pub annotations: Vec<Annotation<'a>>,
    code_start: u32,
    origins: Vec<OriginRun>,
}

impl<'a> BodyBuilder<'a> {
    pub fn with_locals(locals: &[ValType], code_bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(code_bytes + SHORT_COPY);
        let runs = || locals.chunk_by(|a, b| a == b);
        runs().count().encode(&mut bytes);
        for run in runs() {
            run.len().encode(&mut bytes);
            run[0].encode(&mut bytes);
        }
        Self { code_start: bytes.len() as u32, bytes, ..Self::default() }
    }

    /// For another version of `body`, with the same locals.
    pub fn like(body: &Body) -> Self {
        let mut bytes = Vec::with_capacity(body.bytes.len() + SHORT_COPY);
        bytes.extend_from_slice(&body.bytes[..body.code_start as usize]);
        Self { code_start: body.code_start, bytes, ..Self::default() }
    }

    /// Copies whole instructions.
    #[inline]
    pub fn copy(&mut self, source: &Body<'a>, range: Range<u32>) {
        self.carry(source, range.clone());
        let (rest, end) = (&source.bytes[range.start as usize..], self.bytes.len() + range.len());
        // Most copies are short. One of a fixed length, cut back afterwards, needs neither a call nor a branch.
        match rest.first_chunk::<SHORT_COPY>() {
            Some(chunk) if range.len() <= chunk.len() => self.bytes.extend_from_slice(chunk),
            _ => self.bytes.extend_from_slice(&rest[..range.len()]),
        }
        self.bytes.truncate(end);
    }

    /// Makes the next bytes stand for these of `source`, and take over their annotations.
    #[inline]
    pub fn carry(&mut self, source: &Body<'a>, range: Range<u32>) {
        if source.is_traced() {
            let at = self.bytes.len() as u32;
            self.trace(at, source, range.clone(), None);
            let moved = |entry: &Annotation<'a>| Annotation { offset: at + entry.offset - range.start, ..*entry };
            self.annotations.extend(source.annotations_in(range.clone()).iter().map(moved));
        }
    }

    /// Makes the bytes at `at` stand for these of `source`, which were inlined if there is a `call`.
    pub fn trace(&mut self, at: u32, source: &Body, range: Range<u32>, call: Option<NonZeroU32>) {
        let first = source.origins.partition_point(|run| run.at + run.len <= range.start);
        for run in source.origins[first..].iter().take_while(|run| run.at < range.end) {
            let start = run.at.max(range.start);
            let len = (run.at + run.len).min(range.end) - start;
            let next = OriginRun {
                at: at + start - range.start,
                input: run.input + start - run.at,
                len,
                call: call.or(run.call),
            };
            match self.origins.last_mut() {
                _ if len == 0 => {}
                Some(last)
                    if (last.at + last.len, last.input + last.len, last.call) == (next.at, next.input, next.call) =>
                {
                    last.len += len
                }
                _ => self.origins.push(next),
            }
        }
    }

    pub fn finish(self) -> Body<'a> {
        let Self { bytes, code_start, origins, annotations } = self;
        // A copy, since an allocator that is asked to shrink a block may keep twice what it needs.
        Body { bytes: bytes.as_slice().to_vec().into(), code_start, origins, annotations, ..Body::default() }
    }
}

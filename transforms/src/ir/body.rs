//! Function bodies as bytes, and the one way to make a new body from old ones.
//!
//! Everything that points into a body by offset travels with it: copying or replacing an
//! instruction through a [`BodyBuilder`] carries its annotations and its place in the input.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::OnceLock;

use wasm_encoder::{Encode, InstructionSink, ValType};
use wasmparser::{BinaryReader, BlockType, FunctionBody, Operator, OperatorsReader};

use super::opcode::{BLOCK, BR, BR_IF, CALL, CATCH, CATCH_ALL, DELEGATE, ELSE, END, I32_CONST};
use super::{Uses, VALIDATED};

const EMPTY_BLOCK_TYPE: u8 = 0x40;
const SHORT_COPY: usize = 32;

/// Offsets count from the first byte of the local declarations, as they do in code metadata.
#[derive(Clone, Default)]
pub struct Body<'a> {
    bytes: Cow<'a, [u8]>,
    /// Where the local declarations end.
    code_start: u32,
    /// Sorted by `at`. Empty for generated code, and in a module without debug info.
    origins: Vec<Origin>,
    /// Sorted by offset.
    annotations: Vec<Annotation<'a>>,
    /// Only a body that is still as it was read has these.
    pub label_names: Vec<(u32, &'a str)>,
    uses: OnceLock<Uses>,
}

/// Says that `len` bytes at offset `at` stand for those at offset `input` of the input file.
///
/// A replaced instruction has `len` 1. Bytes that no origin covers are generated code, which
/// belongs with the origin before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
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

impl<'a> Body<'a> {
    /// A body of the input. Giving its offset there turns on the tracking of origins.
    pub fn from_input(bytes: &'a [u8], input: Option<u32>, uses: Uses) -> Self {
        let whole = input.map(|input| Origin { at: 0, input, len: bytes.len() as u32, call: None });
        let code = FunctionBody::new(BinaryReader::new(bytes, 0)).get_binary_reader_for_operators().expect(VALIDATED);
        let code_start = code.original_position() as u32;
        Self {
            bytes: bytes.into(),
            code_start,
            origins: whole.into_iter().collect(),
            uses: uses.into(),
            ..Self::default()
        }
    }

    /// A body that consists of what `emit` writes, and the final `end`.
    pub fn generate(locals: &[ValType], emit: impl FnOnce(&mut InstructionSink)) -> Self {
        let mut builder = BodyBuilder::default();
        emit(&mut builder.code());
        builder.code().end();
        builder.finish(locals)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    pub fn annotations(&self) -> &[Annotation<'a>] {
        &self.annotations
    }

    pub fn annotations_in(&self, range: Range<u32>) -> &[Annotation<'a>] {
        let from = &self.annotations[self.annotations.partition_point(|entry| entry.offset < range.start)..];
        &from[..from.partition_point(|entry| entry.offset < range.end)]
    }

    pub fn annotate(&mut self, annotations: impl IntoIterator<Item = Annotation<'a>>) {
        self.annotations.extend(annotations);
        self.annotations.sort_by_key(|entry| entry.offset);
    }

    pub fn retain_annotations(&mut self, keep: impl FnMut(&Annotation<'a>) -> bool) {
        self.annotations.retain(keep);
    }

    /// Supplies the summary of a new body, when that is cheaper to derive than to decode.
    pub fn with_uses(self, uses: Uses) -> Self {
        Self { uses: uses.into(), ..self }
    }

    /// What the body calls, refers to and changes.
    pub fn uses(&self) -> &Uses {
        self.uses.get_or_init(|| Uses::of(self.instructions().map(|(operator, _)| operator)))
    }

    pub fn parsed(&self) -> FunctionBody<'_> {
        FunctionBody::new(BinaryReader::new(&self.bytes, 0))
    }

    /// The type of each declared local. Parameters are not among them.
    pub fn locals(&self) -> Vec<ValType> {
        let mut locals = Vec::new();
        for run in self.parsed().get_locals_reader().expect(VALIDATED) {
            let (count, ty) = run.expect(VALIDATED);
            locals.extend(std::iter::repeat_n(ValType::try_from(ty).expect(VALIDATED), count as usize));
        }
        locals
    }

    /// How many locals it declares.
    pub fn local_count(&self) -> usize {
        let runs = self.parsed().get_locals_reader().expect(VALIDATED);
        runs.into_iter().map(|run| run.expect(VALIDATED).0 as usize).sum()
    }

    /// The offsets of the instructions, up to and with the final `end`.
    pub fn code_range(&self) -> Range<u32> {
        self.code_start..self.bytes.len() as u32
    }

    pub fn instructions(&self) -> impl Iterator<Item = (Operator<'_>, Range<u32>)> {
        let mut reader = self.parsed().get_operators_reader().expect(VALIDATED);
        std::iter::from_fn(move || {
            if reader.eof() {
                return None;
            }
            let (operator, start) = reader.read_with_offset().expect(VALIDATED);
            Some((operator, start as u32..reader.original_position() as u32))
        })
    }
}

/// Decodes the valid instruction at the start of `bytes`, outside the context of its body.
#[inline]
pub fn operator_at(bytes: &[u8]) -> Operator<'_> {
    let index = || index_at(&bytes[1..]);
    match bytes[0] {
        // The most frequent, for speed.
        END => Operator::End,
        CALL => Operator::Call { function_index: index() },
        BR => Operator::Br { relative_depth: index() },
        BR_IF => Operator::BrIf { relative_depth: index() },
        BLOCK if bytes[1] == EMPTY_BLOCK_TYPE => Operator::Block { blockty: BlockType::Empty },
        I32_CONST => Operator::I32Const { value: BinaryReader::new(&bytes[1..], 0).read_var_i32().expect(VALIDATED) },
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
pub fn index_at(bytes: &[u8]) -> u32 {
    match *bytes {
        [low @ ..0x80, ..] => low.into(),
        [low, high @ ..0x80, ..] => u32::from(low & 0x7f) | u32::from(high) << 7,
        _ => BinaryReader::new(bytes, 0).read_var_u32().expect(VALIDATED),
    }
}

/// The depths of the labels that an instruction may branch to.
pub fn branch_targets(operator: &Operator) -> Vec<u32> {
    match operator {
        Operator::Br { relative_depth }
        | Operator::BrIf { relative_depth }
        | Operator::BrOnNull { relative_depth }
        | Operator::BrOnNonNull { relative_depth }
        | Operator::BrOnCast { relative_depth, .. }
        | Operator::BrOnCastFail { relative_depth, .. } => vec![*relative_depth],
        Operator::BrTable { targets } => {
            targets.targets().map(|depth| depth.expect(VALIDATED)).chain([targets.default()]).collect()
        }
        _ => Vec::new(),
    }
}

/// Collects instructions. Its offsets count from the first of them, until the locals are declared.
#[derive(Default)]
pub struct BodyBuilder<'a> {
    code: Vec<u8>,
    code_start: u32,
    origins: Vec<Origin>,
    annotations: Vec<Annotation<'a>>,
    /// The input's call that is being replaced.
    inlining: Option<NonZeroU32>,
}

impl<'a> BodyBuilder<'a> {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { code: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// For a body with these local declarations. Finish it with `finish_declared`, which saves a copy.
    pub fn declaring(declarations: &[u8], code_bytes: usize) -> Self {
        let mut builder = Self::with_capacity(declarations.len() + code_bytes + SHORT_COPY);
        builder.raw(declarations);
        Self { code_start: declarations.len() as u32, ..builder }
    }

    pub fn offset(&self) -> u32 {
        self.code.len() as u32
    }

    pub fn code(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.code)
    }

    pub fn encode(&mut self, item: &impl Encode) {
        item.encode(&mut self.code);
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// Copies whole instructions.
    #[inline]
    pub fn copy(&mut self, source: &Body<'a>, range: Range<u32>) {
        self.carry(source, range.clone());
        let (rest, end) = (&source.bytes[range.start as usize..], self.code.len() + range.len());
        // Most copies are short. One of a fixed length, cut back afterwards, needs neither a call nor a branch.
        match rest.first_chunk::<SHORT_COPY>() {
            Some(chunk) if range.len() <= chunk.len() => self.code.extend_from_slice(chunk),
            _ => self.code.extend_from_slice(&rest[..range.len()]),
        }
        self.code.truncate(end);
    }

    /// Makes the next instruction stand for the one at `offset`, and take over its annotations.
    #[inline]
    pub fn replace(&mut self, source: &Body<'a>, offset: u32) -> InstructionSink<'_> {
        self.carry(source, offset..offset + 1);
        self.code()
    }

    /// Gives the next instruction the source position of the one at `offset`, and nothing else.
    #[inline]
    pub fn locate(&mut self, source: &Body<'a>, offset: u32) -> InstructionSink<'_> {
        if !source.origins.is_empty() {
            self.carry_origins(source, offset..offset + 1);
        }
        self.code()
    }

    /// Has `emit` write what takes the place of the call at `offset`.
    pub fn inline(&mut self, source: &Body<'a>, offset: u32, emit: impl FnOnce(&mut Self)) {
        self.locate(source, offset);
        self.inlining = self.origins.last().and_then(|call| NonZeroU32::new(call.input + call.len - 1));
        emit(self);
        self.inlining = None;
    }

    /// Annotates the next instruction.
    pub fn annotate(&mut self, section: &'a str, payload: &'a [u8]) {
        self.annotations.push(Annotation { offset: self.offset(), section, payload });
    }

    #[inline]
    fn carry(&mut self, source: &Body<'a>, range: Range<u32>) {
        if !source.origins.is_empty() {
            self.carry_origins(source, range.clone());
        }
        if !source.annotations.is_empty() {
            let at = self.offset();
            let moved = |entry: &Annotation<'a>| Annotation { offset: at + entry.offset - range.start, ..*entry };
            self.annotations.extend(source.annotations_in(range.clone()).iter().map(moved));
        }
    }

    fn carry_origins(&mut self, source: &Body<'a>, range: Range<u32>) {
        let first = source.origins.partition_point(|origin| origin.at + origin.len <= range.start);
        for origin in source.origins[first..].iter().take_while(|origin| origin.at < range.end) {
            let start = origin.at.max(range.start);
            let len = (origin.at + origin.len).min(range.end) - start;
            let (at, input) = (self.offset() + start - range.start, origin.input + start - origin.at);
            let next = Origin { at, input, len, call: self.inlining.or(origin.call) };
            match self.origins.last_mut() {
                _ if len == 0 => {}
                Some(last) if (last.at + last.len, last.input + last.len, last.call) == (at, input, next.call) => {
                    last.len += len
                }
                // The instruction before left no code, so this one takes its place.
                Some(last) if last.at + last.len > next.at => {
                    last.len = next.at - last.at;
                    if last.len == 0 {
                        self.origins.pop();
                    }
                    self.origins.push(next);
                }
                _ => self.origins.push(next),
            }
        }
    }

    /// Puts the declarations of `locals` before the code, which must have its final `end`.
    pub fn finish(mut self, locals: &[ValType]) -> Body<'a> {
        let declarations = declarations(locals);
        self.code_start = declarations.len() as u32;
        self.origins.iter_mut().for_each(|origin| origin.at += self.code_start);
        self.annotations.iter_mut().for_each(|entry| entry.offset += self.code_start);
        self.code.splice(..0, declarations);
        self.finish_declared()
    }

    pub fn finish_declared(self) -> Body<'a> {
        let Self { code, code_start, origins, annotations, .. } = self;
        Body { bytes: code.into(), code_start, origins, annotations, ..Body::default() }
    }
}

/// Encodes the declarations of locals.
pub fn declarations(locals: &[ValType]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let runs = || locals.chunk_by(|a, b| a == b);
    runs().count().encode(&mut bytes);
    for run in runs() {
        run.len().encode(&mut bytes);
        run[0].encode(&mut bytes);
    }
    bytes
}

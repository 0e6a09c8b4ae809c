//! Says, for each byte of the output's code, which byte of the input it stands for.
//!
//! ```text
//! input    | locals | a  b | call $f | c  d |
//! output   | locals  entry test | a  b | call $f  state test | c  d |
//! pieces   | 1                  | 2    | 3                   | 4    |
//! ```
//!
//! Generated code belongs to the last byte of the piece before it. All offsets are in the file.

use std::ops::Range;

use crate::ir::write::{CodeLayout, PlacedBody};
use crate::ir::{Module, OriginRun};

pub struct OffsetMap {
    /// The contents of the code section.
    pub input_code: Range<u32>,
    pub output_code: Range<u32>,
    /// Where each body of the input lay, in order. A "source" is an index in here.
    pub sources: Vec<Range<u32>>,
    /// In the order of the output.
    pub bodies: Vec<MappedBody>,
}

pub struct MappedBody {
    pub output: Range<u32>,
    /// In the order of the output. The first is at the start of the body. A generated function has none.
    pub pieces: Vec<Piece>,
}

/// `len` bytes, at least one, that are the same code in both files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub output: u32,
    pub input: u32,
    pub len: u32,
    pub source: usize,
    /// For inlined code, the input offset of the call that it replaced.
    pub call: Option<u32>,
}

impl OffsetMap {
    pub fn new(module: &Module, layout: &CodeLayout) -> Self {
        let mut sources: Vec<_> = module.functions.iter().filter_map(|function| function.input_range.clone()).collect();
        sources.sort_by_key(|range| range.start);
        sources.dedup();
        let (input_code, output_code) = (module.input_code.clone(), layout.section.clone());
        let mut map = Self { input_code, output_code, sources, bodies: Vec::new() };
        map.bodies = layout.bodies.iter().map(|placed| map.map_body(module, placed)).collect();
        map
    }

    fn map_body(&self, module: &Module, placed: &PlacedBody) -> MappedBody {
        let function = &module.functions[placed.function];
        let origins = function.body().map_or(&[][..], |body| body.origins());
        let output = placed.range.clone();
        // An added function that holds code of the input counts as more of the function it was taken from.
        let inside =
            function.input_range.as_ref().map(|range| range.start).or(origins.first().map(|first| first.input));
        let Some(home) = inside.and_then(|input| self.source_at(input)) else {
            return MappedBody { output, pieces: Vec::new() };
        };
        let mut pieces = Vec::with_capacity(origins.len() + 1);
        if origins.first().is_none_or(|first| first.at > 0) {
            pieces.push(Piece {
                output: output.start,
                input: self.sources[home].start,
                len: 1,
                source: home,
                call: None,
            });
        }
        pieces.extend(origins.iter().filter_map(|&OriginRun { at, input, len, call }| {
            let source = if self.sources[home].contains(&input) { home } else { self.source_at(input)? };
            Some(Piece { output: output.start + at, input, len, source, call: call.map(u32::from) })
        }));
        MappedBody { output, pieces }
    }

    pub fn source_at(&self, input: u32) -> Option<usize> {
        let source = self.sources.partition_point(|range| range.end <= input);
        self.sources.get(source)?.contains(&input).then_some(source)
    }

    /// Whether any code has another offset from the start of the code section, which is what DWARF counts.
    pub fn moves_in_section(&self) -> bool {
        let stays = |(source, (range, body)): (usize, (&Range<u32>, &MappedBody))| {
            let output = range.start - self.input_code.start + self.output_code.start;
            let whole = Piece { output, input: range.start, len: range.len() as u32, source, call: None };
            body.pieces == [whole] && body.output.len() == range.len()
        };
        let Some((kept, added)) = self.bodies.split_at_checked(self.sources.len()) else { return true };
        !self.sources.iter().zip(kept).enumerate().all(stays) || added.iter().any(|body| !body.pieces.is_empty())
    }

    /// Whether any code has another offset in the file, which is what source maps count.
    pub fn moves_in_file(&self) -> bool {
        self.moves_in_section() || (!self.sources.is_empty() && self.input_code.start != self.output_code.start)
    }
}

#[cfg(feature = "dwarf")]
impl MappedBody {
    /// The function of the input that this one is. Pieces from any other source were inlined.
    pub fn home(&self) -> Option<usize> {
        Some(self.pieces.first()?.source)
    }
}

impl Piece {
    /// Of sorted `rows` that each hold until the next, those that describe this piece, with their output offsets.
    pub fn rows<T>(self, rows: &[T], offset_of: impl Fn(&T) -> u32 + Copy) -> impl Iterator<Item = (u32, &T)> {
        let next = rows.partition_point(|row| offset_of(row) < self.input);
        let starts_a_row = rows.get(next).is_some_and(|row| offset_of(row) == self.input);
        rows[if starts_a_row { next } else { next.saturating_sub(1) }..]
            .iter()
            .take_while(move |row| offset_of(row) < self.input + self.len)
            .map(move |row| (self.output + offset_of(row).saturating_sub(self.input), row))
    }
}

//! The code that pushes one segment onto the buffer, and pops it again.
//!
//! Numbers go through helpers that take several of one type at once, or through the same code
//! written in place. Each reference goes through the side table.

use smallvec::SmallVec;
use wasm_encoder::{RefType, ValType};

use super::emit::Emitter;
use super::temporaries::{Purpose, is_strict};
use crate::ir::{Local, Op, nullable};
use crate::suspend::buffer::MOST_PER_HELPER;
use crate::suspend::helpers::Helper;
use crate::suspend::in_place::Saving;
use crate::suspend::side_table::{self, Staleness};

/// Beyond this many values, a helper's call costs little beside the copying.
const MOST_IN_PLACE: usize = 16;

/// `None` is the site's number, which comes from and goes to the operand stack.
type Saved = Option<Local>;

/// What one helper call, or one piece of code in place, moves.
enum Chunk {
    Numbers(SmallVec<[Saved; 8]>),
    Reference(Local, RefType),
}

/// In the order of pushing. The site's number is in the first chunk, so it is popped last.
pub struct Segment {
    chunks: SmallVec<[Chunk; 2]>,
    inline: bool,
    /// The bytes that it takes in the buffer.
    pub size: u32,
}

impl Segment {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }
}

impl Emitter<'_, '_, '_> {
    fn type_of(&self, value: Saved) -> ValType {
        value.map_or(ValType::I32, |local| self.code.locals[local.index()])
    }

    /// What the side table stores a local as, and what a stale handle for it does.
    fn stored(&self, local: Local, ty: RefType) -> (RefType, Staleness) {
        let staleness = if self.temporaries.is_table_entry(local) { Staleness::GivesNull } else { Staleness::Traps };
        (side_table::stored_as(&self.code.module.types, ty), staleness)
    }

    /// An engine's frame has room for all that one helper takes or returns, so that has to be a small part of it.
    fn most_per_helper(&self) -> usize {
        if !self.context.multi_value {
            return MOST_PER_HELPER;
        }
        let least = if self.context.recursive[self.code.function] { 2 } else { 4 };
        // Pairs leave no padding in a 64-bit memory.
        (self.layout.most_live / 6 * 2).clamp(least, MOST_PER_HELPER)
    }

    pub fn new_segment(&self, is_common: bool, has_site_number: bool, saved: impl Iterator<Item = Local>) -> Segment {
        let mut numbers: SmallVec<[Saved; 16]> = has_site_number.then_some(None).into_iter().collect();
        let mut references = SmallVec::<[Chunk; 2]>::new();
        for local in saved {
            match self.code.locals[local.index()] {
                ValType::Ref(ty) if self.code.module.types.is_bottom(ty.heap_type) => {}
                ValType::Ref(ty) => references.push(Chunk::Reference(local, ty)),
                _ => numbers.push(Some(local)),
            }
        }
        numbers.sort_by_key(|&value| self.type_of(value));
        let inline = self.layout.saving >= Saving::InPlace && is_common && numbers.len() <= MOST_IN_PLACE;
        let runs = numbers.chunk_by(|&a, &b| inline || self.type_of(a) == self.type_of(b));
        let limit = if inline { usize::MAX } else { self.most_per_helper() };
        let mut chunks: SmallVec<[_; 2]> =
            runs.flat_map(|run| run.chunks(limit)).map(|values| Chunk::Numbers(values.into())).collect();
        chunks.extend(references);
        let size = |chunk: &Chunk| match chunk {
            Chunk::Numbers(values) => self.context.abi.buffer.size_of(values.iter().map(|&value| self.type_of(value))),
            Chunk::Reference(..) => self.context.abi.buffer.size_of([side_table::HANDLE].into_iter()),
        };
        Segment { size: chunks.iter().map(size).sum(), chunks, inline }
    }

    pub fn push_segment(&mut self, segment: &Segment) {
        for chunk in &segment.chunks {
            match *chunk {
                Chunk::Numbers(ref values) if segment.inline => {
                    let (address, fields) = self.in_place(values);
                    if values[0].is_none() {
                        self.code.push(Op::Set(Local(fields[0].0)));
                    }
                    self.code.emit(|code| self.context.abi.buffer.push(code, address, &fields));
                }
                Chunk::Numbers(ref values) => {
                    values.iter().flatten().for_each(|&local| _ = self.code.push(Op::Get(local)));
                    self.call(Helper::Push(self.type_of(values[0]), values.len()));
                }
                Chunk::Reference(local, ty) => {
                    let (stored, staleness) = self.stored(local, ty);
                    self.code.push(Op::Get(local));
                    self.call(Helper::PushReference(stored, staleness));
                }
            }
        }
    }

    pub fn pop_segment(&mut self, segment: &Segment) {
        for chunk in segment.chunks.iter().rev() {
            match *chunk {
                // Without multi-value, a helper could not return them.
                Chunk::Numbers(ref values) if segment.inline || (values.len() > 1 && !self.context.multi_value) => {
                    let (address, fields) = self.in_place(values);
                    self.code.emit(|code| {
                        self.context.abi.buffer.pop(code, address, &fields, |code, local| _ = code.local_set(local))
                    });
                    if values[0].is_none() {
                        self.code.push(Op::Get(Local(fields[0].0)));
                    }
                }
                Chunk::Numbers(ref values) => {
                    self.call(Helper::Pop(self.type_of(values[0]), values.len()));
                    values.iter().rev().flatten().for_each(|&local| _ = self.code.push(Op::Set(local)));
                }
                Chunk::Reference(local, ty) => {
                    let ((stored, staleness), types) = (self.stored(local, ty), &self.code.module.types);
                    self.call(Helper::PopReference(stored, staleness));
                    let declared =
                        if is_strict(self.code, local) { ValType::Ref(ty) } else { nullable(ValType::Ref(ty)) };
                    self.code.emit(|code| side_table::convert(types, code, stored, declared)).push(Op::Set(local));
                }
            }
        }
    }

    /// The local for the segment's address, and the local and type of each value.
    fn in_place(&mut self, values: &[Saved]) -> (u32, Vec<(u32, ValType)>) {
        let address = self.temporaries.get(self.code, Purpose::Segment, self.context.abi.buffer.pointer);
        let field = |&value: &Saved| {
            let local = value.unwrap_or_else(|| self.temporaries.get(self.code, Purpose::SiteNumber, ValType::I32));
            (local.0, self.code.locals[local.index()])
        };
        (address.0, values.iter().map(field).collect())
    }
}

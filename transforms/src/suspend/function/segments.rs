//! The code that pushes one segment onto the buffer, and pops it again.
//!
//! Numbers go through helpers that take several of one type at once, or through the same code
//! written in place. Each reference goes through the side table.

use smallvec::SmallVec;
use wasm_encoder::{RefType, ValType};

use super::Context;
use super::locals::{Local, Locals, Purpose};
use super::writer::Writer;
use crate::ir::nullable;
use crate::suspend::buffer::MOST_PER_HELPER;
use crate::suspend::helpers::Helper;
use crate::suspend::side_table::{self, Staleness};

/// Beyond this many values, a helper's call costs little beside the copying.
const MOST_IN_PLACE: usize = 16;

/// `None` is the site's number, which comes from and goes to the operand stack.
type Value = Option<Local>;

/// What one helper call, or one piece of code in place, moves.
enum Chunk {
    Numbers(SmallVec<[Value; 8]>),
    Reference(Local, RefType),
}

/// In the order of pushing. The site's number is in the first chunk, so it is popped last.
pub struct Segment {
    chunks: SmallVec<[Chunk; 2]>,
    inline: bool,
}

fn type_of(value: Value, locals: &Locals) -> ValType {
    value.map_or(ValType::I32, |local| locals.ty(local))
}

fn staleness(local: Local, locals: &Locals) -> Staleness {
    if locals.is_table_entry(local) { Staleness::GivesNull } else { Staleness::Traps }
}

impl Segment {
    pub fn new(
        context: &Context,
        locals: &Locals,
        is_common: bool,
        has_site_number: bool,
        saved: impl Iterator<Item = Local>,
    ) -> Self {
        let mut numbers: SmallVec<[Value; 16]> = has_site_number.then_some(None).into_iter().collect();
        let mut references = SmallVec::<[Chunk; 2]>::new();
        for local in saved {
            match locals.ty(local) {
                ValType::Ref(ty) if context.module.types.is_bottom(ty.heap_type) => {}
                ValType::Ref(ty) => references.push(Chunk::Reference(local, ty)),
                _ => numbers.push(Some(local)),
            }
        }
        numbers.sort_by_key(|&value| type_of(value, locals));
        let inline = context.policy.inline && is_common && numbers.len() <= MOST_IN_PLACE;
        let runs = numbers.chunk_by(|&a, &b| inline || type_of(a, locals) == type_of(b, locals));
        let limit = if inline { usize::MAX } else { MOST_PER_HELPER };
        let mut chunks: SmallVec<_> =
            runs.flat_map(|run| run.chunks(limit)).map(|values| Chunk::Numbers(values.into())).collect();
        chunks.extend(references);
        Self { chunks, inline }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The bytes that it takes in the buffer.
    pub fn size(&self, context: &Context, locals: &Locals) -> u32 {
        let size = |chunk: &Chunk| match chunk {
            Chunk::Numbers(values) => context.abi.buffer.size_of(values.iter().map(|&value| type_of(value, locals))),
            Chunk::Reference(..) => context.abi.buffer.size_of([side_table::HANDLE].into_iter()),
        };
        self.chunks.iter().map(size).sum()
    }

    pub fn push(&self, context: &Context, locals: &mut Locals, out: &mut Writer) {
        for chunk in &self.chunks {
            match *chunk {
                Chunk::Numbers(ref values) if self.inline => {
                    let (address, fields) = in_place(context, locals, values);
                    if values[0].is_none() {
                        out.code().local_set(fields[0].0);
                    }
                    context.abi.buffer.push(&mut out.code(), address, &fields);
                }
                Chunk::Numbers(ref values) => {
                    values.iter().flatten().for_each(|&local| out.get(local));
                    out.call(Helper::Push(type_of(values[0], locals), values.len()));
                }
                Chunk::Reference(local, ty) => {
                    out.get(local);
                    let stored = side_table::stored_as(&context.module.types, ty);
                    out.call(Helper::PushReference(stored, staleness(local, locals)));
                }
            }
        }
    }

    pub fn pop(&self, context: &Context, locals: &mut Locals, out: &mut Writer) {
        for chunk in self.chunks.iter().rev() {
            match *chunk {
                // Without multi-value, a helper could not return them.
                Chunk::Numbers(ref values) if self.inline || (values.len() > 1 && !context.multi_value) => {
                    let (address, fields) = in_place(context, locals, values);
                    context.abi.buffer.pop(&mut out.code(), address, &fields, |code, local| _ = code.local_set(local));
                    if values[0].is_none() {
                        out.code().local_get(fields[0].0);
                    }
                }
                Chunk::Numbers(ref values) => {
                    out.call(Helper::Pop(type_of(values[0], locals), values.len()));
                    values.iter().rev().flatten().for_each(|local| _ = out.code().local_set(local.0));
                }
                Chunk::Reference(local, ty) => {
                    let stored = side_table::stored_as(&context.module.types, ty);
                    out.call(Helper::PopReference(stored, staleness(local, locals)));
                    let declared = if locals.is_strict(local) { ValType::Ref(ty) } else { nullable(ValType::Ref(ty)) };
                    side_table::convert(&context.module.types, &mut out.code(), stored, declared);
                    out.code().local_set(local.0);
                }
            }
        }
    }
}

/// The local for the segment's address, and the local and type of each value.
fn in_place(context: &Context, locals: &mut Locals, values: &[Value]) -> (u32, Vec<(u32, ValType)>) {
    let address = locals.temporary(Purpose::Segment, context.abi.buffer.pointer);
    let field = |&value: &Value| {
        let local = value.unwrap_or_else(|| locals.temporary(Purpose::SiteNumber, ValType::I32));
        (local.0, locals.ty(local))
    };
    (address.0, values.iter().map(field).collect())
}

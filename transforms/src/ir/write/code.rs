//! The code section. A body in which no index moves is copied as bytes.

use std::ops::Range;

use wasm_encoder::reencode::Reencode;
use wasm_encoder::{Encode, InstructionSink, SectionId};
use wasmparser::Operator;

use super::indices::Indices;
use crate::Error;
use crate::ir::body::BodyBuilder;
use crate::ir::byte::{
    BLOCK, CALL, CALL_INDIRECT, EMPTY_BLOCK_TYPE, GLOBAL_GET, GLOBAL_SET, IF, LOOP, REF_FUNC, RETURN_CALL,
    RETURN_CALL_INDIRECT, TRY, TRY_TABLE,
};
use crate::ir::shortest::Suspects;
use crate::ir::{Body, Definition, FuncId, Module, TypeId, VALIDATED, index_at, limits, operator_at};
use crate::parallel::*;
use crate::progress::{Observer, Phase, Tracker};

/// Where the code lies in the output file. With each body's origins, this is the offset map.
pub struct CodeLayout {
    /// The contents of the code section.
    pub section: Range<u32>,
    pub bodies: Vec<PlacedBody>,
    /// The output's index of each global.
    pub globals: Vec<u32>,
}

pub struct PlacedBody {
    pub function: FuncId,
    /// Without the size that precedes it.
    pub range: Range<u32>,
}

/// Writes the output's indices into the bodies, and shortens padded numbers when optimising.
pub fn renumber(module: &mut Module, indices: &Indices, shorten: bool, observer: &Observer) {
    let tracker = Tracker::start(observer, Phase::Writing, module.functions.len());
    (&mut *module.functions).into_par_iter().for_each(|function| {
        if let Definition::Body(body) = &mut function.definition
            && (shorten && !body.is_shortest || indices.moves_any(body.uses()))
            && let Some(renumbered) = renumbered(body, indices, shorten && !body.is_shortest)
        {
            *body = renumbered;
        }
        tracker.advance();
    });
}

fn renumbered<'a>(body: &Body<'a>, mut indices: &Indices, shorten: bool) -> Option<Body<'a>> {
    let (bytes, code) = (body.bytes(), body.code_range());
    let mut builder = None;
    let mut copied = code.start;
    let mut suspects = Suspects::new(bytes, if shorten { code.start } else { code.end });
    for range in body.instruction_ranges() {
        let instruction = &bytes[range.start as usize..];
        let is_padded = suspects.any_in(&range);
        let index = || index_at(&instruction[1..]);
        let moves = match instruction[0] {
            CALL | RETURN_CALL | REF_FUNC => indices.moves_function(FuncId(index())),
            GLOBAL_GET | GLOBAL_SET => indices.global(index()) != index(),
            CALL_INDIRECT | RETURN_CALL_INDIRECT => indices.ty(TypeId(index())) != index(),
            BLOCK | LOOP | IF | TRY | TRY_TABLE => instruction[1] != EMPTY_BLOCK_TYPE,
            _ => false,
        };
        if !moves && !is_padded {
            continue;
        }
        let builder = builder.get_or_insert_with(|| BodyBuilder::like(body));
        builder.copy(body, copied..range.start);
        builder.carry(body, range.start..range.start + 1);
        let mut code = InstructionSink::new(&mut builder.bytes);
        match instruction[0] {
            CALL => _ = code.call(indices.function(FuncId(index()))),
            _ => match operator_at(instruction) {
                Operator::I32Const { value } => _ = code.i32_const(value),
                operator => indices.instruction(operator).expect(VALIDATED).encode(&mut builder.bytes),
            },
        }
        copied = range.end;
    }
    let mut builder = builder?;
    builder.copy(body, copied..code.end);
    let mut renumbered = builder.finish();
    renumbered.has_moved_locals = body.has_moved_locals;
    renumbered.label_names.clone_from(&body.label_names);
    Some(renumbered)
}

pub fn append(module: &Module, indices: &Indices, binary: &mut Vec<u8>) -> Result<CodeLayout, Error> {
    let globals = (0..module.globals.len() as u32).map(|id| indices.global(id)).collect();
    let count = module.bodies().count();
    let sized = |body: &Body| leb_len(body.bytes().len()) + body.bytes().len();
    let size = leb_len(count) + module.bodies().map(|(_, body)| sized(body)).sum::<usize>();
    limits::check_code_size(binary.len() + size)?;
    let mut bodies = Vec::with_capacity(count);
    let mut start = binary.len() as u32;
    if count > 0 {
        // Growing later would copy all of it. Room that stays unused is never touched.
        binary.reserve(size + room_after_code(module));
        binary.push(SectionId::Code.into());
        size.encode(binary);
        start = binary.len() as u32;
        count.encode(binary);
    }
    for (function, body) in indices.function_order.iter().filter_map(|&id| Some((id, module.functions[id].body()?))) {
        body.bytes().encode(binary);
        let end = binary.len() as u32;
        bodies.push(PlacedBody { function, range: end - body.bytes().len() as u32..end });
    }
    Ok(CodeLayout { section: start..binary.len() as u32, bodies, globals })
}

/// A generous guess at the bytes of the data, the names and the custom sections.
fn room_after_code(module: &Module) -> usize {
    const HEADER: usize = 32;
    let data = module.data.iter().map(|segment| segment.bytes.len());
    let names = module.functions.iter().filter_map(|function| Some(function.name.as_ref()?.len()));
    let customs = module.customs.iter().map(|custom| custom.name.len() + custom.data.len());
    data.chain(names).chain(customs).map(|bytes| bytes + bytes / 2 + HEADER).sum()
}

fn leb_len(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

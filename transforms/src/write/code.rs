//! The code section. A body in which no index moves is copied as bytes.

use std::ops::Range;

use rayon::prelude::*;
use wasm_encoder::reencode::Reencode;
use wasm_encoder::{Encode, SectionId};
use wasmparser::Operator;

use super::indices::Indices;
use crate::module::opcode::{CALL, GLOBAL_GET, GLOBAL_SET, REF_FUNC, RETURN_CALL};
use crate::module::shortest::may_be_padded;
use crate::module::{Body, BodyBuilder, Call, Callee, Definition, FuncId, Module, VALIDATED, limits, operator_at};
use crate::progress::{Phase, Tracker};
use crate::{Error, Options};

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
pub fn renumber(module: &mut Module, indices: &Indices, options: &Options) {
    let shorten = options.level.optimises() || options.shortens_numbers;
    let moves_globals = indices.moves_globals();
    if !shorten && !moves_globals && !indices.moves_functions() {
        return;
    }
    let tracker = Tracker::start(options, Phase::Writing, module.functions.len());
    module.functions.par_iter_mut().for_each(|function| {
        if let Definition::Body(body) = &mut function.definition
            && let Some(renumbered) = renumbered(body, indices, shorten)
        {
            *body = renumbered;
        }
        tracker.advance();
    });
}

fn renumbered<'a>(body: &Body<'a>, mut indices: &Indices, shorten: bool) -> Option<Body<'a>> {
    let bytes = body.bytes();
    let mut builder = None;
    let mut copied = body.code_range().start;
    let shorten = shorten && may_be_padded(&bytes[copied as usize..]);
    for range in body.instruction_ranges() {
        let instruction = &bytes[range.start as usize..range.end as usize];
        let has_index = matches!(instruction[0], CALL | RETURN_CALL | GLOBAL_GET | GLOBAL_SET | REF_FUNC);
        let is_padded = shorten && may_be_padded(instruction);
        if !has_index && !is_padded {
            continue;
        }
        let operator = operator_at(instruction);
        if !is_padded && !moves(&operator, indices) {
            continue;
        }
        let builder = builder.get_or_insert_with(|| BodyBuilder::with_capacity(bytes.len()));
        builder.copy(body, copied..range.start);
        let mut code = builder.replace(body, range.start);
        match operator {
            Operator::Call { function_index } => _ = code.call(indices.function(FuncId(function_index))),
            operator => builder.encode(&indices.instruction(operator).expect(VALIDATED)),
        }
        copied = range.end;
    }
    let mut builder = builder?;
    builder.copy(body, copied..bytes.len() as u32);
    let mut renumbered = builder.finish(&body.locals());
    renumbered.label_names.clone_from(&body.label_names);
    Some(renumbered)
}

fn moves(operator: &Operator, indices: &Indices) -> bool {
    match *operator {
        Operator::GlobalGet { global_index } | Operator::GlobalSet { global_index } => {
            indices.global(global_index) != global_index
        }
        Operator::RefFunc { function_index } => indices.moves_function(FuncId(function_index)),
        _ => matches!(Call::of(operator), Some(Call { callee: Callee::Direct(id), .. }) if indices.moves_function(id)),
    }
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
        binary.reserve(size + module.data.iter().map(|segment| segment.range.len()).sum::<usize>());
        binary.push(SectionId::Code.into());
        size.encode(binary);
        start = binary.len() as u32;
        count.encode(binary);
    }
    for (function, body) in module.bodies() {
        body.bytes().encode(binary);
        let end = binary.len() as u32;
        bodies.push(PlacedBody { function, range: end - body.bytes().len() as u32..end });
    }
    Ok(CodeLayout { section: start..binary.len() as u32, bodies, globals })
}

fn leb_len(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

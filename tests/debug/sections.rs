//! Reads and replaces the sections of a binary.

use std::ops::Range;

use wasm_encoder::{CustomSection, RawSection, Section};
use wasmparser::{Operator, Parser, Payload};

pub fn payloads(wasm: &[u8]) -> impl Iterator<Item = Payload<'_>> {
    Parser::new(0).parse_all(wasm).map(Result::unwrap)
}

pub fn customs(wasm: &[u8]) -> impl Iterator<Item = wasmparser::CustomSectionReader<'_>> {
    payloads(wasm).filter_map(|payload| if let Payload::CustomSection(custom) = payload { Some(custom) } else { None })
}

pub fn custom<'a>(wasm: &'a [u8], name: &str) -> Option<&'a [u8]> {
    customs(wasm).find(|custom| custom.name() == name).map(|custom| custom.data())
}

pub fn dwarf(wasm: &[u8]) -> Vec<(&str, &[u8])> {
    let sections = customs(wasm).map(|custom| (custom.name(), custom.data()));
    sections.filter(|(name, _)| name.starts_with(".debug_")).collect()
}

/// Puts a custom section at the end, in place of any other of that name.
pub fn with_custom(wasm: &[u8], name: &str, data: &[u8]) -> Vec<u8> {
    let mut module = reordered(wasm, |custom| (custom != Some(name)).then_some(0));
    CustomSection { name: name.into(), data: data.into() }.append_to(&mut module);
    module
}

/// Sorts the sections by `rank`, which gets the name of a custom one, and leaves out those that have no rank.
pub fn reordered(wasm: &[u8], rank: impl Fn(Option<&str>) -> Option<u32>) -> Vec<u8> {
    let ranked = |payload: Payload| {
        let name = if let Payload::CustomSection(custom) = &payload { Some(custom.name()) } else { None };
        rank(name).zip(payload.as_section())
    };
    let mut sections: Vec<_> = payloads(wasm).filter_map(ranked).collect();
    sections.sort_by_key(|&(rank, _)| rank);
    let mut module = wasm_encoder::Module::new();
    for (_, (id, range)) in sections {
        module.section(&RawSection { id, data: &wasm[range] });
    }
    module.finish()
}

pub fn code_start(wasm: &[u8]) -> usize {
    let start = |payload| if let Payload::CodeSectionStart { range, .. } = payload { Some(range.start) } else { None };
    payloads(wasm).find_map(start).unwrap()
}

pub struct Body<'a> {
    pub range: Range<usize>,
    /// With their offsets in the file.
    pub instructions: Vec<(Operator<'a>, usize)>,
}

pub fn bodies(wasm: &[u8]) -> Vec<Body<'_>> {
    let body = |payload| {
        let Payload::CodeSectionEntry(body) = payload else { return None };
        let instructions = body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap).collect();
        Some(Body { range: body.range(), instructions })
    };
    payloads(wasm).filter_map(body).collect()
}

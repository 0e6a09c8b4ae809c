//! The name section.

use wasm_encoder::{Encode, IndirectNameMap, NameMap, NameSection, Section};

use super::indices::Indices;
use crate::ir::subsection::{FUNCTIONS, GLOBALS, LABELS, LOCALS};
use crate::ir::{Function, Module};

pub(super) fn append(module: &Module, indices: &Indices, binary: &mut Vec<u8>) {
    let Some(names) = &module.names else { return };
    let functions = || indices.function_order.iter().map(|&id| &module.functions[id]);
    let globals = indices.global_order.iter().map(|&id| &module.globals[id as usize]);
    let locals = |function: &Function| name_map(function.local_names.iter().map(|(index, name)| (*index, &**name)));
    let labels = |function: &Function| name_map(function.body().iter().flat_map(|body| &body.label_names).copied());
    let rebuilt = [
        (FUNCTIONS, direct(functions().map(|function| function.name.as_deref()))),
        (LOCALS, indirect(functions().map(locals))),
        (LABELS, indirect(functions().map(labels))),
        (GLOBALS, direct(globals.map(|global| global.name.as_deref()))),
    ];
    let mut subsections = names.subsections.clone();
    subsections.extend(rebuilt.iter().filter_map(|(id, bytes)| Some((*id, bytes.as_deref()?))));
    subsections.sort_by_key(|&(id, _)| id);
    subsections.dedup_by_key(|&mut (id, _)| id);
    let mut section = NameSection::new();
    for (id, bytes) in subsections {
        section.raw(id, bytes);
    }
    section.append_to(binary);
}

fn name_map<'a>(names: impl Iterator<Item = (u32, &'a str)>) -> NameMap {
    let mut map = NameMap::new();
    names.for_each(|(index, name)| map.append(index, name));
    map
}

fn direct<'a>(names: impl Iterator<Item = Option<&'a str>>) -> Option<Vec<u8>> {
    let map = name_map((0..).zip(names).filter_map(|(index, name)| Some((index, name?))));
    (!map.is_empty()).then(|| encoded(&map))
}

fn indirect(maps: impl Iterator<Item = NameMap>) -> Option<Vec<u8>> {
    let mut all = None;
    for (index, map) in (0..).zip(maps).filter(|(_, map)| !map.is_empty()) {
        all.get_or_insert_with(IndirectNameMap::new).append(index, &map);
    }
    all.as_ref().map(encoded)
}

fn encoded(map: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    map.encode(&mut bytes);
    bytes
}

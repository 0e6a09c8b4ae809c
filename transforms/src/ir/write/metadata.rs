//! Code metadata and LLVM's function attributes, in the layouts that `read::metadata` describes.

use std::collections::BTreeMap;

use wasm_encoder::{CustomSection, Encode, Section};

use super::indices::Indices;
use crate::ir::read::ATTRIBUTE_PREFIX;
use crate::ir::{Annotation, Module};

/// These sections must precede the code that they describe.
pub fn append_code_metadata(module: &Module, indices: &Indices, binary: &mut Vec<u8>) {
    let mut sections: BTreeMap<&str, Vec<(u32, &Annotation)>> = BTreeMap::new();
    for (index, &id) in (0..).zip(&indices.function_order) {
        let function = &module.functions[id];
        let inside = function.body().map_or(&[][..], |body| body.annotations());
        for annotation in function.annotations.iter().chain(inside) {
            sections.entry(annotation.section).or_default().push((index, annotation));
        }
    }
    for (name, mut entries) in sections {
        entries.dedup_by_key(|(index, annotation)| (*index, annotation.offset));
        let functions = || entries.chunk_by(|a, b| a.0 == b.0);
        let mut data = Vec::new();
        functions().count().encode(&mut data);
        for entries in functions() {
            entries[0].0.encode(&mut data);
            entries.len().encode(&mut data);
            for (_, annotation) in entries {
                annotation.offset.encode(&mut data);
                annotation.payload.encode(&mut data);
            }
        }
        CustomSection { name: name.into(), data: data.into() }.append_to(binary);
    }
}

/// Their place before the code tells a later run that no other tool has made them stale.
pub fn append_attributes(module: &Module, indices: &Indices, binary: &mut Vec<u8>) {
    let mut sections: BTreeMap<&str, Vec<u8>> = BTreeMap::new();
    for (index, &id) in (0u32..).zip(&indices.function_order) {
        for text in &module.functions[id].attributes {
            sections.entry(text).or_default().extend(index.to_le_bytes());
        }
    }
    for (text, data) in sections {
        CustomSection { name: format!("{ATTRIBUTE_PREFIX}{text}").into(), data: data.into() }.append_to(binary);
    }
}

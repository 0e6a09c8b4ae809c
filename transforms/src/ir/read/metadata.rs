//! Moves code metadata and LLVM's function attributes onto the functions that they describe.
//!
//! Code metadata is `vec(function, vec(offset, vec(byte)))`, with offset 0 for the function itself.
//! An attribute section is a bare list of little-endian function indices.

use std::borrow::Cow;

use wasmparser::BinaryReader;

use crate::Warning;
use crate::ir::{Annotation, Custom, Definition, Function, Module, Place, shortest};

pub const ATTRIBUTE_PREFIX: &str = "llvm.func_attr.annotate.";

/// Binaryen's own annotations have the layout of code metadata.
fn is_code_metadata(name: &str) -> bool {
    let binaryen = ["binaryen.inline", "binaryen.removable.if.unused", "binaryen.js.called", "binaryen.idempotent"];
    name.starts_with("metadata.code.") || binaryen.contains(&name)
}

/// Whether the entries of a section stay true when they move with their instructions. Others may hold offsets or indices.
fn is_movable(name: &str) -> bool {
    let known = ["branch_hint", "inline", "instr_freq", "compilation_priority", "compilation_order", "trace_inst"];
    name.strip_prefix("metadata.code.").is_none_or(|kind| known.contains(&kind))
}

pub fn attach(module: &mut Module, warnings: &mut Vec<Warning>) {
    let describes_functions =
        |custom: &mut Custom| is_code_metadata(&custom.name) || custom.name.starts_with(ATTRIBUTE_PREFIX);
    let sections: Vec<_> = module.customs.extract_if(.., describes_functions).collect();
    let mut annotations = Vec::new();
    let mut may_be_stale = false;
    for section in sections {
        let (Cow::Borrowed(name), Cow::Borrowed(data)) = (section.name, section.data) else { continue };
        if let Some(text) = name.strip_prefix(ATTRIBUTE_PREFIX) {
            attach_attribute(module, text, data);
            may_be_stale |= section.place >= Place::Code && Function::LIST_ATTRIBUTES.contains(&text);
            continue;
        }
        match parse(name, data) {
            Ok(_) if !is_movable(name) => {
                warnings.push(Warning::new(format!(
                    "the section `{name}` was dropped: what it says of the code cannot be kept true"
                )));
            }
            Ok(entries) => annotations.extend(entries),
            Err(error) => {
                warnings.push(Warning::new(format!(
                    "the section `{name}` is malformed, and was dropped: {}",
                    error.message()
                )));
            }
        }
    }
    annotations.sort_by_key(|&(function, _)| function);
    for entries in annotations.chunk_by(|a, b| a.0 == b.0) {
        let Some(function) = module.functions.get_mut(entries[0].0 as usize) else { continue };
        let (whole, inside): (Vec<_>, _) =
            entries.iter().map(|entry| entry.1.clone()).partition(|entry| entry.offset == 0);
        function.annotations = whole;
        if let Definition::Body(body) = &mut function.definition {
            body.annotate(inside);
        }
    }
    // Binaryen shortens calls, renumbers functions, and copies attribute sections to the end as they are.
    // We shorten calls too, but write those sections before the code.
    module.has_stale_attributes = may_be_stale && shortest::has_short_calls(module);
}

fn attach_attribute<'a>(module: &mut Module<'a>, text: &'a str, data: &[u8]) {
    for &index in data.as_chunks().0 {
        // The linker writes 0xffffffff for a function that it dropped.
        if let Some(function) = module.functions.get_mut(u32::from_le_bytes(index) as usize) {
            function.attributes.insert(text);
        }
    }
}

fn parse<'a>(section: &'a str, data: &'a [u8]) -> wasmparser::Result<Vec<(u32, Annotation<'a>)>> {
    let mut reader = BinaryReader::new(data, 0);
    let mut entries = Vec::new();
    for _ in 0..reader.read_var_u32()? {
        let function = reader.read_var_u32()?;
        for _ in 0..reader.read_var_u32()? {
            let offset = reader.read_var_u32()?;
            let payload = &data[reader.read_reader()?.range()];
            entries.push((function, Annotation { offset, section, payload }));
        }
    }
    Ok(entries)
}

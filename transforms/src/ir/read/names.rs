//! Moves the name section's entries onto the functions and globals that they name.

use std::borrow::Cow;

use wasmparser::{BinaryReader, IndirectNameMap, NameMap};

use crate::Warning;
use crate::ir::subsection::{FUNCTIONS, GLOBALS, LABELS, LOCALS};
use crate::ir::{Definition, Module, Names};

pub fn attach(module: &mut Module, warnings: &mut Vec<Warning>) {
    let sections: Vec<_> = module.customs.extract_if(.., |custom| custom.name == "name").collect();
    for section in sections {
        let Cow::Borrowed(data) = section.data else { continue };
        if let Err(error) = attach_section(module, data) {
            warnings.push(Warning::new(format!(
                "part of the name section is malformed, and was dropped: {}",
                error.message()
            )));
        }
    }
}

fn attach_section<'a>(module: &mut Module<'a>, data: &'a [u8]) -> wasmparser::Result<()> {
    module.names.get_or_insert_with(Names::default);
    let mut section = BinaryReader::new(data, 0);
    while !section.eof() {
        let id = section.read_u8()?;
        let contents = section.read_reader()?;
        match id {
            FUNCTIONS => {
                for (index, name) in entries(NameMap::new(contents)?)? {
                    if let Some(function) = module.functions.get_mut(index as usize) {
                        function.name = Some(name.into());
                    }
                }
            }
            GLOBALS => {
                for (index, name) in entries(NameMap::new(contents)?)? {
                    if let Some(global) = module.globals.get_mut(index as usize) {
                        global.name = Some(name.into());
                    }
                }
            }
            LOCALS | LABELS => {
                for naming in IndirectNameMap::new(contents)? {
                    let naming = naming?;
                    let names = entries(naming.names)?;
                    let Some(function) = module.functions.get_mut(naming.index as usize) else { continue };
                    if id == LOCALS {
                        function.local_names = names.into_iter().map(|(index, name)| (index, name.into())).collect();
                    } else if let Definition::Body(body) = &mut function.definition {
                        body.label_names = names;
                    }
                }
            }
            _ => module.names.get_or_insert_default().subsections.push((id, &data[contents.range()])),
        }
    }
    Ok(())
}

fn entries(map: NameMap<'_>) -> wasmparser::Result<Vec<(u32, &str)>> {
    map.into_iter().map(|naming| naming.map(|naming| (naming.index, naming.name))).collect()
}

//! Tells an object file from a module that was linked with `--emit-relocs`. Both have a `linking` section.

use crate::ir::{Custom, Module};
use crate::{Error, Warning};

const LINKING: &str = "linking";

/// Refuses an object file, and takes from a linked module the sections that name its indices and offsets.
pub fn discard(module: &mut Module, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    if module.custom(LINKING).is_some() && is_object(module) {
        return Err(Error::Relocatable);
    }
    let is_for_linker = |custom: &mut Custom| custom.name == LINKING || custom.name.starts_with("reloc.");
    if module.customs.extract_if(.., is_for_linker).count() > 0 {
        warnings.push(Warning::new(
            "relocations were dropped, since they cannot be kept true; run any tool that needs them before fermata",
        ));
    }
    Ok(())
}

/// A compiler's object imports its memory under a reserved name, and `wasm-ld --relocatable` leaves no way in.
fn is_object(module: &Module) -> bool {
    let mut imports = module.memories.iter().filter_map(|memory| memory.import.as_ref());
    imports.any(|import| import.name == "__linear_memory") || (module.exports.is_empty() && module.start.is_none())
}

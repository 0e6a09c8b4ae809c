//! Refuses a result that engines would refuse.
//!
//! The limits are those of the WebAssembly JavaScript interface, which the other engines follow,
//! and wasmtime's where those are lower.

use super::Module;
use crate::Error;

const BODY_BYTES: usize = 7_654_321;
pub const LOCALS: usize = 50_000;
pub const PARAMETERS: usize = 1000;
const DEFINITIONS: usize = 1_000_000;
const TABLES_OR_MEMORIES: usize = 100;
const MODULE_BYTES: usize = 1 << 30;

pub fn check(module: &Module) -> Result<(), Error> {
    for (id, body) in module.bodies() {
        let locals = module.signature(id).params().len() + body.local_count();
        for (what, count, limit) in [("bytes", body.bytes().len(), BODY_BYTES), ("locals", locals, LOCALS)] {
            if count > limit {
                return Err(Error::FunctionLimit { function: module.display_name(id), what, count, limit });
            }
        }
    }
    within("functions", module.bodies().count() + module.function_imports().count(), DEFINITIONS)?;
    within("types", module.types.all().len(), DEFINITIONS)?;
    within("globals", module.globals.len(), DEFINITIONS)?;
    within("tables", module.tables.len(), TABLES_OR_MEMORIES)?;
    within("memories", module.memories.len(), TABLES_OR_MEMORIES)
}

/// A function that wraps an indirect call takes its target as well as its arguments.
pub fn check_parameters(module: &Module) -> Result<(), Error> {
    let counts = module.bodies().map(|(id, _)| module.signature(id).params().len());
    within("parameters in the wrapper of an indirect call", counts.max().unwrap_or(0), PARAMETERS)
}

pub fn check_code_size(bytes: usize) -> Result<(), Error> {
    within("bytes", bytes, MODULE_BYTES)
}

pub fn within(what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
    if count > limit { Err(Error::ModuleLimit { what, count, limit }) } else { Ok(()) }
}

//! Adds unwind and rewind code.

mod strategy;

use crate::analyse::Analysis;
use crate::module::Module;
use crate::{Error, InstrumentedFunction, Options};

pub use strategy::Strategy;

pub fn refuse_instrumented(_module: &Module) -> Result<(), Error> {
    Ok(())
}

pub fn instrument(
    _module: &mut Module,
    _analysis: Analysis,
    _options: &Options,
) -> Result<Vec<InstrumentedFunction>, Error> {
    Ok(Vec::new())
}

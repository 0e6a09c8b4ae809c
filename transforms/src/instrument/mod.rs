//! Adds unwind and rewind code.

use crate::analyse::Analysis;
use crate::module::Module;
use crate::{Error, InstrumentedFunction, Options};

/// A way to trade code size for run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Sites share frame layouts.
    Shared,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: &[Self] = &[Self::Shared];
}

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

//! What pays after linking.

pub mod api;

use crate::analyse::Selection;
use crate::module::Module;
use crate::{Damage, Options, Warning};

#[derive(Clone, Debug, Default)]
pub struct Settings {}

pub fn refuse_damaged(_module: &Module, _options: &Options) -> Result<(), Damage> {
    Ok(())
}

/// `selection` is `None` in a run that does not instrument.
pub fn before_instrumenting(_module: &mut Module, _selection: Option<&Selection>, _options: &Options) {}

/// The last changes before writing.
pub fn finish(_module: &mut Module, _options: &Options, _warnings: &mut Vec<Warning>) {}

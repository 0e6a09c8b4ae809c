//! Links the task scheduler into a module that imports from `fermata`.

pub mod api;

use crate::analyse::Selection;
use crate::module::Module;
use crate::{Options, SchedulerError};

#[derive(Clone, Debug, Default)]
pub struct Settings {}

/// Makes exactly the waits block, if the module uses the scheduler.
pub fn select_blocking(_module: &Module, _selection: &mut Selection, _options: &Options) -> Result<(), SchedulerError> {
    Ok(())
}

/// Returns whether the module needed it.
pub fn link(_module: &mut Module, _selection: &mut Selection, _options: &Options) -> Result<bool, SchedulerError> {
    Ok(false)
}

//! What pays after linking.

pub mod api;
mod strip;

use crate::analyse::{Control, Selection};
use crate::module::Module;
use crate::{Damage, InlineLimits, KeepNames, Options, Warning};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    no_inline: Vec<String>,
    limits: InlineLimits,
    allow_damaged: bool,
    names: KeepNames,
    strip_producers: bool,
    strip_target_features: bool,
}

pub fn refuse_damaged(_module: &Module, _options: &Options) -> Result<(), Damage> {
    Ok(())
}

/// `selection` is `None` in a run that does not instrument.
pub fn before_instrumenting(_module: &mut Module, _selection: Option<&Selection>, _options: &Options) {}

/// The last changes before writing.
pub fn finish(module: &mut Module, options: &Options, warnings: &mut Vec<Warning>) {
    let imports_from = |name| module.function_imports().any(|(_, import)| import.module == name);
    let (needs_scheduler, has_controls) = (imports_from("fermata"), imports_from(Control::MODULE));
    if needs_scheduler {
        warnings.push(Warning::note(
            "this module imports from `fermata`, so it needs one more step to run: `fermata instrument IN -o OUT`",
        ));
    }
    strip::strip(module, &options.optimise, needs_scheduler || has_controls);
}

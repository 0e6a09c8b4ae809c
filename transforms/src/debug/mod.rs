//! Keeps debug info true to the output.

pub mod api;

use crate::module::Module;
use crate::write::CodeLayout;
use crate::{DebugError, Options, Warning};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    strip: bool,
    source_map: Option<Vec<u8>>,
    source_map_url: Option<String>,
}

fn describes_code(section: &str) -> bool {
    section.starts_with(".debug_") || matches!(section, "sourceMappingURL" | "external_debug_info")
}

/// Whether bodies have to remember where their instructions came from.
pub fn needs_origins(_module: &Module, _options: &Options) -> bool {
    false
}

/// Brings the module's debug sections in line with `layout`, and returns the output's source map.
pub fn rewrite(
    module: &mut Module,
    _layout: &CodeLayout,
    _options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Vec<u8>>, DebugError> {
    if module.customs.extract_if(.., |custom| describes_code(&custom.name)).count() > 0 {
        warnings.push(Warning::new("debug info was dropped, since the code that it describes has moved"));
    }
    Ok(None)
}

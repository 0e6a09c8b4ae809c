//! Keeps debug info true to the output.
//!
//! Each kind is left alone if the code it describes is where it was, rewritten if we can, and
//! otherwise dropped with a warning. Both DWARF and source maps go through one [`OffsetMap`].

mod build_id;
#[cfg(feature = "dwarf")]
mod coverage;
#[cfg(feature = "dwarf")]
mod dwarf;
mod offsets;
mod source_map;

use std::ops::Range;

use wasm_encoder::Encode;

use crate::analysis::FunctionSet;
use crate::ir::write::CodeLayout;
use crate::ir::{Custom, FuncId, Module, Place};
use crate::{DebugError, Warning};
pub use build_id::{BUILD_ID, renew_build_id};
use offsets::OffsetMap;

/// Stands in for the module of that name.
#[cfg(not(feature = "dwarf"))]
mod dwarf {
    type Sections = Vec<(&'static str, Vec<u8>)>;

    pub fn described_code(_: &crate::ir::Module) -> Option<Vec<std::ops::Range<u32>>> {
        None
    }

    pub fn rewrite(_: &[crate::ir::Custom], _: &super::OffsetMap, _: &[u32]) -> Result<Sections, &'static str> {
        Err("this build of fermata lacks the feature `dwarf`")
    }

    pub fn survives(_: &str) -> bool {
        false
    }
}

const SOURCE_MAP_URL: &str = "sourceMappingURL";
const EXTERNAL_DWARF: &str = "external_debug_info";

#[derive(Clone, Debug, Default)]
pub struct DebugSettings {
    pub strip: bool,
    pub strip_dwarf: bool,
    pub source_map: Option<Vec<u8>>,
    pub source_map_url: Option<String>,
}

fn is_dwarf(section: &str) -> bool {
    section.starts_with(".debug_")
}

fn describes_code(section: &str) -> bool {
    is_dwarf(section) || section == SOURCE_MAP_URL || section == EXTERNAL_DWARF
}

impl DebugSettings {
    fn strips(&self, section: &str) -> bool {
        describes_code(section) && (self.strip || (self.strip_dwarf && section != SOURCE_MAP_URL))
    }
}

/// Whether bodies have to remember where their instructions came from.
pub fn needs_origins(module: &Module, settings: &DebugSettings) -> bool {
    let is_kept = |custom: &Custom| describes_code(&custom.name) && !settings.strips(&custom.name);
    module.customs.iter().any(is_kept) || settings.source_map.is_some()
}

/// The functions whose source lines the output will show. Merging two of them would give one the other's lines.
pub fn with_lines(module: &Module, settings: &DebugSettings, with_variables: FunctionSet) -> FunctionSet {
    match settings.source_map {
        Some(_) => module.functions.ids().filter(|&id| module.functions[id].input_range.is_some()).collect(),
        None => with_variables,
    }
}

/// The functions that the output's DWARF will describe. It knows their variables by the indices of locals.
pub fn with_variables(module: &Module, settings: &DebugSettings) -> FunctionSet {
    // DWARF that cannot be read is dropped once code has moved.
    let ranges = if settings.strip || settings.strip_dwarf {
        Vec::new()
    } else {
        dwarf::described_code(module).unwrap_or_default()
    };
    let is_described = |body: &Range<u32>| {
        ranges.get(ranges.partition_point(|range| range.end <= body.start)).is_some_and(|range| range.start < body.end)
    };
    module.functions.ids().filter(|&id| module.functions[id].input_range.as_ref().is_some_and(is_described)).collect()
}

/// Moves debug sections behind the code, since they cannot be written until it has been placed.
pub fn defer_sections(module: &mut Module) {
    for custom in module.customs.iter_mut().filter(|custom| describes_code(&custom.name)) {
        custom.place = custom.place.max(Place::Code);
    }
}

/// Brings the module's debug sections in line with `layout`, and returns the output's source map.
pub fn rewrite(
    module: &mut Module,
    layout: &CodeLayout,
    settings: &DebugSettings,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Vec<u8>>, DebugError> {
    module.customs.retain(|custom| !settings.strips(&custom.name));
    if settings.source_map_url.is_some() {
        remove(module, SOURCE_MAP_URL);
    }
    let mut source_map = None;
    if needs_origins(module, settings) {
        let map = OffsetMap::new(module, layout);
        update_dwarf(module, &map, layout, warnings);
        source_map = settings.source_map.as_ref().map(|json| source_map::rewrite(json, &map, warnings)).transpose()?;
        if source_map.is_none() && map.moves_in_file() && remove(module, SOURCE_MAP_URL) {
            warnings.push(Warning::new(
                "the link to a source map was dropped, since the code has moved; to have it rewritten, give both the input's map and an output map",
            ));
        }
    }
    if let Some(url) = &settings.source_map_url {
        let mut data = Vec::new();
        url.encode(&mut data);
        module.customs.push(Custom { name: SOURCE_MAP_URL.into(), data: data.into(), place: Place::Names });
    }
    Ok(source_map)
}

fn update_dwarf(module: &mut Module, map: &OffsetMap, layout: &CodeLayout, warnings: &mut Vec<Warning>) {
    if !map.moves_in_section() && layout.globals.is_sorted() {
        return;
    }
    if remove(module, EXTERNAL_DWARF) {
        warnings.push(Warning::new(
            "the link to DWARF in another file was dropped, since the code has moved; split the DWARF off afterwards",
        ));
    }
    let Some(first) = module.customs.iter().position(|custom| is_dwarf(&custom.name)) else { return };
    let has_moved_locals = |id: &FuncId| module.functions[*id].body().is_some_and(|body| body.has_moved_locals);
    let has_lost_variables = module.functions.ids().any(|id| has_moved_locals(&id))
        && with_variables(module, &DebugSettings::default()).iter().any(has_moved_locals);
    let old: Vec<_> = module.customs.extract_if(.., |custom| is_dwarf(&custom.name)).collect();
    if has_lost_variables {
        return warnings
            .push(Warning::new("DWARF was dropped, since a function that it describes had too many locals to keep"));
    }
    match dwarf::rewrite(&old, map, &layout.globals) {
        Ok(sections) => {
            let place = old[0].place;
            let new = sections.into_iter().map(|(name, data)| Custom { name: name.into(), data: data.into(), place });
            module.customs.splice(first..first, new);
            for lost in old.iter().filter(|custom| !dwarf::survives(&custom.name)) {
                warnings.push(Warning::new(format!("section `{}` was dropped: it cannot be rewritten", lost.name)));
            }
        }
        Err(reason) => warnings.push(Warning::new(format!("DWARF was dropped, since the code has moved and {reason}"))),
    }
}

/// Returns whether there was such a section.
fn remove(module: &mut Module, name: &str) -> bool {
    module.customs.extract_if(.., |custom| custom.name == name).count() > 0
}

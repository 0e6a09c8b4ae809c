//! What `instrument` and `opt` have in common: read a module, transform it, and write the result.

use std::path::Path;

use anyhow::Context;
use wasm_fermata::wasm_opt::SourceMapArgs;
use wasm_fermata::{Options, Output, Report};

use crate::files::{self, MODULE, SOURCE_MAP};
use crate::{progress, terminal};

pub struct Job<'a> {
    pub input: &'a Path,
    pub source_maps: &'a SourceMapArgs,
}

impl Job<'_> {
    /// Returns the size of the input as a binary, and the result.
    pub fn transform(&self, mut options: Options) -> anyhow::Result<(usize, Output)> {
        let map = self.source_maps.input_source_map.as_deref().map(|path| files::read(path, SOURCE_MAP)).transpose()?;
        // A map that nobody writes must not leave a URL in the module.
        if let (Some(map), Some(_)) = (map, &self.source_maps.output_source_map) {
            options = options.source_map(map);
        }
        if let Some(url) = &self.source_maps.output_source_map_url {
            options = options.source_map_url(url);
        }
        progress::during(options, |options| {
            let name = || self.input.display().to_string();
            let input = files::read(self.input, MODULE)?;
            let binary = wasm_fermata::to_binary(&input).with_context(name)?;
            Ok((binary.len(), wasm_fermata::transform(&binary, options).with_context(name)?))
        })
    }

    pub fn write(&self, path: &Path, module: &[u8], source_map: Option<&[u8]>) -> anyhow::Result<()> {
        let map = self.source_maps.output_source_map.as_deref().zip(source_map);
        let map = map.map(|(path, contents)| (path, SOURCE_MAP, contents));
        files::write(&Vec::from_iter(map.into_iter().chain([(path, MODULE, module)])))
    }
}

/// A line for each instrumented function that says why it is.
pub fn causes(report: &Report) -> impl Iterator<Item = String> {
    let lines =
        report.instrumented.iter().map(|function| format!("`{}` can suspend: {}", function.name, function.cause));
    lines.map(|line| terminal::printable(&line))
}

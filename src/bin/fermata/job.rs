//! What `instrument` and `opt` have in common: read a module, transform it, and write the result.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Context;
use wasm_fermata::wasm_opt::SourceMapArgs;
use wasm_fermata::{Options, Output, Report};

use crate::files::{self, Kind, MODULE, SOURCE_MAP};
use crate::{progress, terminal};

pub struct Job<'a> {
    pub input: &'a Path,
    pub source_maps: &'a SourceMapArgs,
}

/// A binary on its way from one step to the next.
pub struct Stage {
    pub wasm: Vec<u8>,
    pub source_map: Option<Vec<u8>>,
}

impl Job<'_> {
    pub fn read(&self) -> anyhow::Result<Stage> {
        let map = self.source_maps.input_source_map.as_deref().map(|path| files::read(path, SOURCE_MAP)).transpose()?;
        // A map that nobody writes must not leave a URL in the module.
        let source_map = map.filter(|_| self.source_maps.output_source_map.is_some());
        progress::during(Options::new(), |_| {
            let input = files::read(self.input, MODULE)?;
            let wasm = match wasm_fermata::to_binary(&input).with_context(|| self.input.display().to_string())? {
                Cow::Owned(assembled) => assembled,
                Cow::Borrowed(_) => input,
            };
            Ok(Stage { wasm, source_map })
        })
    }

    pub fn transform(&self, input: &Stage, options: Options) -> anyhow::Result<Output> {
        let options = input.source_map.iter().cloned().fold(options, Options::source_map);
        let options = self.source_maps.output_source_map_url.iter().fold(options, Options::source_map_url);
        progress::during(options, |options| wasm_fermata::transform(&input.wasm, options))
            .with_context(|| self.input.display().to_string())
    }

    pub fn write(&self, path: &Path, module: &[u8], source_map: Option<&[u8]>) -> anyhow::Result<()> {
        files::write(&self.outputs(path, module, source_map))
    }

    /// The files that `write` makes.
    pub fn outputs<'o>(
        &'o self,
        path: &'o Path,
        module: &'o [u8],
        source_map: Option<&'o [u8]>,
    ) -> Vec<(&'o Path, Kind, &'o [u8])> {
        let map = self.source_maps.output_source_map.as_deref().zip(source_map);
        let map = map.map(|(path, contents)| (path, SOURCE_MAP, contents));
        map.into_iter().chain([(path, MODULE, module)]).collect()
    }
}

/// A line for each instrumented function that says why it is.
pub fn causes(report: &Report) -> impl Iterator<Item = String> {
    let lines =
        report.instrumented.iter().map(|function| format!("`{}` can suspend: {}", function.name, function.cause));
    lines.map(|line| terminal::printable(&line))
}

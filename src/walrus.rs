//! Transforms a [`walrus::Module`], for pipelines that are built on that crate.
//!
//! ```
//! use wasm_fermata::Options;
//!
//! let binary = wasm_fermata::to_binary(br#"(module (import "env" "sleep" (func)) (func (export "nap") (call 0)))"#)?;
//! let module = walrus::Module::from_buffer(&binary)?;
//! let (module, report) = wasm_fermata::walrus::transform(module, &Options::new())?;
//! assert!(module.exports.get_func("asyncify_start_unwind").is_ok());
//! assert_eq!(report.instrumented.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use walrus::{Module, ModuleConfig};

use crate::{Options, Report};

/// A failure of [`transform`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The module cannot be transformed.
    #[error(transparent)]
    Transform(#[from] crate::Error),
    /// The result uses a feature that walrus lacks.
    #[error("walrus cannot read the transformed module")]
    Parse(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Makes a module able to suspend and resume.
///
/// The module is encoded and parsed again, so the result has new ids, and its custom sections are raw
/// bytes. It has walrus's default configuration, which writes no DWARF: see [`transform_with_config`].
pub fn transform(module: Module, options: &Options) -> Result<(Module, Report), Error> {
    transform_with_config(module, options, &ModuleConfig::new())
}

/// As [`transform`], giving the result this configuration.
pub fn transform_with_config(
    mut module: Module,
    options: &Options,
    config: &ModuleConfig,
) -> Result<(Module, Report), Error> {
    let output = crate::transform(&module.emit_wasm(), options)?;
    let module = config.parse(&output.wasm).map_err(|error| Error::Parse(error.into()))?;
    Ok((module, output.report))
}

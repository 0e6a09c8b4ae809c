//! Lets a WebAssembly program pause and resume on any engine.

#![warn(missing_docs)]

#[cfg(feature = "run")]
pub mod host;

pub use wasm_fermata_transforms::*;

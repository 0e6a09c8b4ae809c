//! What the tests and the benchmark share: finding tools, compiling guests, and running them on wasmtime and Node.
//!
//! A missing tool is a panic that says how to install it, so that no test passes by doing nothing.

#![warn(missing_docs)]

mod clang;
mod command;
mod configuration;
mod engine;
mod files;
pub mod inject;
pub mod pause;
pub mod tools;
mod wasi;

pub use clang::Clang;
pub use command::{Outcome, run, run_with_input};
pub use configuration::Configuration;
pub use engine::{compile, config, engine, quick_config, quick_engine};
pub use files::files_under;
pub use tempfile::{TempDir, tempdir};
pub use wasi::{Run, Suspend, Wasi};
pub use {anyhow, wasmtime};

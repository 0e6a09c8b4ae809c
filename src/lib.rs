//! Lets a WebAssembly program pause and resume on any engine.
//!
//! [`transform`] rewrites a linked module so that its stack can be unwound into memory and rewound
//! later. The result has the ABI of Binaryen's Asyncify, so hosts written for that work unchanged.
//!
//! ```
//! use wasm_fermata::{OptLevel, Options};
//!
//! let module = r#"(module
//!     (import "env" "sleep" (func $sleep))
//!     (import "env" "log" (func $log))
//!     (func $nap (export "nap") (call $sleep) (call $log))
//!     (func $greet (export "greet") (call $log)))"#;
//!
//! let options = Options::new().blocking(["env.sleep"]).level(OptLevel::O2);
//! let output = wasm_fermata::transform(module.as_bytes(), &options)?;
//!
//! assert!(output.wasm.starts_with(b"\0asm"));
//! let instrumented: Vec<_> = output.report.instrumented.iter().map(|function| &function.name).collect();
//! assert_eq!(instrumented, ["nap"]);
//! # Ok::<(), wasm_fermata::Error>(())
//! ```
//!
//! The library does not print, exit, open files or keep state between calls. Warnings come back in
//! the [`Report`], and an [`Error`] names its cause and can give the remedy:
//!
//! ```
//! use wasm_fermata::{Error, Options, transform};
//!
//! let once = transform(b"(module)", &Options::new())?;
//! let error = transform(&once.wasm, &Options::new()).unwrap_err();
//! assert!(matches!(error, Error::AlreadyInstrumented { .. }));
//! assert_eq!(error.help(), "run fermata on the linker's output, once");
//! # Ok::<(), Error>(())
//! ```
//!
//! [`explain`] is the analysis alone: it says which functions can suspend, and why.
//!
//! Functions are processed on rayon's current thread pool, and the output does not depend on its size.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `cli` | yes | The `fermata` command and the `wasm_opt` module, which parses that tool's command line, with clap. |
//! | `run` | yes | The modules `host`, which awaits exports on wasmtime, `wasi` and `verify`, and the commands that use them. |
//! | `walrus` | no | The `walrus` module, which takes and returns a `walrus::Module`. |
//!
//! A tool that only transforms should set `default-features = false`.

#![warn(missing_docs)]

#[cfg(feature = "run")]
pub mod host;
mod mistake;
#[cfg(feature = "run")]
pub mod verify;
#[cfg(feature = "walrus")]
pub mod walrus;
#[cfg(feature = "run")]
pub mod wasi;
#[cfg(feature = "cli")]
pub mod wasm_opt;

pub use mistake::Mistake;
#[cfg(feature = "run")]
use wasm_fermata_transforms::driver_exports;
// The transformation.
pub use wasm_fermata_transforms::{
    C_HEADER, JAVASCRIPT_HOST, has_gc_objects, has_target_features, to_binary, transform,
};
// Its options.
pub use wasm_fermata_transforms::{
    Assumptions, Globals, InlineLimits, KeepNames, OptLevel, Options, Pass, Phase, Progress, Strategy,
};
// Its results and failures.
pub use wasm_fermata_transforms::{
    Allocation, Cause, Damage, DebugError, Error, InstrumentedFunction, Output, Placement, Report, SchedulerError,
    TaskFailure, ThreadsError, Warning,
};
// The steps of Emscripten's link.
pub use wasm_fermata_transforms::{EmscriptenModule, Minify, OutsideNode, Renamed};
// The analysis on its own.
pub use wasm_fermata_transforms::{
    Chain, ChainEnd, Explanation, FunctionInfo, ImportCost, IndirectCost, Link, Obstacle, Suspender, Verdict, explain,
};

/// Keeps the code in the guide compiling.
#[cfg(all(doctest, feature = "run"))]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingGuide;

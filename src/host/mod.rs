//! Lets a wasmtime embedder write a blocking import as a future and await an export, with no fibers.
//!
//! ```
//! use std::time::Duration;
//! use wasm_fermata::Options;
//! use wasm_fermata::host::wasmtime::{Engine, Store};
//! use wasm_fermata::host::{Data, Linker};
//!
//! let module = r#"(module
//!     (import "env" "double_slowly" (func $double (param i32) (result i32)))
//!     (func (export "run") (param i32) (result i32)
//!         (i32.add (call $double (local.get 0)) (i32.const 2))))"#;
//!
//! let engine = Engine::default();
//! let mut linker = Linker::new(&engine);
//! linker.blocking("env", "double_slowly", |_caller, (number,): (i32,)| async move {
//!     tokio::time::sleep(Duration::from_millis(1)).await;
//!     Ok(number * 2)
//! })?;
//! let program = linker.compile(module.as_bytes(), Options::new())?;
//! let instance = program.instantiate(Store::new(&engine, Data::new(())))?;
//!
//! let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
//! assert_eq!(runtime.block_on(instance.call::<i32, i32>("run", 20))?, 42);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Any executor will do. An import's future is polled once where the guest calls it, and the guest
//! unwinds only if it is not ready. The capture then moves out of the instance into a [`Suspended`],
//! so several calls can wait at once, and dropping one cancels it.
//!
//! The driver instruments the module itself, because it has to know what the linker's output looks
//! like: which global is the C stack's pointer, and which exports can suspend. Captures pass through
//! a memory of their own, so the guest needs no allocator unless calls overlap.

mod compiled;
mod error;
mod instance;
mod linker;
mod lock;
mod machine;
mod program;
mod references;
mod snapshot;
mod stacks;
mod suspended;
mod suspender;
mod tasks;
mod trigger;
pub(crate) mod wasi;

pub use error::Error;
pub use instance::Instance;
pub use linker::{Data, Linker, Parameters};
pub use program::Program;
pub use snapshot::format::{is_snapshot, upgrade_snapshot};
pub use suspended::{Ending, Step, Suspended};
pub use trigger::Trigger;
pub use wasi::Wasi;
pub use wasmtime;

//! The library as an integrator uses it.

mod analysis;
mod asyncify_wasm;
mod awaiting;
mod checkpoints;
mod examples;
mod features;
mod guests;
mod host;
mod javascript_host;
mod legacy_exceptions;
mod resume_command;
mod sandbox;
mod saved_tasks;
mod saved_wasi;
mod snapshots;
mod stacks;
mod wasi;
mod wasm_opt;
mod workers;

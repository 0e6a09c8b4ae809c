//! The library as an integrator uses it.

mod analysis;
mod asyncify_wasm;
mod examples;
mod features;
mod guests;
mod host;
mod snapshots;
mod stacks;
mod wasm_opt;

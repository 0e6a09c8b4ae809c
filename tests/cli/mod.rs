//! The `instrument` and `opt` commands, run as users and build tools run them.

#![cfg(unix)]

mod bad_input;
mod handover;
mod instrument;
mod lists;
mod output;
pub mod sandbox;
mod setup;
mod toolchains;
mod wasm_opt;

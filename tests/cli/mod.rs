//! The `instrument` and `opt` commands, run as users and build tools run them.

#![cfg(unix)]

mod bad_input;
mod instrument;
mod lists;
mod output;
mod sandbox;
mod toolchains;
mod wasm_opt;

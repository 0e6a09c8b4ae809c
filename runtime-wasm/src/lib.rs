//! The task scheduler that wasm-fermata links into programs, and its C header.

#![warn(missing_docs)]

/// The text of `fermata.h`.
pub const HEADER: &str = include_str!("../include/fermata.h");

/// The scheduler, as a binary module. `core/imports.wat` says what it expects of the linker.
pub const CORE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/core.wasm"));

//! The code that wasm-fermata links into programs, the C header of its task scheduler, and a host in JavaScript.

#![warn(missing_docs)]

/// The text of `fermata.h`.
pub const HEADER: &str = include_str!("../include/fermata.h");

/// The text of `fermata.mjs`.
pub const JAVASCRIPT_HOST: &str = include_str!("../js/fermata.mjs");

/// The scheduler, as a binary module. `core/imports.wat` says what it expects of the linker.
pub const CORE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/core.wasm"));

/// The half of the side table that hands out slots, as a binary module.
pub const SLOTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/slots.wasm"));

/// The half of the side table that keeps references of one type, as a binary module.
pub const REFERENCES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/references.wasm"));

/// The bytes at the bottom of each C stack that are kept for leaf functions.
pub const STACK_RESERVE: u32 = include!(concat!(env!("OUT_DIR"), "/stack_reserve.rs"));

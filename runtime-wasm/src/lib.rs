//! The scheduler and its C header.

/// The text of `fermata.h`.
pub const HEADER: &str = include_str!("../include/fermata.h");

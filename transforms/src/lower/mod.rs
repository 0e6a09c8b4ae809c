//! Passes that replace a feature with others, for engines that lack it.

pub mod exceptions;
pub mod threads;

//! Answers questions about a module without changing it.

pub mod api;

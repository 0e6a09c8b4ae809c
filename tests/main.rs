//! Every test is in this one binary, so that wasmtime is linked once. See docs/testing.md.

mod cli;
mod corpus;
mod debug;
mod differential;
mod emscripten;
mod explain;
mod layout;
mod library;
mod optimise;
mod snapshots;
mod spec;
mod tasks;
mod threads;
mod transform;
mod verify;

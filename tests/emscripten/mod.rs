//! fermata in place of Binaryen under Emscripten.

#![cfg(unix)]

mod builds;
mod steps;

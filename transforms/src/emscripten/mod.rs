//! The steps of emcc's link that are neither optimising nor instrumenting.
//!
//! By the time it calls them, emcc has written the JavaScript that goes with the module. They take out what that has
//! made needless, and report what JavaScript has to change in turn.

pub mod api;
mod invokes;
mod minify;
mod outside;
mod results;
mod sources;

use crate::ir::Module;
use api::EmscriptenModule;

pub use minify::{apply as minify, plan as short_names};
pub use outside::remove_unreached;
pub use results::pass_in_globals;

/// What Binaryen calls `--post-emscripten`.
pub fn finish(module: &mut Module, kind: EmscriptenModule) {
    sources::remove(module, kind);
    invokes::make_direct(module);
}

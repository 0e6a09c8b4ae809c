//! Every target in one program, so that wasmtime is linked once. `scripts/fuzz.sh` builds it and chooses one.
//!
//! Whatever its bytes, no input may cause a panic, and no output may be invalid.

#![no_main]

mod modules;
mod parsers;

use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};

type Target = fn(Unstructured) -> Result<()>;

static TARGET: LazyLock<Target> = LazyLock::new(|| match std::env::var("FERMATA_FUZZ").unwrap_or_default().as_str() {
    "transform" => modules::generated,
    "bytes" => modules::raw,
    "hints" => parsers::hints,
    "lists" => parsers::lists,
    "snapshots" => parsers::snapshots,
    "wasm-opt" => parsers::command_line,
    other => panic!("FERMATA_FUZZ is `{other}`, which is no target"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // An error only means that the input was too short.
    TARGET(Unstructured::new(bytes)).ok();
});

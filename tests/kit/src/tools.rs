//! Where the repository's files and the tools that `scripts/tools.sh` installs are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A path in the repository.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the kit is in tests/kit");
    root.join(path)
}

/// A path under `$FERMATA_TOOLS`, such as `rust/bin/cargo` or `node_modules/asyncify-wasm`. It has to exist.
pub fn installed(path: impl AsRef<Path>) -> PathBuf {
    existing(directory("FERMATA_TOOLS", "target/tools").join(path), "scripts/tools.sh")
}

/// A program of the corpus under `$FERMATA_CORPUS`, such as `lua`. It has to exist.
pub fn corpus(name: &str) -> PathBuf {
    existing(directory("FERMATA_CORPUS", "target/corpus").join(format!("{name}.wasm")), "scripts/corpus.sh")
}

/// Node, without its warnings about experimental features.
pub fn node() -> Command {
    let mut command = Command::new("node");
    command.arg("--no-warnings");
    command
}

/// Binaryen 121's native `wasm-opt`, for timing.
pub fn native_binaryen() -> Command {
    Command::new(installed("binaryen/bin/wasm-opt"))
}

/// Binaryen 132's `wasm-opt`, for its behaviour. It runs on Node, and is slow.
pub fn newest_binaryen() -> Command {
    let mut command = node();
    command.arg(installed("node_modules/binaryen/bin/wasm-opt"));
    command
}

/// A relative path in the variable starts at the repository's root, wherever the test runs.
fn directory(variable: &str, default: &str) -> PathBuf {
    repository(env::var_os(variable).unwrap_or_else(|| default.into()))
}

fn existing(path: PathBuf, script: &str) -> PathBuf {
    assert!(path.exists(), "{} is missing: run {script}", path.display());
    path
}

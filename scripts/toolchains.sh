#!/usr/bin/env bash
# Runs the tests with real toolchains that are too slow for scripts/test.sh. The first run also compiles
# wasm-bindgen and emcc's system libraries, which are kept under $FERMATA_TOOLS.
#
# Usage: scripts/toolchains.sh [FILTER]...     (default: every such test)
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/tools.sh debian rust binaryen emscripten wasm-pack
[ $# -gt 0 ] || set -- emscripten:: cli::toolchains::
exec cargo test --locked --workspace --test main -- --ignored "$@"

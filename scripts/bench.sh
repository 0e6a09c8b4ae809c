#!/usr/bin/env bash
# Builds fermata and the corpus, and measures fermata beside Binaryen.
#
# Usage: scripts/bench.sh [SECTION]... [OPTION]...     (--help lists them)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=(cargo build --quiet --release --manifest-path "$root/Cargo.toml")
"${build[@]}"
"${build[@]}" --package fermata-bench --example fermata-bench
case " $* " in *" --help "* | *" -h "*) ;; *) "$root/scripts/tools.sh" debian binaryen emscripten ;; esac
release=${CARGO_TARGET_DIR:-$root/target}/release
exec "$release/examples/fermata-bench" --fermata "$release/fermata" "$@"

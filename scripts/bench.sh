#!/usr/bin/env bash
# Builds fermata and the corpus, and measures fermata beside Binaryen.
#
# Usage: scripts/bench.sh [SECTION]... [OPTION]...     (--help lists them)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
cargo build --quiet --release --workspace --manifest-path "$root/Cargo.toml"
case " $* " in *" --help "* | *" -h "*) ;; *) "$root/scripts/tools.sh" debian binaryen ;; esac
exec "${CARGO_TARGET_DIR:-$root/target}/release/fermata-bench" "$@"

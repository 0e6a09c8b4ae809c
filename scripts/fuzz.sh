#!/usr/bin/env bash
# Runs one coverage-guided target until it fails or is stopped. Its corpus and findings are in target/fuzz/TARGET.
#
# Usage: scripts/fuzz.sh transform|bytes|hints|lists|snapshots|wasm-opt [LIBFUZZER_OPTION]...
set -euo pipefail
cd "$(dirname "$0")/.."
name=${1:?give a target: transform, bytes, hints, lists, snapshots or wasm-opt}
target=${CARGO_TARGET_DIR:-target}
work=$target/fuzz/$name

RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh cargo build --quiet --workspace --example fermata-fuzz --features fermata-fuzz/libfuzzer
mkdir -p "$work/corpus"
case $name in
  bytes) for file in tests/cases/*.wat; do { printf '\2\0' && cat "$file"; } >"$work/corpus/${file##*/}"; done ;;
  wasm-opt) printf '%s' '--asyncify -O2 -g -pa asyncify-addlist@step* --no-inline=a -aimfs 4 --dae -o out' >"$work/corpus/seed" ;;
esac
FERMATA_FUZZ=$name RAYON_NUM_THREADS=1 exec "$target/debug/examples/fermata-fuzz" "$work/corpus" -artifact_prefix="$work/" -timeout=10 "${@:2}"

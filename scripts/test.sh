#!/usr/bin/env bash
# Runs every check, after installing the tools and building the corpus if they are missing.
# With FERMATA_SPEC set to a checkout of WebAssembly/testsuite, that suite runs too. See docs/testing.md.
set -euo pipefail
cd "$(dirname "$0")/.."

step() {
  printf '\n==> %s\n' "$*" >&2
  "$@"
}

if [ -n "${FERMATA_SPEC:-}" ] && [ ! -d "$FERMATA_SPEC" ]; then
  echo "error: FERMATA_SPEC is $FERMATA_SPEC, which is not a directory" >&2
  echo "help: set it to a checkout of WebAssembly/testsuite, or unset it" >&2
  exit 1
fi

step scripts/tools.sh
step scripts/corpus.sh

step scripts/check-javascript.sh
step cargo fmt --all --check
step cargo clippy --locked --workspace --all-targets --features fermata-fuzz/libfuzzer -- -D warnings
RUSTDOCFLAGS="-D warnings" step cargo doc --locked --workspace --no-deps --lib
step cargo test --locked --workspace --no-fail-fast

# The library as a toolchain takes it: without its default features, and then with walrus.
step cargo clippy --locked -p fermata-test-dependent --all-targets -- -D warnings
step cargo clippy --locked -p fermata-test-dependent --all-targets --features walrus -- -D warnings
step cargo test --locked -p fermata-test-dependent --features walrus

# The transformation alone, without its optional dependencies, as a toolchain in a browser takes it.
wasm_rust=$(cd "${FERMATA_TOOLS:-target/tools}" && pwd)/rust/bin
PATH=$wasm_rust:$PATH step "$wasm_rust/cargo" clippy --locked -p wasm-fermata-transforms --no-default-features \
  --target wasm32-unknown-unknown --target-dir target/wasm32 -- -D warnings

if [ -n "${FERMATA_SPEC:-}" ]; then
  step cargo test --locked --workspace --test main spec:: -- --ignored --nocapture
fi
step scripts/check-packaging.sh crates

if [ -n "${FERMATA_SPEC:-}" ]; then
  printf '\nAll checks passed.\n'
else
  printf "\nThe specification's suite was NOT RUN: it needs FERMATA_SPEC. All other checks passed.\n"
fi
echo "scripts/toolchains.sh has the long tests with Emscripten and wasm-pack."

#!/usr/bin/env bash
# Installs fermata from the checkout, from a git repository and from the packaged crates, and runs the
# main job with each binary outside the checkout. Uncommitted changes are included.
#
# Usage: scripts/check-packaging.sh [path] [git] [crates]     (default: all three)
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# With the tests' target directory, profile and locked versions, all routes share their build of wasmtime.
target=${CARGO_TARGET_DIR:-$root/target}
mkdir -p "$target"
CARGO_TARGET_DIR=$(cd "$target" && pwd)
export CARGO_TARGET_DIR

# Usage: install ROUTE SOURCE_ARGUMENT...
install() {
  cargo install --quiet --debug --locked --root "$scratch/$1" "${@:2}"
}

from_path() {
  install path --path "$root"
}

from_git() {
  local repository=$scratch/repository
  git init --quiet "$repository"
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read --files-from - -c | tar -C "$repository" -x
  git -C "$repository" add --all
  git -C "$repository" -c user.name=check -c user.email=check@localhost -c commit.gpgsign=false commit --quiet -m Check
  install git --git "file://$repository"
  rm -rf "$repository"
}

from_crates() {
  local unpacked=$scratch/unpacked version name
  version=$(cargo pkgid --manifest-path "$root/Cargo.toml" | sed 's/.*[#@]//')
  # Installing verifies the crates, and cargo's own verification would build wasmtime again.
  cargo package --quiet --workspace --no-verify --allow-dirty --manifest-path "$root/Cargo.toml"
  mkdir -p "$unpacked/.cargo"
  for name in wasm-fermata wasm-fermata-transforms wasm-fermata-runtime; do
    # Cargo gives every packaged file one old date, which would make an earlier build look current.
    tar -C "$unpacked" -xmzf "$CARGO_TARGET_DIR/package/$name-$version.crate"
  done

  # The other two crates stand in for their copies in the registry.
  cat >"$unpacked/.cargo/config.toml" <<TOML
[patch.crates-io]
wasm-fermata-transforms.path = "wasm-fermata-transforms-$version"
wasm-fermata-runtime.path = "wasm-fermata-runtime-$version"
TOML
  (
    cd "$unpacked/wasm-fermata-$version"
    cargo update --quiet --workspace
    install crates --path .
  )
  rm -rf "$unpacked"
}

run_main_job() {
  local fermata=$scratch/$1/bin/fermata elsewhere=$scratch/$1/elsewhere
  mkdir -p "$elsewhere/examples"
  cp "$root/examples/tasks.wat" "$elsewhere/examples"
  (cd "$elsewhere" && "$fermata" run examples/tasks.wat >output)
  [ -s "$elsewhere/output" ] || fail "the binary from $1 printed nothing"
  [ -e "$scratch/expected" ] || cp "$elsewhere/output" "$scratch/expected"
  diff "$scratch/expected" "$elsewhere/output" || fail "the binary from $1 printed something else than the first"
  "$fermata" header | cmp - "$root/runtime-wasm/include/fermata.h" || fail "the binary from $1 has another header"
}

fail() {
  echo "error: $1" >&2
  exit 1
}

[ $# -gt 0 ] || set -- path git crates
for route; do
  case $route in
    path | git | crates) "from_$route" ;;
    *) fail "there is no route named '$route'; choose from path, git and crates" ;;
  esac
  run_main_job "$route"
  echo "ok: installed from $route, and ran examples/tasks.wat"
done

#!/usr/bin/env bash
# Installs whatever the tests and the benchmark need and this machine lacks. Debian's packages go to the
# system, and the rest under $FERMATA_TOOLS (default: target/tools).
#
# Usage: scripts/tools.sh [debian] [rust] [node] [binaryen] [emscripten] [zig] [wasm-pack] [node26]
# The default is all but the last two.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=${FERMATA_TOOLS:-$root/target/tools}
mkdir -p "$tools"
tools=$(cd "$tools" && pwd)

fail() {
  printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
  exit 1
}

# Runs an installer, and shows what it said only if it fails.
quietly() {
  local log
  log=$("$@" 2>&1) || {
    echo "$log" >&2
    return 1
  }
}

debian() {
  local wanted=(
    clang-19 lld-19 llvm-19 wasi-libc libclang-rt-19-dev-wasm32 libc++-19-dev-wasm32 libc++abi-19-dev-wasm32
    cmake make csmith libcsmith-dev
  )
  command -v chromium >/dev/null || wanted+=(chromium)
  command -v node >/dev/null || wanted+=(nodejs)
  command -v npm >/dev/null || wanted+=(npm)
  python3 -m pip --version >/dev/null 2>&1 || wanted+=(python3-pip)
  if ! command -v dpkg-query >/dev/null; then
    command -v clang-19 >/dev/null && return
    fail "clang-19 is missing, and this is not Debian" "install your system's equivalents of: ${wanted[*]}"
  fi

  local package missing=() as_root=()
  for package in "${wanted[@]}"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0

  echo "installing ${missing[*]}" >&2
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  quietly "${apt[@]}" update && quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
    fail "cannot install Debian's packages" "as root, run: apt-get install ${missing[*]}"
}

# Usage: from_conda_forge DIRECTORY PROOF_OF_INSTALLATION PACKAGE...
from_conda_forge() {
  local prefix=$tools/$1 proof=$2
  shift 2
  [ ! -e "$prefix/$proof" ] || return 0
  command -v micromamba >/dev/null ||
    fail "micromamba is needed to install $*" "install micromamba, or put an installation of your own at $prefix"

  echo "installing $*" >&2
  quietly micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" ||
    fail "cannot install $* from conda-forge" "remove $prefix and try again, or put an installation of your own there"
}

rust() {
  from_conda_forge rust lib/rustlib/wasm32-unknown-unknown rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0
}

# It stays off PATH, because clang runs any wasm-opt that it finds there.
binaryen() {
  from_conda_forge binaryen bin/wasm-opt binaryen=121
}

# It gets its Binaryen from the group above, since the one that it brings is too old for it.
emscripten() {
  from_conda_forge emscripten bin/emcc emscripten=4.0.9
}

zig() {
  from_conda_forge zig bin/zig zig=0.15.2
}

node26() {
  from_conda_forge node26 bin/node nodejs=26
}

wasm_pack() {
  from_conda_forge wasm-pack bin/wasm-pack wasm-pack=0.14.0
  [ ! -e "$tools/wasm-pack/bin/wasm-bindgen" ] || return 0
  echo "building wasm-bindgen" >&2
  quietly cargo install --locked --debug --root "$tools/wasm-pack" wasm-bindgen-cli@0.2.100 --bin wasm-bindgen ||
    fail "cannot build wasm-bindgen" "put a wasm-bindgen of your own in $tools/wasm-pack/bin"
}

node_packages() {
  local package missing=()
  for package in binaryen@132 asyncify-wasm@1 eslint@10 @eslint/js@10 globals@17 typescript@5 @types/node@20; do
    [ -d "$tools/node_modules/${package%@*}" ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  command -v npm >/dev/null || fail "npm is missing" "install Node 20 or later, with npm"

  echo "installing ${missing[*]}" >&2
  quietly npm install --prefix "$tools" --no-audit --no-fund --ignore-scripts "${missing[@]}" ||
    fail "cannot install the npm packages" "run: npm install --prefix $tools ${missing[*]}"
}

[ $# -gt 0 ] || set -- debian rust node binaryen emscripten zig
for group; do
  case $group in
    debian | rust | binaryen | emscripten | zig | node26) "$group" ;;
    node) node_packages ;;
    wasm-pack) wasm_pack ;;
    *) fail "there is no group of tools named '$group'" "choose from debian, rust, node, binaryen, emscripten, zig, wasm-pack and node26" ;;
  esac
done

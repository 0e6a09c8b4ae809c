#!/usr/bin/env bash
# Builds a WASI libc with pthreads and libsetjmp, into sysroot in $FERMATA_CORPUS (default target/corpus).
# One that is already there is left as it is. Debian 13 has this libc's source, but no such build of it.
# Needs apt, make and Debian's clang-19 and llvm-19.
set -euo pipefail
corpus=${FERMATA_CORPUS:-$(dirname "$0")/../target/corpus}
[ ! -d "$corpus/sysroot" ] || exit 0

mkdir -p "$corpus"
scratch=$(mktemp -d "$(realpath "$corpus")/sysroot.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# An apt with lists of its own needs no root, and leaves the system's alone.
mkdir -p apt/{lists/partial,sources} libc
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) trixie main' "Release: $release" 'Component: main' |
  sed -n 1p >apt/trixie.list
if [ ! -s apt/trixie.list ]; then
  echo "error: apt knows no Debian mirror to take wasi-libc from" >&2
  echo "help: run this script on Debian, and copy the result to $corpus/sysroot" >&2
  exit 1
fi
cat >apt/config <<CONFIG
Dir::Etc::SourceList "$scratch/apt/trixie.list";
Dir::Etc::SourceParts "$scratch/apt/sources";
Dir::State::Lists "$scratch/apt/lists";
Dir::Cache "$scratch/apt";
APT::Sandbox::User "$(id -un)";
CONFIG
apt-get -qq -c apt/config update
apt-get -qq -c apt/config source --download-only wasi-libc
tar --extract --file wasi-libc_*.orig.tar.* --directory libc --strip-components 1

# The libc's check of its symbols holds for one version of clang only.
make --silent --directory libc --jobs "$(nproc)" --old-file check-symbols \
  CC=clang-19 AR=llvm-ar-19 NM=llvm-nm-19 EXTRA_CFLAGS='-O2 -DNDEBUG -w' \
  THREAD_MODEL=posix TARGET_TRIPLE=wasm32-wasi-threads SYSROOT="$scratch/sysroot" >log 2>&1 || {
  tail -n 20 log >&2
  exit 1
}

# A copy of setjmp alone, for programs that take the rest of libc from the system.
mkdir -p sysroot/setjmp
(cd sysroot/include/wasm32-wasi-threads && cp --parents setjmp.h bits/setjmp.h ../../setjmp)
cp sysroot/lib/wasm32-wasi-threads/libsetjmp.a sysroot/setjmp
mv sysroot ..

#!/usr/bin/env bash
# Stands in for rustc on this workspace's crates, and adds libFuzzer's coverage counters to the libraries.
# Other crates get none, so their builds are those of the tests.
case " $* " in
  *" --crate-name wasm_fermata "* | *" --crate-name wasm_fermata_transforms "*)
    exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares}
    ;;
  *) exec "$@" ;;
esac

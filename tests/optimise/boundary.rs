//! Nothing is inlined into or out of a function that calls the `asyncify.*` controls.

use std::process::Command;

use fermata_testkit::{run, tempdir, tools};
use rayon::prelude::*;
use wasm_fermata::Options;

use crate::optimise::inspect::{LEVELS, build, callees_of, eager, hints, o2, printed, result, transform};

pub const GENERATOR: &str = "tests/programs/generator.c";

/// What one of Binaryen's `wasm-opt` commands makes of a module.
pub fn through_binaryen(mut command: Command, wasm: &[u8], flags: &[&str]) -> Vec<u8> {
    let directory = tempdir().unwrap();
    let path = directory.path().join("module.wasm");
    std::fs::write(&path, wasm).unwrap();
    run(command.arg(&path).arg("-g").args(flags).arg("-o").arg(&path)).success();
    std::fs::read(path).unwrap()
}

#[test]
fn the_generator_is_right_at_every_pair_of_levels() {
    ["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"].par_iter().for_each(|clang| {
        let linked = transform(build(GENERATOR, clang), &Options::new().instrument(false).strip_debug(true));
        for options in LEVELS.map(|level| Options::new().level(level)).into_iter().chain([eager()]) {
            let optimised = transform(&linked, &options.clone().instrument(false));
            for input in [&linked, &optimised] {
                assert_eq!(printed(&transform(input, &options)), "sum 385\n", "clang {clang}, {options:?}");
            }
        }
    });
}

/// Both sections ask for every function to be inlined.
const EAGER_RUNTIME: &str = r#"(module
    (import "asyncify" "stop_rewind" (func $stop_rewind))
    (import "asyncify" "stop_unwind" (func $stop_unwind))
    (table funcref (elem $indirect $helper))
    (func $top (call $stop_rewind))
    (func $body (call $top))
    (func $helper)
    (func $bottom (call $helper) (call $body) (call_indirect (i32.const 0)) (call $stop_unwind))
    (func $main (export "main") (call $bottom))
    (func $indirect (call $top))
    (@custom "binaryen.inline" (before code) "\02\02\01\00\01\7f\03\01\00\01\7f")
    (@custom "metadata.code.inline" (before code) "\02\04\01\00\01\7f\05\01\00\01\7f"))"#;

#[test]
fn a_hint_does_not_open_the_boundary() {
    for instrument in [false, true] {
        let output = transform(EAGER_RUNTIME, &eager().instrument(instrument));
        assert_eq!(callees_of(&output, "bottom")[..2], ["helper", "body"]);
        assert!(callees_of(&output, "body").contains(&"top"));
        assert_eq!(callees_of(&output, "main"), ["bottom"]);
    }
}

#[test]
fn output_that_awaits_instrumenting_marks_the_boundary() {
    let output = transform(EAGER_RUNTIME, &Options::new().instrument(false));
    assert_eq!(
        hints(&output, "binaryen.inline"),
        ["top", "body", "bottom", "indirect"].map(|name| (name.to_owned(), 0))
    );
}

#[test]
fn binaryen_respects_the_marks() {
    let marked = o2().instrument(false).strip_debug(true);
    let linked = build(GENERATOR, "-O2");
    let sum = |options| {
        let flags = ["--inlining", "--always-inline-max-function-size=40"];
        let optimised = through_binaryen(tools::newest_binaryen(), &transform(&linked, &options), &flags);
        wasm_fermata::transform(&optimised, &Options::new()).map(|output| printed(&output.wasm))
    };
    assert_eq!(sum(marked.clone()).unwrap(), "sum 385\n");
    assert!(matches!(sum(marked.strip_toolchain_annotations(true)), Err(wasm_fermata::Error::Damaged(_))));
}

#[test]
fn a_control_in_a_branch_that_is_never_taken_still_makes_a_runtime() {
    let module = r#"(module
        (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
        (import "asyncify" "stop_unwind" (func $stop_unwind))
        (import "asyncify" "start_rewind" (func $start_rewind (param i32)))
        (memory (export "memory") 1)
        (func $leave (call $start_unwind (i32.const 8)))
        (func $settle (call $stop_unwind))
        (func (export "run") (result i32)
          (i64.store (i32.const 8) (i64.const 0x400_0000_0010))
          (if (i32.const 0) (then (call $start_rewind (i32.const 8))))
          (call $leave)
          (call $settle)
          (i32.const 42)))"#;
    let optimised = transform(module, &o2().instrument(false));
    assert_eq!([transform(module, &o2()), transform(optimised, &Options::new())].map(result), [42; 2]);
}

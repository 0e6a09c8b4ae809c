//! A runtime that another tool has inlined into is refused, and a sound one never is.

use fermata_testkit::tools;
use wasm_fermata::{Damage, Error, Options};

use crate::optimise::boundary::{GENERATOR, through_binaryen};
use crate::optimise::inspect::{build, eager, printed, transform};

fn damage(module: impl AsRef<[u8]>) -> Option<Damage> {
    match wasm_fermata::transform(module.as_ref(), &Options::new()) {
        Err(Error::Damaged(damage)) => Some(damage),
        other => other.map(|_| None).unwrap(),
    }
}

#[test]
fn what_binaryen_does_to_the_generator_is_refused_in_both_shapes() {
    let linked = build(GENERATOR, "-O2");
    let inlined = |flags| through_binaryen(tools::native_binaryen(), &linked, flags);
    let runs_on = inlined(&["--strip-dwarf", "-O2", "--always-inline-max-function-size=40"]);
    assert!(matches!(damage(runs_on), Some(Damage::RunsOnAfterUnwinding { .. })));

    let damaged = inlined(&["--strip-dwarf", "-Oz"]);
    let error = wasm_fermata::transform(&damaged, &Options::new()).unwrap_err();
    assert!(
        error.to_string().starts_with("inlining by another tool has damaged `step`: it calls `hand_back`"),
        "{error}"
    );
    assert!(error.help().contains("linker's output") && error.help().contains("--allow-damaged-runtime"));
    assert_ne!(printed(&transform(&damaged, &Options::new().allow_damaged_runtime(true))), "sum 385\n");
}

/// A module whose `$runtime` has this body. `$suspend` is the top of the runtime.
fn runtime(body: &str) -> String {
    format!(
        r#"(module
            (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
            (import "asyncify" "stop_unwind" (func $stop_unwind))
            (import "asyncify" "start_rewind" (func $start_rewind (param i32)))
            (import "asyncify" "stop_rewind" (func $stop_rewind))
            (import "env" "log" (func $log))
            (memory 1)
            (table funcref (elem $task))
            (func $suspend (if (i32.load (i32.const 0)) (then (call $stop_rewind)) (else (call $start_unwind (i32.const 8)))))
            (func $only_unwinds (call $start_unwind (i32.const 8)))
            (func $only_stops (call $stop_unwind))
            (func $task (call $suspend))
            (func $runtime (param $flag i32) {}))"#,
        body.replace("REWIND", "(call $start_rewind (i32.const 8))")
            .replace("UNWIND", "(call $start_unwind (i32.const 8))")
    )
}

#[test]
fn a_suspension_on_every_path_to_stop_unwind_is_damage() {
    for body in [
        "REWIND (call $task) (call $suspend) (call $stop_unwind)",
        "REWIND (call $log) (call_indirect (i32.const 0)) (call $log) (call $task) (call $stop_unwind)",
        "REWIND (call $task) (if (local.get $flag) (then (call $suspend)) (else (call $task))) (call $stop_unwind)",
        "REWIND (call $task) (br_if 0 (local.get $flag)) (call $suspend) (call $stop_unwind)",
        "(loop (call $task) (call $suspend) (call $stop_unwind) REWIND (br 0))",
    ] {
        assert!(matches!(damage(runtime(body)), Some(Damage::SuspendsWhileUnwinding { .. })), "{body}");
    }
}

#[test]
fn running_on_from_start_unwind_to_another_suspension_is_damage() {
    for body in [
        "UNWIND (call $log) UNWIND",
        "(if (local.get $flag) (then UNWIND)) (call $stop_rewind)",
        "(loop UNWIND (br_if 0 (local.get $flag)))",
        "(if (local.get $flag) (then UNWIND) (else (call $stop_rewind))) (call $log)
         (if (local.get $flag) (then UNWIND) (else (call $stop_rewind)))",
    ] {
        assert!(matches!(damage(runtime(body)), Some(Damage::RunsOnAfterUnwinding { .. })), "{body}");
    }
}

#[test]
fn what_sound_runtimes_do_is_accepted() {
    for body in [
        "(if (local.get $flag) (then UNWIND)) (if (i32.load (i32.const 4)) (then (call $stop_rewind)))",
        "(if (local.get $flag) (then UNWIND)) (if (i32.eqz (local.get $flag)) (then UNWIND))",
        "(if (local.get $flag) (then (call $stop_rewind))) (if (i32.load (i32.const 4)) (then UNWIND))",
        "REWIND (call $task) (i32.store (i32.const 4) (i32.const 1)) (call $stop_unwind)",
        "REWIND (call $log) (call $task) (call $log) (call $stop_unwind) (call $suspend)",
        "REWIND (call $task) (if (local.get $flag) (then (call $suspend))) (call $stop_unwind)",
        "REWIND (call $task) (call $only_unwinds) (call $stop_unwind)",
        "REWIND (call $task) (call $stop_rewind) (call $stop_unwind)",
        "REWIND (call $task) REWIND (call $stop_unwind)",
        "REWIND (call $task) (call $suspend)",
        "(if (local.get $flag) (then REWIND) (else (call $task))) (call $task) (call $stop_unwind)",
        "(loop (call $task) (br_if 1 (local.get $flag)) (call $stop_unwind) REWIND (br 0))",
        "(if (local.get $flag) (then UNWIND) (else (call $stop_rewind)))",
        "(if (local.get $flag) (then UNWIND (return))) (call $stop_rewind)",
        "(if (local.get $flag) (then UNWIND)) (if (i32.load (i32.const 4)) (then (call $stop_rewind)))",
        "(block (br_if 0 (local.get $flag)) UNWIND (unreachable)) UNWIND",
        "(loop UNWIND (call $stop_unwind) (br 0))",
        "(loop UNWIND (call $only_stops) (br 0))",
    ] {
        assert!(damage(runtime(body)).is_none(), "{body}");
    }
}

#[test]
fn runtimes_in_the_shapes_of_real_ones_are_accepted_and_work() {
    for (program, expected) in [("jumps", "0 1 2 3 caught\n"), ("coroutines", "a0 b0 a1 b1 a2 b2\n")] {
        for level in ["-O0", "-O2", "-Oz"] {
            let linked = build(&format!("tests/optimise/programs/{program}.c"), level);
            for options in [Options::new(), eager().ignore_imports(true)] {
                assert_eq!(printed(&transform(&linked, &options.strip_debug(true))), expected, "{program} {level}");
            }
        }
    }
}

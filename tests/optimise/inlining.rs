//! Inlined code behaves as the call did, and is inlined only where that pays.

use std::fmt::Write;

use fermata_testkit::{Suspend, Wasi, compile};
use wasm_fermata::{OptLevel, Options};

use crate::optimise::inspect::{LEVELS, callees_of, eager, o2, result, survivors, transform};

/// Checks that `run` returns `expected` before and after, and returns whether `$callee` was inlined.
#[track_caller]
fn is_inlined(items: &str, expected: i32) -> bool {
    let module = format!("(module {items})");
    let output = transform(&module, &eager().instrument(false));
    assert_eq!((result(&module), result(&output)), (expected, expected));
    survivors(&output, &["callee"]).is_empty()
}

#[test]
fn arguments_keep_their_order_whether_they_are_forwarded_stored_or_unused() {
    for (body, expected) in [
        ("local.get 0 local.get 1 local.get 2 i32.sub i32.sub", 93),
        ("local.get 0 local.get 2 i32.sub", 97),
        ("local.get 1 local.get 0 i32.sub", -90),
        ("local.get 0 local.get 1 i32.sub local.get 0 i32.mul", 9000),
        ("local.get 0 local.get 1 local.get 1 i32.mul i32.add", 200),
        ("i32.const 5 local.set 0 local.get 0", 5),
        ("i32.const 7", 7),
    ] {
        let items = format!(
            r#"(func $callee (param i32 i32 i32) (result i32) {body})
            (func (export "run") (result i32) (local i32)
                (i32.add (local.tee 0 (i32.const 1000)) (call $callee (i32.const 100) (i32.const 10) (i32.const 3)))
                (i32.sub (local.get 0)))"#
        );
        assert!(is_inlined(&items, expected), "{body}");
    }
}

#[test]
fn locals_start_at_zero_on_every_pass_through_a_loop() {
    for write in [
        "(local.set $seen (i32.add (local.get $seen) (local.get $first)))",
        "(if (local.get $first) (then (local.set $seen (i32.const 1))))",
        "(if (local.get $first) (then (local.set $seen (i32.const 1))) (else (return (local.get $seen))))",
        "(block (br_if 0 (i32.eqz (local.get $first))) (local.set $seen (i32.const 1)))",
    ] {
        let items = format!(
            r#"(func $callee (param $first i32) (result i32) (local $seen i32) {write} (local.get $seen))
            (func $between (param i32) (result i32) (call $callee (local.get 0)))
            (func (export "run") (result i32) (local $i i32) (local $sum i32)
                (loop (block (local.set $sum (i32.add (local.get $sum) (call $between (i32.eqz (local.get $i))))))
                    (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 5))))
                (local.get $sum))"#
        );
        assert!(is_inlined(&items, 1), "{write}");
    }
}

#[test]
fn every_way_out_of_the_callee_returns_to_the_caller() {
    for body in [
        "i32.const 9 i32.const 1 return",
        "(block (loop (return (i32.const 1)))) i32.const 2",
        "i32.const 1 br 0",
        "(drop (br_if 0 (i32.const 1) (local.get 0))) i32.const 2",
        "(drop (block (result i32) (br_table 0 1 (i32.const 1) (local.get 0)))) i32.const 2",
        "i32.const 1 ref.null func br_on_null 0 drop drop i32.const 2",
    ] {
        let items = format!(
            r#"(func $callee (param i32) (result i32) {body})
            (func (export "run") (result i32) (block (result i32) (i32.add (i32.const 40) (call $callee (i32.const 1)))))"#
        );
        assert!(is_inlined(&items, 41), "{body}");
    }
}

#[test]
fn several_results_can_return_early() {
    let items = r#"
        (func $callee (param i32) (result i32 i64)
            (if (local.get 0) (then (return (i32.const 50) (i64.const 8)))) (i32.const 0) (i64.const 0))
        (func (export "run") (result i32) (call $callee (i32.const 1)) i32.wrap_i64 i32.sub)"#;
    assert!(is_inlined(items, 42));
}

#[test]
fn references_that_cannot_be_null_need_no_zero() {
    let items = r#"
        (type $box (struct (field i32)))
        (func $callee (param $unused f32) (param $box (ref $box)) (result i32) (local $copy (ref $box)) (local $none anyref)
            (local.set $copy (local.get $box))
            (i32.add (struct.get $box 0 (local.get $copy)) (ref.is_null (local.get $none))))
        (func (export "run") (result i32)
            (loop (result i32) (call $callee (f32.const 0) (struct.new $box (i32.const 41)))))"#;
    assert!(is_inlined(items, 42));
}

#[test]
fn an_inlined_throw_reaches_the_handler_around_the_call() {
    let items = r#"
        (tag $error (param i32))
        (func $callee (param i32) (throw $error (local.get 0)))
        (func (export "run") (result i32)
            (block (result i32) (try_table (catch $error 0) (call $callee (i32.const 42))) (i32.const 0)))"#;
    assert!(is_inlined(items, 42));
}

#[test]
fn tail_calls_handlers_and_recursion_stay_calls() {
    let run = r#"(func (export "run") (result i32) (i32.add (call $callee (i32.const 3)) (i32.const 1)))"#;
    for body in [
        "(return_call $other (local.get 0))",
        "(try_table (catch $error 0) (throw $error (local.get 0))) unreachable",
        "(if (result i32) (local.get 0) (then (call $callee (i32.const 0))) (else (i32.const 3)))",
    ] {
        let items = format!(
            "(tag $error (param i32)) (func $other (param i32) (result i32) (local.get 0))
            (func $callee (param i32) (result i32) {body}) {run}"
        );
        assert!(!is_inlined(&items, 4), "{body}");
    }
}

#[test]
fn nested_inlining_cannot_explode() {
    let mut module = r#"(module (global (mut i32) (i32.const 0)) (func $f0 (global.set 0 (i32.const 1)))"#.to_owned();
    for level in 1..=60 {
        write!(module, "(func $f{level} (call $f{0}) (call $f{0}))", level - 1).unwrap();
    }
    let unlimited = wasm_fermata::InlineLimits { always: Some(u32::MAX), ..Default::default() };
    let output = transform(module + r#"(export "run" (func $f60)))"#, &o2().instrument(false).inline_limits(unlimited));
    assert!(output.len() < 2 << 20, "{} bytes", output.len());
}

const WRAPPED_WRITE: &str = r#"(module
    (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 1)
    (data (i32.const 0) "\08\00\00\00\03\00\00\00hi\0a")
    (func $raw (param i32 i32 i32 i32) (result i32)
        (i32.and (call $fd_write (local.get 0) (local.get 1) (local.get 2) (local.get 3)) (i32.const 0xffff)))
    (func $greet (drop (call $raw (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16))))
    (func $main (export "_start") (local $i i32)
        (loop (call $greet) (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 3))))))"#;

#[test]
fn a_chain_of_blocking_wrappers_collapses_and_still_suspends() {
    let plain = transform(WRAPPED_WRITE, &Options::new());
    for level in &LEVELS[1..] {
        let output = transform(WRAPPED_WRITE, &Options::new().level(*level));
        assert_eq!(survivors(&output, &["raw", "greet"]), [""; 0], "{level:?}");
        assert!(output.len() < plain.len(), "{level:?}");
        let run = Wasi::new().run_suspending(&compile(output), Suspend::Everywhere).unwrap();
        assert_eq!((&*run.outcome.stdout, run.suspensions), ("hi\nhi\nhi\n", 3), "{level:?}");
    }
}

#[test]
fn a_run_that_does_not_instrument_leaves_what_could_suspend() {
    let output = transform(WRAPPED_WRITE, &eager().instrument(false));
    assert_eq!(survivors(&output, &["raw", "greet"]), ["raw", "greet"]);
}

#[test]
fn only_o3_spends_size_on_inlining() {
    let calls = "(call $mix (local.get 0)) (local.set 0)".repeat(10);
    let module = format!(
        r#"(module
            (func $mix (param i32) (result i32) (i32.xor (i32.shl (local.get 0) (i32.const 13)) (local.get 0)))
            (func $run (export "run") (param i32) {calls}))"#
    );
    for level in LEVELS {
        let output = transform(&module, &Options::new().instrument(false).level(level));
        assert_eq!(callees_of(&output, "run").len(), if level == OptLevel::O3 { 0 } else { 10 }, "{level:?}");
    }
}

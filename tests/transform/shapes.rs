//! Ten times as much of anything in one function gives at most fifteen times the output.
//!
//! Engines are too slow on these shapes, so the output is only validated.

use fermata_testkit::Configuration;
use wasm_fermata::{OptLevel, Options};
use wasmparser::{Validator, WasmFeatures};

use crate::transform::machine::{module, transform};

const CALL: &str = "(local.set 0 (call $pause (local.get 0)))";

/// `body(n)` is the inside of a function from `i32` to `i32`.
fn assert_linear(body: impl Fn(usize) -> String) {
    let function =
        |n| format!(r#"(tag $tag) (func (export "run") (param i32) (result i32) {} (local.get 0))"#, body(n));
    let inputs = [3_000, 30_000].map(|n| wat::parse_str(module(&function(n))).unwrap());
    let levels = [OptLevel::O0, OptLevel::O3].map(|level| (format!("{level:?}"), Options::new().level(level)));
    for (name, options) in Configuration::strategies().map(|each| (each.name, each.options)).chain(levels) {
        println!("{name}");
        let [small, large] = inputs.each_ref().map(|input| transform(input, &options).wasm);
        assert!(large.len() <= 15 * small.len(), "{} bytes, then {}", small.len(), large.len());
        Validator::new_with_features(WasmFeatures::all()).validate_all(&large).unwrap();
    }
}

fn nested(n: usize, open: &str, close: &str) -> String {
    format!("{open} {CALL} ").repeat(n) + &format!("{close} ").repeat(n)
}

fn for_each_local(n: usize, code: impl Fn(usize) -> String) -> String {
    (1..=n).map(code).collect()
}

fn locals(n: usize) -> String {
    format!("(local {})", "i32 ".repeat(n))
}

fn sum(local: usize) -> String {
    format!("(local.set 0 (i32.add (local.get 0) (local.get {local})))")
}

#[test]
fn calls() {
    assert_linear(|n| CALL.repeat(n));
}

#[test]
fn calls_in_one_loop() {
    assert_linear(|n| format!("loop {} (br_if 0 (local.get 0)) end", CALL.repeat(n)));
}

#[test]
fn nested_blocks() {
    assert_linear(|n| nested(n, "block", "(br_if 0 (local.get 0)) end"));
}

#[test]
fn nested_ifs() {
    assert_linear(|n| nested(n, "local.get 0 if", "else nop end"));
}

#[test]
fn nested_loops() {
    assert_linear(|n| nested(n, "loop", "(br_if 0 (local.get 0)) end"));
}

#[test]
fn nested_try_tables() {
    assert_linear(|n| format!("block {} end", nested(n, "try_table (catch $tag 0)", "end")));
}

#[test]
fn nested_legacy_handlers() {
    assert_linear(|n| nested(n, "try (throw $tag) catch $tag", "end"));
}

#[test]
fn locals_that_are_live_across_a_few_calls() {
    let load = |local| format!("(local.set {local} (i32.load (local.get 0)))");
    assert_linear(|n| locals(n) + &for_each_local(n, load) + &CALL.repeat(3) + &for_each_local(n, sum));
}

#[test]
fn locals_that_are_each_live_across_one_call() {
    let use_once = |local| format!("(local.set {local} (i32.load (local.get 0))) {CALL} {}", sum(local));
    assert_linear(|n| locals(n) + &for_each_local(n, use_once));
}

#[test]
fn locals_that_are_each_live_across_all_later_calls() {
    let fill = |local| format!("(local.set {local} (call $pause (local.get 0)))");
    assert_linear(|n| locals(n) + &for_each_local(n, fill) + &for_each_local(n, sum));
}

#[test]
fn operands() {
    assert_linear(|n| "(call $pause (local.get 0))".repeat(n) + &"i32.add ".repeat(n - 1) + "local.set 0");
}

//! `fermata explain`, through the binary.

mod chains;
mod formats;
mod summary;

use std::process::Command;

use fermata_testkit::{Outcome, run_with_input};

/// `main` reaches `env.sleep` by three direct calls, and by two if one is indirect.
const MODULE: &str = r#"(module
    (import "env" "sleep" (func $sleep))
    (import "env" "log" (func $log))
    (type $handler (func (param i32)))
    (type $pure (func (result i32)))
    (table funcref (elem $on_timer $constant))
    (func $main (export "run") (call $long) (call_indirect (type $handler) (i32.const 7) (i32.const 0)))
    (func $long (call $longer))
    (func $longer (call $sleep))
    (func $on_timer (param i32) (local $wide v128)
        (local.set $wide (i32x4.splat (i32.load (local.get 0))))
        (call $sleep)
        (v128.store (local.get 0) (local.get $wide)))
    (func $constant (result i32) (i32.const 1))
    (func $compute (result i32) (call_indirect (type $pure) (i32.const 1)))
    (func $report (call $log))
    (func $outer (call $long))
    (memory 1))"#;

fn explain(module: impl AsRef<[u8]>, arguments: &[&str]) -> Outcome {
    run_with_input(Command::new(env!("CARGO_BIN_EXE_fermata")).args(["explain", "-"]).args(arguments), module.as_ref())
}

#[track_caller]
fn answer(module: impl AsRef<[u8]>, arguments: &[&str]) -> String {
    explain(module, arguments).success().stdout
}

#[track_caller]
fn json(module: impl AsRef<[u8]>, arguments: &[&str]) -> serde_json::Value {
    serde_json::from_str(&answer(module, &[arguments, &["--format", "json"]].concat())).unwrap()
}

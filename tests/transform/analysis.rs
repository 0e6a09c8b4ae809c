//! Which functions are instrumented, with no lists given.

use wasm_fermata::{Cause, Options};

use crate::transform::machine::{instrumented, module, transform};

/// `$blocks` can suspend. `$idle` has its type and `$wide` another, and neither can.
const TARGETS: &str = "
    (type $narrow (func (param i32) (result i32)))
    (type $wide (func (param i64) (result i32)))
    (func $blocks (type $narrow) (call $pause (local.get 0)))
    (func $idle (type $narrow) (local.get 0))
    (func $wide (type $wide) (i32.const 0))";

/// Whether a function that calls slot 0 of `$table` with the type `$narrow` is instrumented.
fn indirect_call_suspends(fields: &str) -> bool {
    let caller = "(func $caller (result i32) (call_indirect $table (type $narrow) (i32.const 0) (i32.const 0)))";
    instrumented(&module(&format!("{fields} {TARGETS} {caller}")), &Options::new()).contains(&"caller".to_owned())
}

#[test]
fn only_functions_that_reach_a_blocking_call_are_instrumented() {
    let fields = "
        (func $leaf)
        (func $near (call $leaf) (drop (call $pause (i32.const 0))))
        (func $ping (call $pong))
        (func $pong (call $ping) (call $near))
        (func $apart (call $leaf) (call $apart))";
    let report = transform(module(fields), &Options::new()).report;
    let causes: Vec<_> =
        report.instrumented.iter().map(|function| (&function.name[..], function.cause.clone())).collect();
    let calls = |name: &str| Cause::Calls(name.to_owned());
    assert_eq!(causes[1..], [("ping", calls("pong")), ("pong", calls("near"))]);
    assert_eq!((causes[0].0, report.functions), ("near", 5));
}

#[test]
fn indirect_calls_are_pruned_by_table() {
    assert!(indirect_call_suspends("(table $table funcref (elem $idle $blocks))"));
    assert!(!indirect_call_suspends("(table $table funcref (elem $idle)) (table funcref (elem $blocks))"));
}

#[test]
fn indirect_calls_are_pruned_by_type() {
    let fields = format!(
        "{TARGETS} (table funcref (elem $blocks $wide))
        (func $same (result i32) (call_indirect (type $narrow) (i32.const 0) (i32.const 0)))
        (func $other (result i32) (call_indirect (type $wide) (i64.const 0) (i32.const 1)))"
    );
    assert_eq!(instrumented(&module(&fields), &Options::new()), ["blocks", "same"]);
}

#[test]
fn a_table_that_the_host_can_change_may_hold_anything() {
    assert!(indirect_call_suspends(r#"(table $table (export "table") funcref (elem $idle))"#));
    assert!(indirect_call_suspends(r#"(import "env" "table" (table $table 1 funcref))"#));
}

#[test]
fn a_table_that_the_module_changes_may_hold_any_function_that_is_referred_to() {
    let storing = |function| {
        format!(
            "(table $table 1 funcref) (elem declare func {function})
            (func (table.set $table (i32.const 0) (ref.func {function})))"
        )
    };
    assert!(indirect_call_suspends(&storing("$blocks")));
    assert!(!indirect_call_suspends(&storing("$idle")));
    assert!(indirect_call_suspends(
        r#"(table $table 1 funcref) (func (export "put") (param funcref) (table.set $table (i32.const 0) (local.get 0)))"#
    ));
}

#[test]
fn call_ref_suspends_only_if_a_reference_can() {
    let suspends = |fields: &str| {
        let caller = "(func $caller (result i32) (call_ref $narrow (i32.const 0) (global.get $target)))";
        instrumented(&module(&format!("{TARGETS} {fields} {caller}")), &Options::new()).contains(&"caller".to_owned())
    };
    assert!(!suspends("(global $target (mut (ref $narrow)) (ref.func $idle))"));
    assert!(suspends("(global $target (mut (ref $narrow)) (ref.func $blocks))"));
    assert!(suspends(r#"(global $target (export "target") (mut (ref $narrow)) (ref.func $idle))"#));
}

#[test]
fn if_nothing_can_suspend_nothing_is_instrumented() {
    let module = module("(table funcref (elem $caller)) (func $caller (call_indirect (i32.const 0)))");
    assert_eq!(instrumented(&module, &Options::new()), [""; 0]);
}

#[test]
fn a_long_chain_of_calls_does_not_exhaust_the_stack() {
    const LENGTH: usize = 30_000;
    let chain: String = (1..LENGTH).map(|function| format!("(func (call {}))", function + 1)).collect();
    let module = module(&format!("{chain} (func (drop (call $pause (i32.const 0))))"));
    assert_eq!(instrumented(&module, &Options::new()).len(), LENGTH);
}

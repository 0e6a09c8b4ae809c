//! Unused functions go, and identical ones become one.

use fermata_testkit::{Clang, tools};
use wasm_fermata::{OptLevel, Options, Pass};

use crate::optimise::inspect::{o2, result, survivors, transform};

#[test]
fn only_functions_that_nothing_reaches_are_removed() {
    let module = r#"(module
        (import "env" "spare" (func $spare_import))
        (table (export "table") 1 funcref)
        (elem (i32.const 0) $in_table)
        (elem funcref (ref.func $in_segment))
        (global (export "global") funcref (ref.func $in_global))
        (func (export "fill") (table.init 1 (i32.const 0) (i32.const 0) (i32.const 1)))
        (start $start)
        (func $ping (call $pong))
        (func $pong (call $ping))
        (func $in_table (drop (i32.const 1)))
        (func $in_segment (drop (i32.const 2)))
        (func $in_global (drop (i32.const 3)))
        (func $tail_called (drop (i32.const 4)))
        (func $start (return_call $tail_called)))"#;
    let names = ["spare_import", "in_table", "in_segment", "in_global", "tail_called", "start", "ping", "pong"];
    let removing = Options::new().instrument(false).pass(Pass::RemoveUnused);
    assert_eq!(survivors(&transform(module, &removing), &names), names[..6]);
    assert_eq!(survivors(&transform(module, &Options::new().instrument(false)), &names), names);
}

#[test]
fn a_function_in_a_private_table_loses_its_body_unless_a_call_has_its_type() {
    let module = r#"(module
        (table funcref (elem $callable $uncallable))
        (func $callable (result i32) (call $needed))
        (func $uncallable (result i64) (call $spare))
        (func $needed (result i32) (i32.const 42))
        (func $spare (result i64) (i64.const 1))
        (global $slot (export "slot") (mut i32) (i32.const 0))
        (func (export "run") (result i32) (call_indirect (result i32) (global.get $slot))))"#;
    let output = transform(module, &Options::new().instrument(false).pass(Pass::RemoveUnused));
    assert_eq!(survivors(&output, &["needed", "spare"]), ["needed"]);
    assert_eq!(result(output), 42);
}

#[test]
fn identical_functions_merge_unless_their_types_differ() {
    let module = r#"(module
        (type $open (sub (func (result i32))))
        (type $final (func (result i32)))
        (table funcref (elem $first $second $other_type))
        (func $first (type $final) (i32.const 14))
        (func $second (type $final) (i32.const 14))
        (func $other_type (type $open) (i32.const 14))
        (func (export "run") (type $final)
            (i32.add (call_indirect (type $final) (i32.const 0)) (call_indirect (type $final) (i32.const 1)))
            (i32.add (call_indirect (type $open) (i32.const 2)))))"#;
    let output = transform(module, &o2().instrument(false));
    assert_eq!(survivors(&output, &["first", "second", "other_type"]), ["first", "other_type"]);
    assert_eq!(result(output), 42);
}

#[test]
fn callers_merge_when_their_callees_have() {
    let family = |name: &str, value| {
        format!(
            "(func ${name}_outer (result i32) (return_call ${name}_middle))
            (func ${name}_middle (result i32) (call ${name}_leaf))
            (func ${name}_leaf (result i32) (i32.const {value}))
            (table (export \"{name}\") funcref (elem ${name}_outer ${name}_middle ${name}_leaf))"
        )
    };
    let run = r#"(func (export "run") (result i32) (i32.sub (call $c_outer) (call $b_outer)))"#;
    let module = format!("(module {} {} {} {run})", family("a", 100_000), family("b", 100_000), family("c", 100_042));
    let output = transform(module, &o2().instrument(false));
    assert_eq!(survivors(&output, &["a_outer", "b_outer", "c_outer"]), ["a_outer", "c_outer"]);
    assert_eq!(result(output), 42);
}

#[test]
fn functions_that_could_suspend_merge_only_in_the_run_that_instruments() {
    let module = r#"(module
        (import "env" "sleep" (func $sleep))
        (table funcref (elem $first $second))
        (func (export "run") (param i32) (call_indirect (local.get 0)))
        (func $first (call $sleep) (call $sleep))
        (func $second (call $sleep) (call $sleep)))"#;
    assert_eq!(survivors(&transform(module, &o2().instrument(false)), &["first", "second"]), ["first", "second"]);
    assert_eq!(survivors(&transform(module, &o2()), &["first", "second"]), ["first"]);
}

#[test]
fn exported_functions_stay_distinct() {
    let module = r#"(module
        (@dylink.0 (mem-info))
        (table (export "table") funcref (elem $in_table))
        (func $in_table (param i32) (result i32) (i32.mul (local.get 0) (i32.const 7)))
        (func $a (export "a") (param i32) (result i32) (i32.mul (local.get 0) (i32.const 7)))
        (func $b (export "b") (param i32) (result i32) (i32.mul (local.get 0) (i32.const 7))))"#;
    let names = ["in_table", "a", "b"];
    assert_eq!(survivors(&transform(module, &o2().instrument(false)), &names), names);
}

#[test]
fn functions_with_line_tables_of_their_own_are_not_merged() {
    let source = "int first(int x) { return 1 / x; }
        int second(int x) { return 1 / x; }
        int (*volatile both[])(int) = {first, second};
        int main(int count, char **arguments) { return both[count](1); }";
    // Either way, the module has the C library's DWARF.
    for (debug, expected) in [("-g", &["first", "second"][..]), ("-g0", &["first"])] {
        let linked = Clang::c().args(["-O2", debug]).source("main.c", source).build();
        assert_eq!(survivors(&transform(linked, &o2()), &["first", "second"]), expected);
    }
}

#[test]
fn no_program_of_the_corpus_grows() {
    for name in ["lua", "cxx", "zstd"] {
        let input = std::fs::read(tools::corpus(name)).unwrap();
        for level in [OptLevel::O2, OptLevel::Oz] {
            let options = Options::new().instrument(false).level(level);
            let once = transform(&input, &options);
            assert!(once.len() < input.len(), "{name} at {level:?}");
            // The first run gains from the linker's padding, which could hide what inlining adds.
            assert!(transform(&once, &options).len() <= once.len(), "{name} at {level:?}, again");
        }
    }
}

#[test]
fn a_reference_stays_declared_when_the_global_that_held_it_goes() {
    let module = r#"(module (func $target) (global funcref (ref.func $target))
        (func (export "run") (result funcref) (ref.func $target)))"#;
    assert_eq!(survivors(&transform(module, &o2().instrument(false)), &["target"]), ["target"]);
}

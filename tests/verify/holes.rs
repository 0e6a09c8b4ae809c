//! Wrong function lists, and the function that `verify` names for each.

use fermata_testkit::tools;
use wasm_fermata::{KeepNames, OptLevel, Options, transform};

use crate::verify::{assert_contains, command, failure, fault, finding, removing};

fn only(functions: &[&str]) -> Options {
    Options::new().only_functions(functions.iter().copied())
}

fn direct_only() -> Options {
    Options::new().ignore_indirect(true)
}

fn chain() -> String {
    command(
        r#"(table funcref (elem $leaf))
        (func $leaf (drop (call $pause)))
        (func $dispatch (call_indirect (i32.const 0)))
        (func $middle (call $dispatch))
        (func $main (export "_start") (drop (call $pause)) (call $middle))"#,
    )
}

#[test]
fn a_removed_interpreter_loop_is_named() {
    let messages = fault(std::fs::read(tools::corpus("lua")).unwrap(), removing("luaV_execute"));
    assert!(messages.starts_with("error: `luaV_execute` was on the stack"), "{messages}");
    assert_contains(&messages, "help: stop removing `luaV_execute`");
}

#[test]
fn each_kind_of_hole_is_named_at_every_level() {
    for level in [OptLevel::O0, OptLevel::O2, OptLevel::Oz] {
        for (list, function, help) in [
            (removing("middle"), "middle", "stop removing `middle`"),
            (removing("main"), "main", "stop removing `main`"),
            (only(&["main", "leaf", "middle"]), "dispatch", "put `dispatch` on the only-list"),
            (direct_only(), "dispatch", "--add `dispatch`"),
        ] {
            // With -O, the only-list takes in a function that Binaryen would have inlined.
            let list = if help.contains("only-list") { list.no_inline([function]) } else { list };
            let messages = fault(chain(), list.level(level));
            assert_contains(&messages, &format!("error: `{function}` was on the stack"));
            assert_contains(&messages, help);
        }
    }
}

#[test]
fn following_the_advice_closes_the_hole() {
    assert!(finding(chain(), direct_only().add_functions(["dispatch"])).is_sound());
    assert!(finding(chain(), only(&["main", "leaf", "middle", "dispatch"])).is_sound());
}

#[test]
fn one_run_names_every_hole_on_the_stack() {
    let messages = fault(chain(), only(&["main", "leaf"]));
    assert_contains(&messages, "error: `dispatch` was on the stack");
    assert_contains(&messages, "note: `middle`, further up, is not on the only-list");
}

#[test]
fn a_stripped_function_is_named_by_its_index_in_the_input() {
    let stripped = transform(chain().as_bytes(), &Options::new().instrument(false).names(KeepNames::Never)).unwrap();
    assert_contains(&fault(stripped.wasm, direct_only().level(OptLevel::O2)), "error: `function[3]` was on the stack");
}

#[test]
fn an_instrumented_function_with_an_ignored_indirect_call_is_named() {
    let module = command(
        r#"(table funcref (elem $leaf))
        (func $leaf (drop (call $pause)))
        (func $main (export "_start") (call $leaf) (call_indirect (i32.const 0)))"#,
    );
    let messages = fault(module, direct_only());
    assert_contains(&messages, "`main` was on the stack at a suspension, in a call that is not instrumented");
    assert_contains(&messages, "drop --ignore-indirect");
}

#[test]
fn a_function_that_left_by_a_tail_call_is_named() {
    let module = command(
        r#"(func $forward (result i32) (return_call $pause))
        (func $main (export "_start") (drop (call $pause)) (drop (call $forward)))"#,
    );
    assert_contains(&fault(module, removing("forward")), "stop removing `forward`");
}

#[test]
fn a_name_cannot_control_the_terminal() {
    let module = command(r#"(func $f (@name "bad\1b[2J") (drop (call $pause))) (func (export "_start") (call $f))"#);
    assert_contains(&failure(module, &["--remove", "bad*"]), "`bad\\u{1b}[2J` was on the stack");
}

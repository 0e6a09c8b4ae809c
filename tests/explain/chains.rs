//! Why one function can or cannot suspend.

use crate::explain::{MODULE, answer, explain};

#[test]
fn the_shortest_chain_is_printed_with_its_indirect_step_marked() {
    let expected = "\
`main` can suspend:
  main
  ~> on_timer  [indirect call of type (i32) -> ()]
  -> env.sleep  [blocks]
";
    assert_eq!(answer(MODULE, &["main"]), expected);
}

#[test]
fn the_chain_avoids_calls_that_the_options_rule_out() {
    for options in [&["--ignore-indirect"][..], &["--remove", "on_timer"]] {
        let chain = answer(MODULE, &[&["main"], options].concat());
        assert!(chain.ends_with("  main\n  -> long\n  -> longer\n  -> env.sleep  [blocks]\n"), "{chain}");
    }
}

#[test]
fn each_reason_for_not_suspending_is_named() {
    for (arguments, reason) in [
        (&["compute"][..], "no call in it, direct or indirect, leads to a blocking import"),
        (&["report", "--blocking", "env.sleep"], "no call in it"),
        (&["env.log", "--blocking", "env.sleep"], "an import that does not block"),
        (&["long", "--remove", "long"], "because it is on the remove-list"),
        (&["outer", "--remove", "longer"], "because `longer` is on the remove-list"),
        (&["outer", "--only", "longer"], "because it is not on the only-list"),
        (&["main", "--ignore-indirect", "--remove", "long"], "because it makes an indirect call"),
    ] {
        let answer = answer(MODULE, arguments);
        assert!(answer.contains("cannot suspend") && answer.contains(reason), "{arguments:?}: {answer}");
    }
}

#[test]
fn a_chain_may_end_in_a_list_or_outside_the_module() {
    let listed = answer(MODULE, &["outer", "--ignore-imports", "--add", "long"]);
    assert!(listed.ends_with("  -> long  [listed, or marked as blocking]\n"), "{listed}");
    let open = answer(r#"(module (table (export "t") 1 funcref) (func $f (call_indirect (i32.const 0))))"#, &["f"]);
    assert!(open.ends_with("  ~> a function from outside the module  [indirect call of type () -> ()]\n"), "{open}");
}

#[test]
fn a_runtime_suspends_at_its_top_and_stops_unwinds_at_its_bottom() {
    let module = r#"(module
        (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
        (import "asyncify" "stop_unwind" (func $stop_unwind))
        (func $pause (call $start_unwind (i32.const 16)))
        (func $drive (call $pause) (call $stop_unwind))
        (func $main (call $drive)))"#;
    assert!(answer(module, &["pause"]).starts_with("`pause` can suspend, and is not instrumented"));
    assert!(answer(module, &["main"]).contains("because `drive` belongs to the runtime, and stops unwinds"));
}

#[test]
fn names_are_demangled_and_found_in_any_spelling() {
    let module = r#"(module
        (import "env" "sleep" (func $sleep))
        (func $_ZN3net4readEi.llvm.77 (call $f))
        (func $f (call $_ZN4core3fmt5write17h0123456789abcdefE))
        (func $_ZN4core3fmt5write17h0123456789abcdefE (export "write") (call $sleep)))"#;
    for query in ["_ZN3net4readEi", "net::read", "net::*", "1", "function[1]"] {
        let chain = answer(module, &[query]);
        assert!(chain.starts_with("`net::read(int)") && chain.contains("-> f\n  -> core::fmt::write\n"), "{chain}");
    }
    for query in ["write", "core::fmt::write"] {
        assert!(answer(module, &[query]).starts_with("`core::fmt::write` can suspend"));
    }
}

#[test]
fn a_wildcard_explains_every_match() {
    assert_eq!(answer(MODULE, &["long*"]).matches("can suspend").count(), 2);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let calls: String = (0..50_000).map(|callee| format!("(func (call {callee}))")).collect();
    assert_eq!(
        answer(format!(r#"(module (import "env" "sleep" (func)) {calls})"#), &["50000"]).lines().count(),
        50_002
    );
}

#[test]
fn an_unknown_function_or_a_bad_module_is_an_error() {
    for (module, message) in [(MODULE, "no function `absent`"), ("", "the file is empty")] {
        let outcome = explain(module, &["absent"]);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (1, ""));
        assert!(outcome.stderr.contains(message) && outcome.stderr.contains("help:"), "{}", outcome.stderr);
    }
}

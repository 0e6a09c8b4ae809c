//! The summary of a whole module.

use serde_json::json;
use wasm_fermata::{Options, transform};

use crate::explain::{MODULE, answer, json};

#[test]
fn imports_and_indirect_calls_are_ranked_by_the_functions_that_reach_them() {
    let summary = answer(MODULE, &[]);
    let expected = "\
6 of 8 functions are instrumented

Blocking imports, by the instrumented functions that reach them:
       5  env.sleep
       1  env.log

Indirect call types, by the instrumented functions that reach them:
       1  (i32) -> (), which can reach on_timer

Functions that grow most, in bytes:
";
    assert!(summary.starts_with(expected) && summary.contains("\nLargest frames, in bytes:\n"), "{summary}");
}

#[test]
fn growth_and_frames_are_those_of_the_real_output() {
    let instrumented = transform(MODULE.as_bytes(), &Options::new()).unwrap().report.instrumented;
    let summary = json(MODULE, &["--top", "1"]);
    let (growth, frame) = (&summary["growth"][0], &summary["frames"][0]);

    let most_growth = instrumented.iter().map(|function| function.size_after - function.size_before).max().unwrap();
    assert_eq!(growth["size_after"].as_u64().unwrap() - growth["size_before"].as_u64().unwrap(), most_growth as u64);
    assert_eq!(frame["function"]["name"], "on_timer");
    assert_eq!(frame["frame_size"], json!(instrumented.iter().map(|function| function.frame_size).max()));
    assert_eq!(summary["growth"].as_array().unwrap().len(), 1);
}

#[test]
fn each_allocation_is_listed_with_its_place() {
    let module = r#"(module
        (import "env" "malloc" (func $malloc (param i32) (result i32)))
        (memory (export "memory") 1)
        (global $__stack_pointer (mut i32) (i32.const 4096))
        (func $brief (export "brief") (i32.store (call $malloc (i32.const 12)) (i32.const 1)))
        (func $lasting (export "lasting") (result i32) (call $malloc (i32.const 20))))"#;
    let expected = "\
1 of 2 allocations move to the stack:
  `brief` calls `env.malloc` for 12 bytes: moved to the stack
  `lasting` calls `env.malloc` for 20 bytes: a pointer to it is returned
";
    let arguments = ["-O3", "--ignore-imports"];
    let summary = answer(module, &arguments);
    assert!(summary.ends_with(expected), "{summary}");
    let allocations = &json(module, &arguments)["allocations"];
    assert_eq!(
        [&allocations[0]["moved"], &allocations[1]["reason"]],
        [&json!(true), &json!("a pointer to it is returned")]
    );
}

#[test]
fn a_name_that_doubles_with_each_substitution_is_not_demangled_in_full() {
    let steps: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|n| format!("S_IS{n}_S{n}_E")).collect();
    let module =
        format!(r#"(module (import "env" "p" (func $p)) (func $_Z1g1BIccE{steps} (export "g") (call $p) (call $p)))"#);
    assert!(answer(module, &[]).len() < 100_000);
}

#[test]
fn a_module_that_cannot_suspend_takes_one_line() {
    assert_eq!(answer(MODULE, &["--ignore-imports"]), "0 of 8 functions are instrumented\n");
}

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
fn a_module_that_cannot_suspend_takes_one_line() {
    assert_eq!(answer(MODULE, &["--ignore-imports"]), "0 of 8 functions are instrumented\n");
}

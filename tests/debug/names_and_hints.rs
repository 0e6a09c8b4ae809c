//! Names and branch hints stay with what they describe, though indices and offsets move.

use wasm_fermata::transform;

use crate::debug::every_way;

/// Replacing the imported control moves every function's index.
const MODULE: &str = r#"(module
  (import "asyncify" "get_state" (func $state (result i32)))
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory 1)
  (global $counter (mut i32) (i32.const 0))
  (func $unused (param $ignored i32))
  (func $plain (export "plain") (param $input i32) (result i32)
    (i32.mul (local.get $input) (i32.const 7001))
    (@metadata.code.branch_hint "\00") (if (then (global.set $counter (call $state))))
    (local.get $input))
  (func $run (export "run") (param $left i32) (result i32) (local $unread f64) (local $total i32)
    (loop $again
      (local.set $total (i32.xor (call $pause (local.get $left)) (i32.const 7002)))
      (i32.mul (local.get $total) (i32.const 7003))
      (@metadata.code.branch_hint "\00") (if (then (local.set $left (call $pause (local.get $total)))))
      (i32.mul (local.get $left) (i32.const 7004))
      (@metadata.code.branch_hint "\01") (br_if $again))
    (local.get $total)))"#;

/// The output of each way as text, in which the printer has resolved names and placed hints.
fn printed() -> impl Iterator<Item = (String, String)> {
    let print = |options| wasmprinter::print_bytes(transform(MODULE.as_bytes(), &options).unwrap().wasm).unwrap();
    every_way().into_iter().map(move |(way, options)| (way, print(options)))
}

#[test]
fn names_stay_and_added_functions_get_one() {
    for (way, text) in printed() {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        for expected in [
            r#"(export "run" (func $run))"#,
            r#"(export "plain" (func $plain))"#,
            "local.get $input i32.const 7001",
            "local.get $left i32.const 7004",
        ] {
            assert!(words.contains(expected), "{way}: no {expected} in\n{text}");
        }
        // The optimiser drops a global that nothing reads, and the name of a local that it moves.
        if !["O2", "O3", "Oz"].contains(&&*way) {
            assert!(
                words.contains("i32.xor local.set $total") && words.contains("global.set $counter"),
                "{way}:\n{text}"
            );
        }
        assert!(!words.contains("local.set $unread") && !words.contains("local.tee $unread"), "{way}:\n{text}");
        let functions: Vec<_> = text.lines().filter(|line| line.starts_with("  (func ")).collect();
        assert!(functions.len() >= 5 && functions.iter().all(|line| line.starts_with("  (func $")), "{way}:\n{text}");
    }
}

#[test]
fn branch_hints_predict_the_same_conditions() {
    for (way, text) in printed() {
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let is_hint = |line: &str| line.starts_with("(@metadata.code.branch_hint");
        for pair in lines.windows(2).filter(|pair| is_hint(pair[0])) {
            assert!(pair[1].starts_with("if") || pair[1].starts_with("br_if"), "{way}: a hint on {}", pair[1]);
        }
        for (constant, likely) in [(7001, false), (7003, false), (7004, true)] {
            let start = lines.iter().position(|line| *line == format!("i32.const {constant}")).unwrap();
            let until_branch =
                lines[start..].iter().take_while(|line| !line.starts_with("if") && !line.starts_with("br_if"));
            let is_negated = until_branch.clone().filter(|line| **line == "i32.eqz").count() % 2 == 1;
            let hint = until_branch.last().filter(|line| is_hint(line));
            assert_eq!(
                hint.map(|hint| hint.contains(r"\01") != is_negated),
                Some(likely),
                "{way}, {constant}:\n{text}"
            );
        }
    }
}

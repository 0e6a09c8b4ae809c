//! JSON and DOT, and names that try to break out of them.

use serde_json::json;

use crate::explain::{MODULE, answer, json};

#[test]
fn json_has_the_chain_and_where_it_is_cut() {
    let function = |index, name| json!({ "index": index, "name": name, "symbol": name });
    let expected = json!({ "functions": [{
        "function": function(2, "main"),
        "can_suspend": false,
        "instrumented": false,
        "chain": [
            { "function": function(2, "main"), "indirect": null },
            { "function": function(5, "on_timer"), "indirect": "(i32) -> ()" },
            { "function": function(0, "env.sleep"), "indirect": null },
        ],
        "end": { "reason": "blocks" },
        "cut": { "at": function(2, "main"), "reason": "removed" },
    }]});
    assert_eq!(json(MODULE, &["main", "--remove", "main"]), expected);
}

#[test]
fn dot_draws_a_chain_or_all_that_can_suspend() {
    let expected = r#"digraph suspension {
  f0 [label="env.sleep", shape=box];
  f2 [label="main"];
  f5 [label="on_timer"];
  f2 -> f5 [style=dashed, label="(i32) -> ()"];
  f5 -> f0;
}
"#;
    assert_eq!(answer(MODULE, &["main", "--format", "dot"]), expected);
    let whole = answer(MODULE, &["--format", "dot"]);
    assert_eq!(whole.lines().filter(|line| line.contains(" -> f")).count(), 6, "{whole}");
    assert!(!whole.contains("compute"));
}

#[test]
fn a_name_stays_text_in_every_format() {
    let module = r#"(module (import "env" "sleep" (func)) (func (@name "a\"];\n\1b[2J&lt;\\") (call 0)))"#;
    assert!(answer(module, &["1"]).contains("\n  a\"];\\n\\u{1b}[2J&lt;\\\n"));
    assert!(!answer(module, &[]).contains('\x1b'));
    assert_eq!(json(module, &["1"])["functions"][0]["function"]["name"], "a\"];\n\x1b[2J&lt;\\");
    assert!(answer(module, &["--format", "dot"]).contains(r#"  f1 [label="a\"];\\n\\u{1b}[2J&amp;lt;\\"];"#));
}

//! Optimisation never blurs what the function lists keep apart.

use wasm_fermata::Options;

use crate::optimise::inspect::{callees_of, eager, o2, survivors, transform};

const CHAIN: &str = r#"(module
    (import "env" "sleep" (func $sleep))
    (global (mut i32) (i32.const 0))
    (func $pure (global.set 0 (i32.const 1)))
    (func $inner (call $sleep))
    (func $middle (call $inner))
    (func $outer (export "outer") (call $pure) (call $middle)))"#;

fn left_by(options: Options) -> Vec<&'static str> {
    survivors(&transform(CHAIN, &options), &["pure", "inner", "middle"])
}

#[test]
fn without_lists_everything_is_inlined() {
    assert_eq!(left_by(eager()), [""; 0]);
}

#[test]
fn a_listed_function_and_its_direct_caller_are_not_inlined() {
    assert_eq!(left_by(eager().remove_functions(["inner"])), ["inner", "middle"]);
    assert_eq!(left_by(eager().add_functions(["inner"]).propagate_added(false)), ["inner", "middle"]);
    assert_eq!(left_by(eager().only_functions(["inner"])), ["inner", "middle"]);
    assert_eq!(left_by(eager().add_functions(["pure"])), ["pure"]);
}

#[test]
fn nothing_is_inlined_into_a_listed_function() {
    for options in [eager().remove_functions(["outer"]), eager().only_functions(["outer"])] {
        let output = transform(CHAIN, &options);
        let callees = callees_of(&output, "outer");
        assert!(callees.contains(&"middle") && callees.contains(&"pure"), "{callees:?}");
    }
}

#[test]
fn a_listed_function_is_not_merged() {
    let module = r#"(module (func $first (export "first")) (func $second (export "second")))"#;
    for options in [o2().add_functions(["second"]), o2().remove_functions(["sec*"]), o2().no_inline(["first"])] {
        assert_eq!(survivors(&transform(module, &options), &["first", "second"]), ["first", "second"]);
    }
}

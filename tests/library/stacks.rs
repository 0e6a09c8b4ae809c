//! Overlapping calls of C code, each of which needs a stack of its own.

use wasm_fermata::host::{Error, Step};

use crate::library::guests::*;

#[test]
fn overlapping_calls_keep_their_stacks_whatever_the_layout() {
    for flag in ["-g", "-Wl,--strip-all", "-Wl,--stack-first"] {
        let instance = instance(c_library(&[WITH_ALLOCATOR, flag]));
        let at_rest = call(&instance, "stack_position", 0).unwrap();
        // The oldest goes on first, and would overwrite the others on a shared stack.
        let calls = [1, 2, 3].map(|seed| suspend(&instance, "fill", seed)).map(|call| {
            let Step::Suspended(call) = block_on(call.resume()).unwrap() else { panic!("`fill` waits twice") };
            call
        });
        call(&instance, "stack_position", 0).unwrap();
        assert_eq!(calls.map(|call| block_on(call.finish()).unwrap()), [64, 128, 192], "{flag}");
        assert_eq!(call(&instance, "stack_position", 0).unwrap(), at_rest, "{flag}");
    }
}

#[test]
fn without_an_allocator_a_second_call_is_refused_before_it_runs() {
    let instance = instance(c_library(&[]));
    let first = suspend(&instance, "fill", 1);
    let refusal = call(&instance, "fill", 2).unwrap_err();
    assert!(matches!(refusal, Error::NoStack(_)) && refusal.to_string().contains("--export=malloc"), "{refusal}");
    assert_eq!(log(&instance), [1]);

    call(&instance, "stack_position", 0).expect("a call that cannot suspend needs no stack of its own");
    assert_eq!(block_on(first.finish()).unwrap(), 64);
    assert_eq!(call(&instance, "fill", 2).unwrap(), 128);
}

#[test]
fn dropped_and_trapped_calls_give_their_stacks_back() {
    let instance = instance(c_library(&[WITH_ALLOCATOR]));
    let round = || {
        let calls = [1, 2].map(|seed| suspend(&instance, "fill", seed));
        assert!(matches!(call(&instance, "crash", 1), Err(Error::Trap(_))));
        drop(calls);
        assert!(matches!(call(&instance, "crash", 1), Err(Error::Trap(_))));
        ["stack_position", "pages"].map(|export| call(&instance, export, 0).unwrap())
    };
    let after_one = round();
    (0..100).for_each(|_| assert_eq!(round(), after_one));
    assert_eq!(call(&instance, "fill", 5).unwrap(), 320);
}

#[test]
fn an_overflow_ends_its_call_before_it_reaches_another_stack() {
    for flag in ["-Wl,--strip-all", "-Wl,--stack-first"] {
        let instance = program(c_library(&[WITH_ALLOCATOR, flag])).stack_size(8192).instantiate(store()).unwrap();
        // The second has the block just below the one that overflows.
        let others = [1, 2].map(|seed| suspend(&instance, "fill", seed));
        assert!(matches!(call(&instance, "kilobytes", 20), Err(Error::StackOverflow(_))), "{flag}");
        assert_eq!(call(&instance, "kilobytes", 7).unwrap(), 7);
        assert_eq!(others.map(|call| block_on(call.finish()).unwrap()), [64, 128], "{flag}");

        assert_eq!(call(&instance, "kilobytes", 20).unwrap(), 20, "the linker's stack is larger");
        assert!(matches!(call(&instance, "kilobytes", 100), Err(Error::StackOverflow(_))), "{flag}");
        assert!(matches!(call(&instance, "crash", 1), Err(Error::Trap(_))));
    }
}

#[test]
fn a_stack_that_malloc_cannot_give_is_an_error() {
    let library = c_library(&[WITH_ALLOCATOR, "-Wl,--max-memory=1048576"]);
    for size in [1 << 21, u32::MAX] {
        let instance = program(&library).stack_size(size).instantiate(store()).unwrap();
        let first = suspend(&instance, "fill", 1);
        assert!(call(&instance, "fill", 2).unwrap_err().to_string().contains("out of memory"));
        assert_eq!(block_on(first.finish()).unwrap(), 64);
    }
}

const WITH_COUNTER: &str = r#"(module
    (import "env" "wait" (func $wait (param i32) (result i32)))
    (memory 1)
    (global $calls (mut i32) (i32.const 0))
    (func (export "run") (param i32) (result i32)
        (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
        (call $wait (local.get 0))))"#;

#[test]
fn a_global_that_might_be_a_stack_pointer_forbids_overlap_and_reuse_after_a_drop() {
    let instance = instance(WITH_COUNTER);
    let first = suspend(&instance, "run", 1);
    assert!(matches!(call(&instance, "run", 2), Err(Error::NoStack(_))));
    drop(first);
    assert!(call(&instance, "run", 2).unwrap_err().to_string().contains("was dropped"));
}

#[test]
fn the_embedder_can_declare_that_there_is_no_stack() {
    let instance = program(WITH_COUNTER).without_stack().instantiate(store()).unwrap();
    let first = suspend(&instance, "run", 1);
    assert_eq!(call(&instance, "run", 2).unwrap(), 3);
    drop(first);
    assert_eq!(call(&instance, "run", 2).unwrap(), 3);
}

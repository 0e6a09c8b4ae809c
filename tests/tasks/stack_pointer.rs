//! Tasks get C stacks of their own however the stack pointer looks, or the module is refused.

use wasm_fermata::{Error, OptLevel, Options, transform};

use crate::tasks::guest::Guest;

/// Each of two tasks keeps its argument in a frame across a yield, and adds it to the exit code.
fn guest(globals: &str, frame: u32) -> String {
    let spawn = |record, stack, argument| {
        format!(
            "(call $spawn (i32.const {record}) (i32.const 1000) (i32.const {stack}) (i32.const 4096) (i32.const 0) (i32.const {argument}) (i32.const 0))"
        )
    };
    format!(
        r#"(module
        (import "fermata" "init" (func $init (param i32 i32 i32)))
        (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))
        (import "fermata" "yield" (func $yield))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1)
        {globals}
        (table funcref (elem $task))
        (func $task (param i32) (result i32) (local i32)
          (global.set 0 (local.tee 1 (i32.sub (global.get 0) (i32.const {frame}))))
          (i32.store (local.get 1) (local.get 0))
          (call $yield)
          (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.load (local.get 1))))
          (global.set 0 (i32.add (local.get 1) (i32.const {frame})))
          (i32.store (i32.sub (global.get 0) (i32.const {frame})) (i32.const 0))
          (i32.store (i32.sub (global.get 0) (i32.const {})) (i32.const 0))
          (i32.const 0))
        (func (export "_start")
          (call $init (i32.const 16384) (i32.const 12288) (i32.const 0))
          {} {} (call $yield) (call $yield)
          (call $exit (i32.load (i32.const 0)))))"#,
        2 * frame,
        spawn(30000, 40960, 3),
        spawn(32000, 49152, 40),
    )
}

#[test]
fn an_unnamed_pointer_is_found_at_any_address_and_with_any_frame() {
    for (start, frame) in [(8192, 16), (8196, 16), (8192, 8), (9001, 4)] {
        for level in [OptLevel::O0, OptLevel::Oz] {
            let module = guest(&format!("(global (mut i32) (i32.const {start}))"), frame);
            let outcome = Guest::new("frames", module.as_bytes(), &Options::new().level(level)).run("");
            assert_eq!(outcome.code, 43, "from {start}, {frame} bytes, {level:?}");
        }
    }
}

#[test]
fn two_globals_that_both_look_like_it_are_refused() {
    let rival = r#"(global (mut i32) (i32.const 8192)) (global (mut i32) (i32.const 4096))
        (func (export "rival") (local i32)
          (global.set 1 (local.tee 0 (i32.sub (global.get 1) (i32.const 16))))
          (i32.store (local.get 0) (i32.const 1))
          (call $yield)
          (global.set 1 (i32.add (local.get 0) (i32.const 16))))"#;
    let error = transform(guest(rival, 16).as_bytes(), &Options::new()).unwrap_err();
    assert!(matches!(error, Error::Scheduler(_)) && error.help().contains("__stack_pointer"), "{error}");
}

//! Saving a suspended call, and restoring it in another instance.

use wasm_fermata::host::{Error, Program};
use wasm_fermata::{Options, Strategy};

use crate::library::guests::*;

/// It has state in a private global of each type, in a grown memory and in a second one.
const GUEST: &str = r#"(module
    (import "env" "wait" (func $wait (param i32) (result i32)))
    (memory $first 1) (memory $second 1)
    (global $wide (mut i64) (i64.const 0))
    (global $real (mut f64) (f64.const 0))
    (global $lanes (mut v128) (v128.const i32x4 0 0 0 0))
    (func (export "run") (param $seed i32) (result i32)
        (drop (memory.grow $first (i32.const 2)))
        (i32.store $first (i32.const 140000) (i32.const 10))
        (i32.store $second (i32.const 8) (i32.const 200))
        (global.set $wide (i64.const -3000))
        (global.set $real (f64.const 40000))
        (global.set $lanes (v128.const i32x4 0 0 0 500000))
        (i32.add (call $wait (local.get $seed)) (local.get $seed))
        (i32.add (i32.load $first (i32.const 140000)))
        (i32.add (i32.load $second (i32.const 8)))
        (i32.sub (i32.wrap_i64 (global.get $wide)))
        (i32.add (i32.trunc_f64_s (global.get $real)))
        (i32.add (i32x4.extract_lane 3 (global.get $lanes)))))"#;

fn snapshot(program: &Program<Log>) -> Result<Vec<u8>, Error> {
    block_on(suspend(&program.instantiate(store()).unwrap(), "run", 2).save())
}

#[test]
fn a_snapshot_resumes_any_number_of_times_and_repeats_its_import() {
    let saved = snapshot(&program(GUEST)).unwrap();
    for _ in 0..2 {
        let call = program(GUEST).restore::<i32, i32>(store(), &saved).unwrap();
        let instance = call.instance().clone();
        assert_eq!(block_on(call.finish()).unwrap(), 543_215);
        assert_eq!(log(&instance), [2]);
    }
}

#[test]
fn c_code_resumes_on_the_linkers_stack_or_on_an_allocated_one() {
    let program = program(c_library(&[WITH_ALLOCATOR]));
    let instance = program.instantiate(store()).unwrap();
    let at_rest = call(&instance, "stack_position", 0).unwrap();
    let mut on_linkers = suspend(&instance, "fill", 1);
    let first = block_on(on_linkers.save()).unwrap();
    let mut on_allocated = suspend(&instance, "fill", 2);
    assert!(matches!(block_on(on_allocated.save()), Err(Error::CannotSave(_))), "two calls are suspended");
    drop(on_linkers);
    let second = block_on(on_allocated.save()).unwrap();

    for (saved, sum) in [(first, 64), (second, 128)] {
        let restored = program.restore::<i32, i32>(store(), &saved).unwrap();
        let instance = restored.instance().clone();
        assert_eq!(call(&instance, "fill", 3).unwrap(), 192);
        assert_eq!(block_on(restored.finish()).unwrap(), sum);
        assert_eq!(call(&instance, "stack_position", 0).unwrap(), at_rest);
    }
}

#[test]
fn a_snapshot_belongs_to_the_code_that_made_it() {
    let saved = snapshot(&program(GUEST)).unwrap();
    let other_module = program(GUEST.replace("40000))", "40001))"));
    let other_options = linker().compile(GUEST.as_bytes(), Options::new().force_strategy(Strategy::Exact)).unwrap();
    for other in [other_module, other_options] {
        assert!(matches!(other.restore::<i32, i32>(store(), &saved), Err(Error::ForeignSnapshot)));
    }
}

#[test]
fn a_damaged_snapshot_is_refused() {
    let program = program(GUEST);
    let saved = snapshot(&program).unwrap();
    let mut flipped = saved.clone();
    flipped[saved.len() / 2] ^= 1;
    for damaged in [&[][..], &saved[..30], &saved[..saved.len() - 1], &flipped] {
        assert!(matches!(program.restore::<i32, i32>(store(), damaged), Err(Error::DamagedSnapshot)));
    }
}

#[test]
fn references_cannot_be_saved() {
    let live_across_wait = "(local.set $held (table.get (i32.const 0))) (drop (call $wait (i32.const 1))) \
        (ref.is_null (local.get $held))";
    let in_table = "(table.set (i32.const 0) (ref.null func)) (call $wait (i32.const 1))";
    for (global, body) in [
        ("", live_across_wait),
        ("", in_table),
        ("(global (mut externref) (ref.null extern))", "(call $wait (i32.const 1))"),
    ] {
        let guest = format!(
            r#"(module (import "env" "wait" (func $wait (param i32) (result i32))) (table 1 funcref) {global}
                (func (export "run") (param i32) (result i32) (local $held funcref) {body}))"#
        );
        assert!(matches!(snapshot(&program(guest)), Err(Error::CannotSave(_))), "{global} {body}");
    }
}

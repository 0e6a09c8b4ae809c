//! Saving a suspended call, and restoring it in another instance.

use sha2::{Digest, Sha256};
use wasm_fermata::host::{Error, Program, Step, upgrade_snapshot};
use wasm_fermata::{OptLevel, Options, Strategy};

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
fn a_snapshot_belongs_to_its_input_whatever_code_is_now_generated() {
    let saved = snapshot(&program(GUEST)).unwrap();
    assert!(saved.len() < 4000, "four pages of mostly zeros take {} bytes", saved.len());
    let other_input = program(GUEST.replace("40000))", "40001))"));
    assert!(matches!(other_input.restore::<i32, i32>(store(), &saved), Err(Error::ForeignSnapshot)));

    let other_options = linker().compile(GUEST.as_bytes(), Options::new().force_strategy(Strategy::Exact)).unwrap();
    for same in [other_options, program(GUEST.replace('\n', "\r\n"))] {
        assert_eq!(block_on(same.restore::<i32, i32>(store(), &saved).unwrap().finish()).unwrap(), 543_215);
    }
}

#[test]
fn code_that_was_saved_before_an_import_blocked_is_refused() {
    let guest = GUEST.replace("(memory $first", r#"(import "env" "other" (func)) (memory $first"#);
    let (mut before, mut after) = (linker(), linker());
    before.func_wrap("env", "other", || ()).unwrap();
    after.blocking("env", "other", |_, ()| async { Ok(()) }).unwrap();
    let [before, after] = [before, after].map(|linker| linker.compile(guest.as_bytes(), Options::new()).unwrap());
    let refused = after.restore::<i32, i32>(store(), &snapshot(&before).unwrap());
    assert!(matches!(refused, Err(Error::ForeignSnapshot)));
    before.restore::<i32, i32>(store(), &snapshot(&after).unwrap()).unwrap();
}

/// The program of the stored snapshots, each of which is `run(2)` at its first wait, on an allocated stack.
const STORED: &[u8] = include_bytes!("saved/guest.wat");
const FORMAT_1: &[u8] = include_bytes!("saved/format-1.snapshot");
const FORMAT_1_MODULE: &[u8] = include_bytes!("saved/format-1.wasm");
const FORMAT_2: &[u8] = include_bytes!("saved/format-2.snapshot");

#[test]
fn a_stored_snapshot_of_each_format_resumes_and_can_be_saved_again() {
    let program = program(STORED);
    let other_input = self::program(GUEST);
    for stored in [&upgrade_snapshot(FORMAT_1, FORMAT_1_MODULE).unwrap(), FORMAT_2] {
        let restored = program.restore::<i32, i32>(store(), stored).unwrap();
        let Step::Suspended(mut restored) = block_on(restored.resume()).unwrap() else { panic!("it waits again") };
        let again = block_on(restored.save()).unwrap();
        assert!(matches!(other_input.restore::<i32, i32>(store(), &again), Err(Error::ForeignSnapshot)));

        let restored = program.restore::<i32, i32>(store(), &again).unwrap();
        let instance = restored.instance().clone();
        assert_eq!(block_on(restored.finish()).unwrap(), 543_422);
        assert_eq!(call(&instance, "stack_position", 0).unwrap(), 4096);
    }
}

#[test]
fn an_upgrade_needs_the_module_that_saved() {
    assert!(matches!(program(STORED).restore::<i32, i32>(store(), FORMAT_1), Err(Error::OldSnapshot)));
    assert!(matches!(upgrade_snapshot(FORMAT_1, STORED), Err(Error::ForeignSnapshot)));
    assert!(matches!(upgrade_snapshot(&FORMAT_1[..1000], FORMAT_1_MODULE), Err(Error::DamagedSnapshot)));
    assert_eq!(upgrade_snapshot(FORMAT_2, FORMAT_1_MODULE).unwrap(), FORMAT_2);

    let scratch = fermata_testkit::tempdir().unwrap();
    let upgrade = |module: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_fermata"));
        command.current_dir(fermata_testkit::tools::repository("tests/library/saved"));
        command.args(["snapshot", "upgrade", "format-1.snapshot", "--module", module, "-o"]);
        fermata_testkit::run(command.arg(scratch.path().join("new")))
    };
    let refused = upgrade("guest.wat");
    assert!(refused.code == 1 && refused.stderr.contains("help: ") && !scratch.path().join("new").exists());
    upgrade("format-1.wasm").success();
    let upgraded = std::fs::read(scratch.path().join("new")).unwrap();
    assert_eq!(upgraded, upgrade_snapshot(FORMAT_1, FORMAT_1_MODULE).unwrap());
}

#[test]
fn dropped_segments_stay_dropped_and_the_start_function_does_not_run_again() {
    let guest = r#"(module
        (import "env" "wait" (func $wait (param i32) (result i32)))
        (type $functions (array funcref))
        (memory 1)
        (data $early "e") (data $late "l") (data $kept "k")
        (elem $gone func $wait) (elem $left func $wait)
        (func $start (data.drop $early) (drop (call $wait (i32.const 1000))))
        (start $start)
        (func (export "run") (param i32) (result i32) (data.drop $late) (elem.drop $gone) (call $wait (local.get 0)))
        (func (export "early") (memory.init $early (i32.const 0) (i32.const 0) (i32.const 1)))
        (func (export "late") (memory.init $late (i32.const 0) (i32.const 0) (i32.const 1)))
        (func (export "kept") (memory.init $kept (i32.const 0) (i32.const 0) (i32.const 1)) (data.drop $kept))
        (func (export "gone") (result i32) (array.len (array.new_elem $functions $gone (i32.const 0) (i32.const 1))))
        (func (export "left") (result i32) (array.len (array.new_elem $functions $left (i32.const 0) (i32.const 1)))))"#;
    for level in [OptLevel::O0, OptLevel::Oz] {
        let program = linker().compile(guest.as_bytes(), Options::new().level(level)).unwrap();
        let instance = program.restore::<i32, i32>(store(), &snapshot(&program).unwrap()).unwrap().instance().clone();
        assert!(log(&instance).is_empty());
        let has_data = ["early", "late", "kept"].map(|export| block_on(instance.call::<(), ()>(export, ())).is_ok());
        let has_elements = ["gone", "left"].map(|export| block_on(instance.call::<(), i32>(export, ())).is_ok());
        assert_eq!((has_data, has_elements), ([false, false, true], [false, true]));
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
fn a_part_or_a_format_of_a_later_release_is_refused_as_such() {
    let (program, marker) = (program(GUEST), b"fermata snapshot 3\n");
    let mut saved = snapshot(&program).unwrap();
    let mut parts = [&saved[marker.len() + 32..], b"\x05novel\0"].concat();
    parts[0] += 1;
    let with_new_part = [marker, &Sha256::digest(&parts)[..], &parts].concat();
    saved[marker.len() - 2] += 1;
    for later in [with_new_part, saved] {
        assert!(matches!(program.restore::<i32, i32>(store(), &later), Err(Error::NewerSnapshot)));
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
        ("(global (mut funcref) (ref.func $wait))", "(call $wait (i32.const 1))"),
    ] {
        let guest = format!(
            r#"(module (import "env" "wait" (func $wait (param i32) (result i32))) (table funcref (elem $wait)) {global}
                (func (export "run") (param i32) (result i32) (local $held funcref) {body}))"#
        );
        assert!(matches!(snapshot(&program(guest)), Err(Error::CannotSave(_))), "{global} {body}");
    }
}

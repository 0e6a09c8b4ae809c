//! Calls that are saved when a trigger is pulled, wherever they are.

use std::fs;

use fermata_testkit::{Clang, tools};
use wasm_fermata::Options;
use wasm_fermata::host::{Ending, Error, Program, Trigger};

use crate::library::guests::*;
use crate::library::sandbox::{Sandbox, wasi_program};

pub fn interruptible(module: impl AsRef<[u8]>) -> Program<Log> {
    wasi_program(module, Options::new().interruptible(true))
}

/// Runs a command, which moves to another instance and other files whenever `checks` gives a moment. Returns how often.
pub fn run_moving(program: &Program<Log>, sandbox: &mut Sandbox, mut checks: impl Iterator<Item = u32>) -> usize {
    let (trigger, mut moves) = (Trigger::new(), 0);
    let mut arm = || checks.next().into_iter().for_each(|checks| trigger.pull_after(checks));
    arm();
    let mut ending = block_on(program.instantiate(sandbox.store()).unwrap().call_until("_start", (), &trigger));
    while let Ending::<_, ()>::Saved { snapshot, call } = ending.unwrap() {
        drop(call);
        sandbox.migrate();
        moves += 1;
        arm();
        ending = block_on(program.restore::<(), ()>(sandbox.store(), &snapshot).unwrap().finish_until(&trigger));
    }
    moves
}

/// The stretches between two moments are shorter than `longest` checks. The original runs on wasmtime's own WASI.
fn survives_twenty_moves(module: &[u8], longest: u32) -> Sandbox {
    let (staying, mut moving, mut random) = (Sandbox::new(), Sandbox::new(), fastrand::Rng::with_seed(15));
    let original = wasm_fermata::wasi::Command::load(module).unwrap();
    original.run(staying.context(&["data", "other"]).build_p1()).unwrap();
    let moments = std::iter::repeat_with(|| random.u32(..longest));
    let moves = run_moving(&interruptible(module), &mut moving, moments);
    assert!(moves >= 20, "it moved only {moves} times");
    assert_eq!(moving.output(), staying.output());
    assert!(moving.files() == staying.files(), "the files differ");
    moving
}

#[test]
fn lua() {
    let sandbox = survives_twenty_moves(&fs::read(tools::corpus("lua")).unwrap(), 200);
    assert!(sandbox.output().contains("checksum"));
}

#[test]
fn sqlite_with_a_database_on_disk() {
    let sources = tools::corpus("sqlite").with_file_name("sources/vendor/libsqlite3-sys/sqlite3");
    let flags =
        ["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION", "-DSQLITE_OMIT_JSON", "-Wl,--strip-all", "-I"];
    let driver = tools::repository("tests/library/programs/database.c");
    let sandbox = survives_twenty_moves(
        &Clang::c().args(flags).args([&sources, &sources.join("sqlite3.c"), &driver]).build(),
        10,
    );
    assert!(
        sandbox.output().ends_with("\nok\n") && fs::metadata(sandbox.path("data/test.db")).unwrap().len() > 100_000
    );
}

/// `run` spins for `$first` rounds with a reference in `holder`, and then for as many with none.
fn spinner(declarations: &str, hold: &str, release: &str) -> String {
    format!(
        r#"(module
        (type $box (struct (field (mut i32))))
        (global $phase (export "phase") (mut i32) (i32.const 0))
        {declarations}
        (func $spin (local $left i32)
            (local.set $left (i32.const 3000000))
            (loop $next (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))
        (func (export "other") (param i32) (result i32) (local.get 0))
        (func (export "run") (result i32) (local $box (ref null $box)) (local $result i32)
            {hold}
            (call $spin)
            (local.set $result {release})
            (global.set $phase (i32.const 1))
            (call $spin)
            (local.get $result)))"#
    )
}

fn pulled() -> Trigger {
    let trigger = Trigger::new();
    trigger.pull();
    trigger
}

#[test]
fn a_checkpoint_is_put_off_while_a_reference_is_live() {
    let in_frame = spinner(
        "",
        "(local.set $box (struct.new $box (i32.const 1))) (struct.set $box 0 (local.get $box) (i32.const 7))",
        "(struct.get $box 0 (local.get $box))",
    );
    let in_global = spinner(
        "(global $held (mut (ref null $box)) (struct.new $box (i32.const 7)))",
        "",
        "(struct.get $box 0 (global.get $held)) (global.set $held (ref.null $box))",
    );
    let in_global = in_global.replace(
        "(local.get $result)))",
        "(select (local.get $result) (i32.const 0) (ref.is_null (global.get $held)))))",
    );
    for guest in [in_frame, in_global] {
        let program = interruptible(guest);
        let ending = block_on(program.instantiate(store()).unwrap().call_until::<(), i32>("run", (), &pulled()));
        let Ending::Saved { snapshot, .. } = ending.unwrap() else { panic!("it was never saved") };
        let restored = program.restore::<(), i32>(store(), &snapshot).unwrap();
        let phase = restored
            .instance()
            .with(|mut store, exports| exports.get_global(&mut store, "phase").unwrap().get(store).i32());
        assert_eq!(block_on(phase).unwrap(), Some(1));
        assert_eq!(block_on(restored.finish()).unwrap(), 7);
    }
}

#[test]
fn a_loop_that_spends_its_time_in_the_host_is_saved_at_once() {
    for call in ["(call $yield)", "(call $wait (i32.const 1000))"] {
        // It ends long before its fuel would.
        let program = interruptible(format!(
            r#"(import "wasi_snapshot_preview1" "sched_yield" (func $yield (result i32)))
            (import "env" "wait" (func $wait (param i32) (result i32)))
            (memory (export "memory") 1)
            (func (export "_start") (local $round i32)
                (loop $next
                    (drop {call})
                    (br_if $next (i32.ne (local.tee $round (i32.add (local.get $round) (i32.const 1))) (i32.const 9)))))"#
        ));
        assert_eq!(run_moving(&program, &mut Sandbox::new(), [0, 0, 0].into_iter()), 3);
    }
}

#[test]
fn a_module_that_can_never_be_saved_is_refused_before_it_runs() {
    let changes_table = spinner("(table 1 funcref)", "(table.set (i32.const 0) (ref.null func))", "(i32.const 0)");
    let lasting = "(global $lasting (ref $box) (struct.new $box (i32.const 0)))";
    let changes_object = spinner(lasting, "(struct.set $box 0 (global.get $lasting) (i32.const 1))", "(i32.const 0)");
    for guest in [changes_table, changes_object, spinner("(memory 1 1 shared)", "", "(i32.const 0)")] {
        let ending = block_on(interruptible(guest).instantiate(store()).unwrap().call_until::<(), i32>(
            "run",
            (),
            &Trigger::new(),
        ));
        assert!(matches!(ending, Err(Error::CannotSave(_))));
    }
}

#[test]
fn an_interrupted_call_goes_on_before_any_other() {
    let program = interruptible(spinner("", "", "(i32.const 7)"));
    let trigger = pulled();
    let ending = block_on(program.instantiate(store()).unwrap().call_until::<(), i32>("run", (), &trigger));
    let Ending::Saved { snapshot, call: here } = ending.unwrap() else { panic!("it was never saved") };
    let elsewhere = linker().restore::<(), i32>(store(), &snapshot).unwrap();
    for interrupted in [here, elsewhere] {
        let instance = interrupted.instance().clone();
        assert!(matches!(call(&instance, "other", 1), Err(Error::Interrupted)));
        assert!(matches!(block_on(interrupted.finish_until(&trigger)), Ok(Ending::Finished(7))));
        assert_eq!(call(&instance, "other", 1).unwrap(), 1);
    }
}

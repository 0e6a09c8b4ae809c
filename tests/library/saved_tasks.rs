//! Checkpoints of programs with tasks or green threads.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fermata_testkit::{Clang, tools};
use wasm_fermata::host::wasmtime::{Caller, ensure};
use wasm_fermata::host::{Data, Ending, Linker, Trigger};
use wasm_fermata::{OptLevel, Options};

use crate::library::checkpoints::run_moving;
use crate::library::guests::*;
use crate::library::sandbox::{Sandbox, wasi_program};
use crate::library::workers::{KINDS, SUMMED};

#[test]
fn an_interrupted_worker_goes_on_first_even_in_the_allocator() {
    let mut results = Vec::new();
    for kind in KINDS {
        let module = kind.build("churn");
        let staying = Sandbox::new();
        block_on(wasi_program(&module, kind.options()).instantiate(staying.store()).unwrap().run()).unwrap();
        results.push(staying.output());
        for level in [OptLevel::O0, OptLevel::O2] {
            let (program, mut moving) =
                (wasi_program(&module, kind.options().level(level).interruptible(true)), Sandbox::new());
            let moves = run_moving(&program, &mut moving, std::iter::repeat_n(1, 30));
            assert!(moves >= 5, "{kind:?} moved {moves} times");
            results.push(moving.output());
        }
    }
    assert!(results[0].len() > 5 && results.iter().all(|result| *result == results[0]), "{results:?}");
}

#[test]
fn tasks_that_were_waiting_start_their_imports_again() {
    for kind in KINDS {
        let (trigger, sandbox, mut stuck) = (Trigger::new(), Sandbox::new(), Linker::new(engine()));
        let pulled = trigger.clone();
        let wait = move |caller: &mut Caller<Data<Log>>, (value,): (i32,)| {
            caller.data_mut().push(value);
            (caller.data().len() == 100).then(|| pulled.pull());
            async move { if value % 2 == 0 { Ok(value + 1) } else { std::future::pending().await } }
        };
        let program =
            stuck.wasi().unwrap().blocking("env", "wait", wait).unwrap().compile(&kind.build("sum"), kind.options());
        let ending = block_on(program.unwrap().instantiate(sandbox.store()).unwrap().call_until::<(), ()>(
            "_start",
            (),
            &trigger,
        ));
        let Ending::Saved { snapshot, .. } = ending.unwrap() else { panic!("it was never saved") };
        finishes_the_odd_waits(&snapshot);
    }
}

fn finishes_the_odd_waits(snapshot: &[u8]) {
    let sandbox = Sandbox::new();
    let restored = linker().wasi().unwrap().restore::<(), ()>(sandbox.store(), snapshot).unwrap();
    let instance = restored.instance().clone();
    block_on(restored.finish()).unwrap();
    let mut repeated = log(&instance);
    repeated.sort();
    assert_eq!((sandbox.output().as_str(), repeated), (SUMMED, Vec::from_iter((1..100).step_by(2))));
}

/// The test above saved it, with threads.
#[test]
fn a_stored_snapshot_with_parked_threads_resumes() {
    finishes_the_odd_waits(&fs::read(tools::repository("tests/library/saved/format-3-threads.snapshot")).unwrap());
}

#[test]
fn a_stream_of_answers_does_not_put_a_checkpoint_off() {
    for kind in KINDS {
        let (trigger, calls, mut linker) = (Trigger::new(), Arc::new(AtomicU32::new(0)), Linker::new(engine()));
        let pulled = trigger.clone();
        let wait = move |_: &mut Caller<Data<Log>>, (_,): (i32,)| {
            let count = calls.fetch_add(1, SeqCst);
            (count == 50).then(|| pulled.pull());
            async move {
                ensure!(count < 200, "it is still running");
                tokio::task::yield_now().await;
                Ok(0)
            }
        };
        linker.wasi().unwrap().blocking("env", "wait", wait).unwrap();
        let program = linker.compile(&kind.build("endless"), kind.options().interruptible(true)).unwrap();
        let ending =
            block_on(program.instantiate(Sandbox::new().store()).unwrap().call_until::<(), ()>("_start", (), &trigger));
        assert!(matches!(ending.unwrap(), Ending::Saved { .. }));
    }
}

/// One task holds a reference while it waits, and main then spins without one.
const HOLDER: &str = r#"(module
    (import "fermata" "init" (func $init (param i32 i32 i32)))
    (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))
    (import "fermata" "yield" (func $yield))
    (import "env" "wait" (func $wait (param i32) (result i32)))
    (type $box (struct (field (mut i32))))
    (memory (export "memory") 1)
    (table funcref (elem $hold $hold))
    (func $hold (param i32) (result i32) (local $box (ref null $box))
        (local.set $box (struct.new $box (i32.const 0)))
        (struct.set $box 0 (local.get $box) (call $wait (i32.const 6)))
        (i32.store (i32.const 0) (struct.get $box 0 (local.get $box)))
        (i32.const 0))
    (func (export "run") (result i32) (local $left i32)
        (call $init (i32.const 1024) (i32.const 16384) (i32.const 0))
        (call $spawn (i32.const 32768) (i32.const 1024) (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 0) (i32.const 0))
        (loop $again (call $yield) (br_if $again (i32.eqz (i32.load (i32.const 0)))))
        (local.set $left (i32.const 3000000))
        (loop $next (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
        (i32.load (i32.const 0))))"#;

#[test]
fn a_reference_in_a_parked_task_puts_it_off() {
    let (trigger, sandbox, mut linker) = (Trigger::new(), Sandbox::new(), Linker::new(engine()));
    let pulled = trigger.clone();
    let wait = move |caller: &mut Caller<Data<Log>>, (value,): (i32,)| {
        caller.data_mut().push(value);
        pulled.pull();
        async move {
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
            Ok(value + 1)
        }
    };
    linker.wasi().unwrap().blocking("env", "wait", wait).unwrap();
    let program = linker.compile(HOLDER.as_bytes(), Options::new().interruptible(true)).unwrap();
    let ending = block_on(program.instantiate(sandbox.store()).unwrap().call_until::<(), i32>("run", (), &trigger));
    let Ending::Saved { snapshot, .. } = ending.unwrap() else { panic!("it was never saved") };
    let restored = program.restore::<(), i32>(sandbox.store(), &snapshot).unwrap();
    let instance = restored.instance().clone();
    assert_eq!((block_on(restored.finish()).unwrap(), log(&instance)), (7, vec![]));
}

#[test]
fn calls_through_an_exported_table_are_no_obstacle() {
    let source = r#"
        #include <stdio.h>
        #include "fermata.h"
        static void count(void) { for (volatile int i = 0; i < 3000000; i++) {} }
        static void (*volatile indirect)(void) = count;
        static void *work(void *unused) { return indirect(), fermata_yield(), indirect(), NULL; }
        int main(void) { fermata_join(fermata_spawn(work, NULL)), puts("done"); }"#;
    let module = Clang::c().args(["-O1", "-Wl,--export-table"]).source("main.c", source).build();
    let (program, mut sandbox) = (wasi_program(module, Options::new().interruptible(true)), Sandbox::new());
    let moves = run_moving(&program, &mut sandbox, std::iter::repeat_n(1, 30));
    assert!(moves >= 4, "{moves}");
    assert_eq!(sandbox.output(), "done\n");
}

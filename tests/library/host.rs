//! Awaiting exports: waits, failures, cancellation and what the driver refuses.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use wasm_fermata::host::wasmtime::{Caller, Config, Engine, Extern, Store, Trap};
use wasm_fermata::host::{Data, Error, Instance, Linker, Step};
use wasm_fermata::{OptLevel, Options};

use crate::library::guests::*;

const GUEST: &str = r#"(module
    (import "env" "wait" (func $wait (param i32) (result i32)))
    (func $inner (param i32) (result i32) (i32.add (local.get 0) (call $wait (local.get 0))))
    (func (export "once") (param i32) (result i32) (call $inner (local.get 0)))
    (func (export "twice") (param i32) (result i32) (i32.mul (call $inner (local.get 0)) (call $wait (i32.const 9))))
    (func (export "crash") (param i32) (result i32) (call $wait (local.get 0)) (unreachable))
    (func (export "pure") (param i32) (result i32) (i32.shl (local.get 0) (i32.const 1))))"#;

#[test]
fn a_call_resumes_with_each_answer_and_starts_each_import_once() {
    for level in [OptLevel::O0, OptLevel::O2, OptLevel::Oz] {
        let program = linker().compile(GUEST.as_bytes(), Options::new().level(level)).unwrap();
        let instance = program.instantiate(store()).unwrap();
        assert_eq!(call(&instance, "twice", 3).unwrap(), 70);
        assert_eq!(call(&instance, "pure", 3).unwrap(), 6);
        assert_eq!(log(&instance), [3, 9]);
    }
}

#[test]
fn a_future_that_is_ready_causes_no_suspension() {
    let step = block_on(instance(GUEST).start::<i32, i32>("once", READY)).unwrap();
    assert!(matches!(step, Step::Finished(sum) if sum == 2 * READY + 1));
}

#[test]
fn calls_without_a_c_stack_overlap_and_finish_in_any_order() {
    let instance = instance(GUEST);
    let [first, second, third] = [1, 2, 3].map(|argument| suspend(&instance, "twice", argument));
    assert_eq!([second, first, third].map(|call| block_on(call.finish()).unwrap()), [50, 30, 70]);
}

#[test]
fn calls_move_between_threads() {
    let instance = instance(GUEST);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let spawn = |argument| {
        let instance = instance.clone();
        runtime.spawn(async move { instance.call::<i32, i32>("twice", argument).await.unwrap() })
    };
    for (argument, call) in (0..).zip((0..200).map(spawn).collect::<Vec<_>>()) {
        assert_eq!(runtime.block_on(call).unwrap(), (2 * argument + 1) * 10);
    }
}

#[test]
fn a_trap_or_a_failed_future_ends_only_its_own_call() {
    let instance = instance(GUEST);
    let waiting = suspend(&instance, "twice", 1);
    let trap = call(&instance, "crash", 1).unwrap_err();
    assert!(matches!(trap, Error::Trap(trap) if trap.downcast_ref() == Some(&Trap::UnreachableCodeReached)));
    assert_eq!(call(&instance, "once", FAILS).unwrap_err().to_string(), "the network is down");
    assert_eq!(block_on(waiting.finish()).unwrap(), 30);
}

#[test]
fn dropping_a_call_drops_its_future() {
    let token = Arc::new(());
    let weak = Arc::downgrade(&token);
    let mut linker = Linker::new(engine());
    let never = move |_: &mut Caller<_>, (_,): (i32,)| {
        let held = weak.upgrade();
        async move {
            let _held = held;
            std::future::pending::<Result<i32, _>>().await
        }
    };
    linker.blocking("env", "wait", never).unwrap();
    let instance = linker.compile(GUEST.as_bytes(), Options::new()).unwrap().instantiate(store()).unwrap();

    let waiting = suspend(&instance, "once", 1);
    assert_eq!(Arc::strong_count(&token), 2);
    drop(waiting);
    assert_eq!(Arc::strong_count(&token), 1);
    assert_eq!(call(&instance, "pure", 4).unwrap(), 8);
}

#[test]
fn an_answer_can_be_written_to_memory() {
    let guest = r#"(module
        (import "env" "read" (func $read (param i32)))
        (memory (export "memory") 1)
        (func (export "run") (result i64) (call $read (i32.const 40)) (i64.load (i32.const 40))))"#;
    let mut linker = Linker::new(engine());
    let start = |_: &mut Caller<_>, _| async {
        tokio::task::yield_now().await;
        Ok(77_i64.to_le_bytes())
    };
    let finish = |caller: &mut Caller<_>, (address,): (u32,), bytes: [u8; 8]| {
        let memory = caller.get_export("memory").and_then(Extern::into_memory).unwrap();
        Ok(memory.write(caller, address as usize, &bytes)?)
    };
    linker.blocking_then("env", "read", start, finish).unwrap();
    let instance = linker.compile(guest.as_bytes(), Options::new()).unwrap().instantiate(store()).unwrap();
    assert_eq!(block_on(instance.call::<(), i64>("run", ())).unwrap(), 77);
}

#[test]
fn an_imports_future_can_call_the_same_instance() {
    let shared = Arc::new(OnceLock::<Instance<Log>>::new());
    let handle = shared.clone();
    let mut linker = Linker::new(engine());
    let count_down = move |_: &mut Caller<_>, (depth,): (i32,)| {
        let instance = handle.get().unwrap().clone();
        async move { if depth == 0 { Ok(0) } else { Ok(instance.call::<i32, i32>("once", depth - 1).await?) } }
    };
    linker.blocking("env", "wait", count_down).unwrap();
    let program = linker.compile(GUEST.as_bytes(), Options::new()).unwrap();
    assert_eq!(call(shared.get_or_init(|| program.instantiate(store()).unwrap()), "once", 4).unwrap(), 10);
}

#[test]
fn an_ordinary_import_cannot_find_an_export_that_suspends() {
    let guest = r#"(module
        (import "env" "wait" (func $wait (param i32) (result i32)))
        (import "env" "look" (func $look (result i32)))
        (func (export "waits") (param i32) (result i32) (call $wait (local.get 0)))
        (func (export "looks") (param i32) (result i32) (call $look)))"#;
    let mut linker = linker();
    let look = |mut caller: Caller<'_, _>| {
        i32::from(caller.get_export("waits").is_none() && caller.get_export("looks").is_some())
    };
    linker.func_wrap("env", "look", look).unwrap();
    let instance = linker.compile(guest.as_bytes(), Options::new()).unwrap().instantiate(store()).unwrap();
    assert_eq!(call(&instance, "looks", 0).unwrap(), 1);
}

#[test]
fn a_wait_behind_an_ordinary_import_is_an_error() {
    let guest = r#"(module
        (import "env" "wait" (func $wait (param i32) (result i32)))
        (import "env" "call_back" (func $call_back (result i32)))
        (table (export "table") funcref (elem $callback))
        (func $callback (result i32) (call $wait (i32.const 1)))
        (func (export "run") (param i32) (result i32) (i32.add (call $call_back) (call $wait (i32.const 2)))))"#;
    let mut linker = linker();
    let call_back = |mut caller: Caller<'_, _>| {
        let table = caller.get_export("table").and_then(Extern::into_table).unwrap();
        let callback = *table.get(&mut caller, 0).unwrap().unwrap_func().unwrap();
        callback.typed::<(), i32>(&caller)?.call(caller, ())
    };
    linker.func_wrap("env", "call_back", call_back).unwrap();
    let instance = linker.compile(guest.as_bytes(), Options::new()).unwrap().instantiate(store()).unwrap();
    let outcome = call(&instance, "run", 0);
    assert!(matches!(outcome, Err(Error::TrapWhileSuspending(trap)) if trap.is::<Trap>()));
}

#[test]
fn a_panic_in_an_import_ends_the_instance() {
    let mut linker = Linker::new(engine());
    linker.blocking("env", "wait", |_, (value,): (i32,)| async move { Ok(100 / value) }).unwrap();
    let instance = linker.compile(GUEST.as_bytes(), Options::new()).unwrap().instantiate(store()).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| call(&instance, "once", 0))).is_err());
    assert!(matches!(call(&instance, "pure", 1), Err(Error::Panicked)));
}

#[test]
fn running_out_of_fuel_at_any_point_leaves_the_instance_usable() {
    let engine = Engine::new(Config::new().consume_fuel(true)).unwrap();
    let program = linker_for(&engine).compile(GUEST.as_bytes(), Options::new()).unwrap();
    let mut store = Store::new(&engine, Data::new(Log::new()));
    store.set_fuel(1000).unwrap();
    let instance = program.instantiate(store).unwrap();
    let with_fuel = |fuel| {
        block_on(instance.with(|mut store, _| store.set_fuel(fuel))).unwrap().unwrap();
        call(&instance, "twice", 3).ok()
    };
    let outcomes: Vec<_> = (0..1000).map(|fuel| (with_fuel(fuel), with_fuel(100_000))).collect();
    assert!(outcomes.iter().all(|outcome| matches!(outcome, (None | Some(70), Some(70)))), "{outcomes:?}");
    assert_eq!((outcomes[0].0, outcomes[999].0), (None, Some(70)));
}

#[test]
fn a_wait_in_a_call_that_was_not_instrumented_is_an_error() {
    let program = linker().compile(GUEST.as_bytes(), Options::new().remove_functions(["inner"])).unwrap();
    let instance = program.instantiate(store()).unwrap();
    assert!(matches!(call(&instance, "once", 1), Err(Error::CannotSuspend(_))));
    assert!(matches!(call(&instance, "twice", 1), Err(Error::TrapWhileSuspending(_))));
    assert_eq!(call(&instance, "twice", READY).unwrap(), (2 * READY + 1) * 10);
}

#[test]
fn a_start_function_cannot_wait() {
    let guest = |argument| {
        format!(
            r#"(module (import "env" "wait" (func $wait (param i32) (result i32)))
                (func $start (export "f") (drop (call $wait (i32.const {argument})))) (start $start))"#
        )
    };
    assert_eq!(log(&instance(guest(READY))), [READY]);
    assert!(matches!(program(guest(1)).instantiate(store()), Err(Error::CannotSuspend(_))));
}

#[test]
fn a_module_that_suspends_itself_is_refused() {
    let guest =
        r#"(import "asyncify" "stop_unwind" (func)) (memory (export "memory") 1) (func (export "_start") (call 0))"#;
    assert!(matches!(linker().compile(guest.as_bytes(), Options::new()), Err(Error::Unsupported(_))));
}

#[test]
fn a_missing_export_or_a_wrong_type_is_named() {
    let instance = instance(GUEST);
    assert_eq!(call(&instance, "absent", 0).unwrap_err().to_string(), "cannot call `absent`");
    assert_eq!(block_on(instance.call::<(), ()>("once", ())).unwrap_err().to_string(), "cannot call `once`");
}

#[test]
fn a_future_that_waits_for_its_own_instance_does_not_hold_up_other_calls() {
    let shared = Arc::new(OnceLock::<Instance<Log>>::new());
    let handle = shared.clone();
    let mut linker = Linker::new(engine());
    let wait = move |_: &mut Caller<Data<Log>>, (value,): (i32,)| {
        let instance = handle.get().unwrap().clone();
        async move { Ok(instance.call::<i32, i32>("pure", value).await?) }
    };
    linker.blocking("env", "wait", wait).unwrap();
    let program = linker.compile(GUEST.as_bytes(), Options::new()).unwrap();
    let instance = shared.get_or_init(|| program.instantiate(store()).unwrap());

    let suspended = suspend(instance, "once", 5);
    let other = pin!(instance.call::<i32, i32>("pure", 1)).poll(&mut Context::from_waker(Waker::noop()));
    assert!(matches!(other, Poll::Ready(Ok(2))));
    assert_eq!(block_on(suspended.finish()).unwrap(), 15);
}

//! Exports that block, called by a host that knows nothing of suspension.

use std::sync::LazyLock;

use fermata_testkit::wasmtime::{Caller, Instance, Val};
use wasm_fermata::Options;
use wasmtime_wasi::p1::WasiP1Ctx;

use crate::tasks::guest::{Embedding, Guest, expect_failure};

static REACTOR: LazyLock<Guest> = LazyLock::new(|| Guest::build("reactor.c", &["-mexec-model=reactor"]));

struct Reactor(Embedding<()>, Instance);

impl Reactor {
    /// Its import calls `export` back, with these arguments.
    fn new(export: &'static str, arguments: Vec<Val>) -> Self {
        let mut embedding = Embedding::new("", ());
        let call_back = move |mut caller: Caller<'_, (WasiP1Ctx, ())>| {
            let function = caller.get_export(export).and_then(|export| export.into_func()).unwrap();
            function.call(&mut caller, &arguments, &mut [Val::I32(0)])
        };
        embedding.linker.func_wrap("host", "call_back", call_back).unwrap();
        let instance = embedding.linker.instantiate(&mut embedding.store, &REACTOR.module).unwrap();
        let mut reactor = Self(embedding, instance);
        reactor.call::<(), ()>("_initialize", ()).unwrap();
        reactor.call::<(), ()>("start", ()).unwrap();
        reactor
    }

    fn call<P: wasmtime::WasmParams, R: wasmtime::WasmResults>(
        &mut self,
        name: &str,
        arguments: P,
    ) -> wasmtime::Result<R> {
        self.1.get_typed_func::<P, R>(&mut self.0.store, name)?.call(&mut self.0.store, arguments)
    }
}

#[test]
fn tasks_stay_parked_between_blocking_exports() {
    let mut reactor = Reactor::new("ticks", Vec::new());
    assert_eq!(reactor.call::<_, i32>("ticks", ()).unwrap(), 0);
    assert_eq!(reactor.call::<_, f64>("advance", (3, 0.5)).unwrap(), 1.5);
    assert_eq!(reactor.call::<_, i32>("ticks", ()).unwrap(), 3);
    assert_eq!(reactor.call::<_, f64>("advance", (2, 10.0)).unwrap(), 50.0);
}

#[test]
fn the_host_may_call_back_into_an_export_that_cannot_block() {
    let mut reactor = Reactor::new("ticks", Vec::new());
    reactor.call::<(), ()>("call_host", ()).unwrap();
    assert_eq!(reactor.call::<_, f64>("advance", (1, 1.0)).unwrap(), 2.0);
}

#[test]
fn re_entering_a_blocking_export_stops_with_a_message() {
    let mut reactor = Reactor::new("advance", vec![1.into(), 1f64.into()]);
    let ended = reactor.call("call_host", ());
    expect_failure(&reactor.0.outcome(ended), 123, &["re-entered"]);
}

#[test]
fn a_start_function_and_an_export_with_several_results_may_block() {
    let module = r#"(module
        (import "fermata" "init" (func $init (param i32 i32 i32)))
        (import "fermata" "yield" (func $yield))
        (memory 1)
        (global $started (mut i64) (i64.const 0))
        (func $start
            (call $init (i32.const 1024) (i32.const 9000) (i32.const 0))
            (call $yield)
            (global.set $started (i64.const 7)))
        (start $start)
        (func $pair (export "pair") (param i32) (result i32 i64)
            (drop (ref.func $pair))
            (local.get 0) (call $yield) (global.get $started)))"#;
    let guest = Guest::new("pair", module.as_bytes(), &Options::new());
    let mut embedding = Embedding::new("", ());
    let instance = embedding.linker.instantiate(&mut embedding.store, &guest.module).unwrap();
    assert_eq!(Reactor(embedding, instance).call::<i32, (i32, i64)>("pair", 5).unwrap(), (5, 7));
}

#[test]
fn a_function_pointer_that_the_host_calls_cannot_unwind_through_it() {
    let module = r#"(module
        (import "fermata" "init" (func $init (param i32 i32 i32)))
        (import "fermata" "sleep" (func $sleep (param i64)))
        (import "host" "call" (func $call (param i32) (result i32)))
        (memory 1)
        (table (export "table") funcref (elem $answers $sleeps))
        (func $answers (result i32) (i32.const 1))
        (func $sleeps (result i32) (call $sleep (i64.const 1)) (i32.const 2))
        (func (export "_start")
            (call $init (i32.const 1024) (i32.const 9000) (i32.const 0))
            (call $sleep (i64.const 1))
            (drop (call $call (i32.const 0)))
            (call $sleep (i64.const 1))
            (drop (call $call (i32.const 1)))))"#;
    let mut embedding = Embedding::new("", 0);
    let call = |mut caller: Caller<'_, (WasiP1Ctx, u32)>, slot: u32| {
        caller.data_mut().1 += 1;
        let table = caller.get_export("table").and_then(|export| export.into_table()).unwrap();
        let function = *table.get(&mut caller, slot.into()).unwrap().unwrap_func().unwrap();
        function.typed::<(), i32>(&caller)?.call(&mut caller, ())
    };
    embedding.linker.func_wrap("host", "call", call).unwrap();
    let (outcome, _) = embedding.start(&Guest::new("callback", module.as_bytes(), &Options::new()).module);
    expect_failure(&outcome, 123, &["under a host call"]);
    assert_eq!(embedding.store.data().1, 2);
}

#[test]
fn the_first_use_of_the_scheduler_may_be_in_a_call_from_the_host() {
    let module = r#"(module
        (import "fermata" "init" (func $init (param i32 i32 i32)))
        (import "fermata" "sleep" (func $sleep (param i64)))
        (import "host" "call" (func $call))
        (memory 1)
        (table (export "table") 1 funcref)
        (func (export "prepare") (call $init (i32.const 1024) (i32.const 9000) (i32.const 0)))
        (func (export "_start") (call $call) (call $sleep (i64.const 1))))"#;
    let mut embedding = Embedding::new("", ());
    let call = |mut caller: Caller<'_, (WasiP1Ctx, ())>| {
        caller.get_export("prepare").and_then(|export| export.into_func()).unwrap().call(&mut caller, &[], &mut [])
    };
    embedding.linker.func_wrap("host", "call", call).unwrap();
    embedding.start(&Guest::new("late", module.as_bytes(), &Options::new()).module).0.success();
}

#[test]
fn waiting_before_init_stops_with_a_message() {
    let module = r#"(module
        (import "fermata" "init" (func (param i32 i32 i32)))
        (import "fermata" "sleep" (func $sleep (param i64)))
        (memory 1)
        (func (export "_start") (call $sleep (i64.const 1))))"#;
    expect_failure(&Guest::new("early", module.as_bytes(), &Options::new()).run(""), 123, &["before init"]);
}

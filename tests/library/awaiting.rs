//! Tasks and green threads that await the driver's imports.

use std::sync::Arc;
use std::time::Duration;

use fermata_testkit::Clang;
use tokio::io::AsyncReadExt;
use tokio::sync::Barrier;
use tokio::time::{sleep, timeout};
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::Result;
use wasm_fermata::host::{Error, Linker, Program, Step};
use wasm_fermata::wasi::WasiCtxBuilder;
use wasmtime_wasi::cli::AsyncStdoutStream;

use crate::library::guests::*;
use crate::library::sandbox::{Sandbox, store_with, wasi_program};
use crate::library::wasi::runtimes;
use crate::library::workers::{KINDS, Kind, SUMMED};

/// Only a test that fails takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

fn with_wait<Waiting>(kind: Kind, scenario: &str, wait: impl Fn(i32) -> Waiting + Send + Sync + 'static) -> Program<Log>
where
    Waiting: Future<Output = Result<i32>> + Send + 'static,
{
    let mut linker = Linker::new(engine());
    linker.wasi().unwrap().blocking("env", "wait", move |_, (value,): (i32,)| wait(value)).unwrap();
    linker.compile(&kind.build(scenario), kind.options()).unwrap()
}

fn prints_on_both_runtimes(program: &Program<Log>, expected: &str) {
    for runtime in runtimes() {
        let sandbox = Sandbox::new();
        let instance = program.instantiate(sandbox.store()).unwrap();
        let code = runtime.block_on(runtime.spawn(async move { timeout(PATIENCE, instance.run()).await }));
        assert_eq!((code.unwrap().unwrap().unwrap(), sandbox.output().as_str()), (0, expected));
    }
}

#[test]
fn a_hundred_wait_at_once() {
    for kind in KINDS {
        // None gets its answer until all are waiting.
        let all = Arc::new(Barrier::new(100));
        let program = with_wait(kind, "sum", move |value| {
            let all = all.clone();
            async move {
                sleep(Duration::from_millis(50)).await;
                all.wait().await;
                Ok(value + 1)
            }
        });
        prints_on_both_runtimes(&program, SUMMED);
    }
}

#[test]
fn a_busy_program_lets_the_runtime_get_on() {
    for kind in KINDS {
        let program = with_wait(kind, "spin", |value| async move { Ok(tokio::spawn(async move { value + 1 }).await?) });
        prints_on_both_runtimes(&program, "42\n");
    }
}

#[test]
fn a_future_that_fails_ends_the_call() {
    for kind in KINDS {
        let instance = wasi_program(kind.build("failing"), kind.options()).instantiate(Sandbox::new().store()).unwrap();
        let Err(Error::Trap(trap)) = block_on(instance.run()) else { panic!("{kind:?}") };
        assert_eq!(trap.root_cause().to_string(), "the network is down");
    }
}

#[test]
fn dropping_the_call_drops_the_futures_of_its_tasks() {
    let held = Arc::new(());
    let shared = Arc::downgrade(&held);
    let program = with_wait(Kind::Tasks, "sum", move |_| {
        let held = shared.upgrade();
        async move { (std::future::pending().await, held).0 }
    });
    let instance = program.instantiate(Sandbox::new().store()).unwrap();
    let mut step = block_on(instance.start::<(), ()>("_start", ())).unwrap();
    while Arc::strong_count(&held) <= 100 {
        let Step::Suspended(call) = step else { panic!("it has ended") };
        step = block_on(call.resume()).unwrap();
    }
    assert!(matches!(block_on(instance.run()), Err(Error::NoStack(_))), "two calls would share main's stack");
    drop(step);
    assert_eq!(Arc::strong_count(&held), 1);
    assert!(matches!(block_on(instance.run()), Err(Error::NoStack(_))));
}

#[test]
fn a_task_of_a_reactor_waits_from_one_call_to_the_next() {
    let source = r#"
        #include "fermata.h"
        __attribute__((import_module("env"), import_name("wait"))) int wait(int);
        static fermata_task *task;
        static void *ask(void *number) { return (void *)wait((int)number); }
        __attribute__((export_name("begin"))) int begin(int number) {
            task = fermata_spawn(ask, (void *)number);
            return fermata_yield(), 0;
        }
        __attribute__((export_name("end"))) int end(int number) { return wait(number) + (int)fermata_join(task); }"#;
    let reactor = Clang::c().args(["-O1", "-mexec-model=reactor"]).source("main.c", source).build();
    let instance = wasi_program(reactor, Options::new()).instantiate(Sandbox::new().store()).unwrap();
    for _ in 0..2 {
        assert_eq!([call(&instance, "begin", 10).unwrap(), call(&instance, "end", 20).unwrap()], [0, 32]);
    }
    assert_eq!(log(&instance), [10, 20, 10, 20]);
}

#[test]
fn the_schedulers_report_reaches_a_slow_stream_whole() {
    for kind in KINDS {
        let (program, quick) = (wasi_program(kind.build("deadlock"), kind.options()), Sandbox::new());
        assert_eq!(block_on(program.instantiate(quick.store()).unwrap().run()).unwrap(), 121);
        assert!(quick.output().contains("deadlock") && quick.output().lines().count() > 4, "{}", quick.output());

        let [runtime, _] = runtimes();
        let report = runtime.block_on(async {
            let (mut reader, writer) = tokio::io::duplex(4);
            let store = store_with(WasiCtxBuilder::new().stderr(AsyncStdoutStream::new(4, writer)));
            let report = tokio::spawn(async move {
                let mut report = String::new();
                reader.read_to_string(&mut report).await.map(|_| report)
            });
            assert_eq!(timeout(PATIENCE, program.instantiate(store).unwrap().run()).await.unwrap().unwrap(), 121);
            report.await.unwrap().unwrap()
        });
        let sorted = |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(sorted(&report), sorted(&quick.output()), "{kind:?}");
    }
}

//! Guests and an import for the tests of the host driver.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use fermata_testkit::Clang;
pub use fermata_testkit::engine;
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::{Caller, Engine, Store, bail};
use wasm_fermata::host::{Data, Error, Instance, Linker, Program, Step, Suspended};

/// Makes `env.wait` answer without suspending.
pub const READY: i32 = 1000;
/// Makes the future of `env.wait` fail.
pub const FAILS: i32 = 1001;

/// The arguments of each start of `env.wait`.
pub type Log = Vec<i32>;

pub fn linker() -> Linker<Log> {
    linker_for(engine())
}

/// Defines `env.wait`, whose future is pending once and then gives its argument plus one.
pub fn linker_for(engine: &Engine) -> Linker<Log> {
    let mut linker = Linker::new(engine);
    let wait = |caller: &mut Caller<Data<Log>>, (value,): (i32,)| {
        caller.data_mut().push(value);
        async move {
            if value != READY {
                tokio::task::yield_now().await;
            }
            if value == FAILS {
                bail!("the network is down");
            }
            Ok(value + 1)
        }
    };
    linker.blocking("env", "wait", wait).unwrap();
    linker
}

pub fn program(module: impl AsRef<[u8]>) -> Program<Log> {
    linker().compile(module.as_ref(), Options::new()).unwrap()
}

pub fn store() -> Store<Data<Log>> {
    Store::new(engine(), Data::new(Log::new()))
}

pub fn instance(module: impl AsRef<[u8]>) -> Instance<Log> {
    program(module).instantiate(store()).unwrap()
}

/// An executor with no runtime behind it, to show that the driver needs none.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

pub fn call(instance: &Instance<Log>, export: &str, argument: i32) -> Result<i32, Error> {
    block_on(instance.call(export, argument))
}

#[track_caller]
pub fn suspend(instance: &Instance<Log>, export: &str, argument: i32) -> Suspended<Log, i32> {
    match block_on(instance.start(export, argument)).unwrap() {
        Step::Suspended(call) => call,
        Step::Finished(result) => panic!("`{export}` returned {result} without suspending"),
    }
}

pub fn log(instance: &Instance<Log>) -> Log {
    block_on(instance.with(|store, _| store.data().to_vec())).unwrap()
}

pub const WITH_ALLOCATOR: &str = "-Wl,--export=malloc,--export=free";

/// A C library whose `fill(seed)` keeps an array on its stack across two waits, and returns `64 * seed`.
pub fn c_library(flags: &[&str]) -> Vec<u8> {
    let source = r#"
        #include <stdlib.h>
        #define EXPORT(name) __attribute__((export_name(#name))) int name
        __attribute__((import_module("env"), import_name("wait"))) int wait(int);

        __attribute__((noinline)) static void scribble(void) {
            volatile char below[4096];
            for (int i = 0; i < 4096; i++) below[i] = 0x55;
        }
        EXPORT(fill)(int seed) {
            volatile int values[64];
            for (int i = 0; i < 64; i++) values[i] = seed;
            wait(seed);
            scribble();
            wait(seed);
            int sum = 0;
            for (int i = 0; i < 64; i++) sum += values[i];
            return sum;
        }
        EXPORT(crash)(int seed) {
            volatile int values[64];
            values[seed] = wait(seed);
            __builtin_trap();
        }
        EXPORT(stack_position)(int unused) {
            volatile char here = 0;
            scribble();
            return (int)&here;
        }
        __attribute__((noinline)) static int descend(int depth) {
            volatile char frame[1000] = {1};
            return depth ? descend(depth - 1) + frame[0] : 0;
        }
        EXPORT(kilobytes)(int depth) { return wait(depth), descend(depth); }
        EXPORT(pages)(int unused) { return __builtin_wasm_memory_size(0); }
    "#;
    Clang::c().args(["-O1", "-mexec-model=reactor"]).args(flags).source("library.c", source).build()
}

//! The driver's WASI in a service: on tokio, with commands and reactors.

use std::time::{Duration, Instant};

use fermata_testkit::Clang;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};
use wasm_fermata::Options;
use wasm_fermata::host::{Error, Step};
use wasm_fermata::wasi::{FsPerms, WasiCtxBuilder};
use wasmtime_wasi::cli::{AsyncStdinStream, AsyncStdoutStream};

use crate::library::guests::*;
use crate::library::sandbox::{Sandbox, store_with, wasi_program};

/// Each has one thread for its tasks, so a guest that held it up would hang the test.
pub fn runtimes() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
        .map(|mut builder| builder.worker_threads(1).enable_all().build().unwrap())
}

fn reactor(source: &str) -> Vec<u8> {
    let prelude = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        #define EXPORT(name) __attribute__((export_name(#name))) int name
        __attribute__((import_module("env"), import_name("wait"))) int wait(int);
    "#;
    Clang::c()
        .args(["-O1", "-mexec-model=reactor", WITH_ALLOCATOR])
        .source("main.c", &[prelude, source].concat())
        .build()
}

#[test]
fn sleeps_reads_and_writes_hold_up_neither_the_thread_nor_the_instance() {
    let source = r#"
        EXPORT(nap)(int milliseconds) { return usleep(milliseconds * 1000); }
        EXPORT(echo)(int unused) {
            char line[80];
            FILE *copy = fopen("/data/copy", "w");
            while (fgets(line, sizeof line, stdin)) fputs(line, copy), fputs(line, stdout), fflush(stdout);
            return fclose(copy);
        }"#;
    let program = wasi_program(reactor(source), Options::new());
    for runtime in runtimes() {
        let (sandbox, _entered) = (Sandbox::new(), runtime.enter());
        // Neither direction has room for a line.
        let (mut client, guest) = tokio::io::duplex(4);
        let (input, output) = tokio::io::split(guest);
        let mut context = WasiCtxBuilder::new();
        context.stdin(AsyncStdinStream::new(input)).stdout(AsyncStdoutStream::new(4, output));
        context.preopened_dir(sandbox.path("data"), "/data", FsPerms::ReadWrite).unwrap();
        let instance = program.instantiate(store_with(&mut context)).unwrap();
        let spawn = |export, argument| {
            let instance = instance.clone();
            runtime.spawn(async move { instance.call::<i32, i32>(export, argument).await.unwrap() })
        };

        let (began, long_nap, echo, short_nap) =
            (Instant::now(), spawn("nap", 1_000_000), spawn("echo", 0), spawn("nap", 30));
        assert_eq!(runtime.block_on(short_nap).unwrap(), 0);
        assert!(began.elapsed() >= Duration::from_millis(30) && !echo.is_finished());
        let conversation = runtime.spawn(async move {
            let mut answer = [0; 13];
            client.write_all(b"hello, guest\n").await.unwrap();
            client.read_exact(&mut answer).await.unwrap();
            client.shutdown().await.unwrap();
            (answer, echo.await.unwrap())
        });
        assert_eq!(runtime.block_on(conversation).unwrap(), (*b"hello, guest\n", 0));
        assert_eq!(std::fs::read(sandbox.path("data/copy")).unwrap(), b"hello, guest\n");
        assert!(!long_nap.is_finished());
    }
}

#[test]
fn a_command_gives_its_exit_code() {
    let source = "#include <stdlib.h>\n#include <unistd.h>
        int main(int argc, char **argv) { usleep(1000); if (argc > 1) exit(atoi(argv[1])); }";
    let program = wasi_program(Clang::c().source("main.c", source).build(), Options::new());
    let instance = |arguments: &[&str]| program.instantiate(store_with(WasiCtxBuilder::new().args(arguments))).unwrap();
    for (arguments, code) in [(&["app"][..], 0), (&["app", "0"], 0), (&["app", "200"], 200)] {
        assert_eq!(block_on(instance(arguments).run()).unwrap(), code);
    }
    assert!(matches!(block_on(instance(&["app", "3"]).call::<(), ()>("_start", ())), Err(Error::Exit(3))));
    let without_wasi = block_on(program.instantiate(store()).unwrap().run()).unwrap_err();
    assert!(format!("{:#}", anyhow::Error::from(without_wasi)).contains("with_wasi"));
}

#[test]
fn a_reactor_is_initialised_once_before_any_call() {
    let source = r#"
        static volatile int value;
        __attribute__((constructor)) static void prepare(void) { value += wait(ARGUMENT); value += wait(ARGUMENT); }
        EXPORT(get)(int argument) { return wait(argument), value; }"#;
    let program = |argument: i32| program(reactor(&source.replace("ARGUMENT", &argument.to_string())));
    for argument in [READY, 20] {
        let program = program(argument);
        let instance = program.instantiate(store()).unwrap();
        assert_eq!(call(&instance, "get", 0).unwrap(), 2 * argument + 2);
        block_on(instance.call::<(), ()>("_initialize", ())).unwrap();
        assert_eq!(log(&instance), [argument, argument, 0]);

        let Step::Suspended(mut waiting) = block_on(instance.start::<i32, i32>("get", 1)).unwrap() else { panic!() };
        let restored = program.restore::<i32, i32>(store(), &block_on(waiting.save()).unwrap()).unwrap();
        assert!(log(restored.instance()).is_empty());
        assert_eq!(block_on(restored.finish()).unwrap(), 2 * argument + 2);
    }

    let instance = program(FAILS).instantiate(store()).unwrap();
    assert_eq!(call(&instance, "get", 0).unwrap_err().to_string(), "the network is down");
    assert!(matches!(call(&instance, "get", 0), Err(Error::Uninitialised)));
}

//! What the output needs, what each thread has of its own, and what is refused.

use fermata_testkit::{Clang, Suspend, Wasi, compile};
use wasm_fermata::{Error, OptLevel, Options, transform};
use wasmparser::{Validator, WasmFeatures};

use super::{AMPLE_MEMORY, green, source};
use crate::tasks::guest::{Guest, expect_output};

fn pool() -> Vec<u8> {
    Clang::threads().args(["-O2", AMPLE_MEMORY]).arg(source("pool.c")).build()
}

#[test]
fn the_output_needs_only_wasi_and_no_threads() {
    let output = transform(&pool(), &green()).unwrap();
    Validator::new_with_features(WasmFeatures::WASM2).validate_all(&output.wasm).unwrap();
    let module = compile(&output.wasm);
    assert!(module.imports().all(|import| import.module() == "wasi_snapshot_preview1"));
    assert!(module.get_export("wasi_thread_start").is_none());
}

#[test]
fn without_the_option_a_module_keeps_its_threads_and_a_note_names_it() {
    let output = transform(&pool(), &Options::new()).unwrap();
    assert!(output.report.warnings.iter().any(|note| note.to_string().contains("--green-threads")));
    assert_eq!(Wasi::new().run_on_real_threads(&output.wasm).unwrap().success().stdout, "17984 primes, 8 workers\n");
}

#[test]
fn a_plain_host_can_suspend_the_whole_program_at_any_call() {
    let input = Clang::threads().arg("-O2").arg(source("pthreads.c")).build();
    let calls = ["fd_write", "poll_oneoff", "clock_time_get"];
    let blocking = calls.map(|name| format!("wasi_snapshot_preview1.{name}"));
    for options in [green(), green().seed(3).level(OptLevel::O2).asserts(true)] {
        let guest = Guest::new("suspending", &input, &options.blocking(blocking.clone()));
        for (scenario, expected) in [("locals", "6 1 10"), ("timed_waits", ""), ("watchdog", "woof")] {
            let run = Wasi::new().args([scenario]).run_suspending(&guest.module, Suspend::At(&calls)).unwrap();
            assert!(run.suspensions > 0);
            assert_eq!(run.outcome.success().stdout, expected);
        }
    }
}

#[test]
fn what_runs_only_before_the_first_thread_is_not_instrumented() {
    let program = r#"#include <pthread.h>
        volatile int sink;
        __attribute__((noinline)) void before(void) { while (sink < 10) sink++; }
        __attribute__((noinline)) void after(void) { while (sink < 20) sink++; }
        void *work(void *unused) { return unused; }
        int main(void) { pthread_t thread; before(); pthread_create(&thread, 0, work, 0); after(); }"#;
    let report = transform(&Clang::threads().arg("-O2").source("main.c", program).build(), &green()).unwrap().report;
    let has = |name| report.instrumented.iter().any(|function| function.name == name);
    assert_eq!((has("before"), has("after")), (false, true));
}

/// `$thread` runs in a second thread, and `$main` in the first once that has been spawned.
fn with_thread(rest: &str) -> String {
    format!(
        r#"(module
            (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
            (import "other" "name" (memory 1 1 shared))
            (func $expect (param i32 i32) (if (i32.ne (local.get 0) (local.get 1)) (then unreachable)))
            (func $signal (i32.store (i32.const 0) (i32.const 1)))
            (func $await (loop $spin (br_if $spin (i32.eqz (i32.load (i32.const 0))))))
            {rest}
            (func (export "wasi_thread_start") (param i32 i32) (call $thread))
            (func (export "_start") (drop (call $spawn (i32.const 0))) (call $main)))"#
    )
}

#[track_caller]
fn runs(rest: &str) {
    let variants = [green(), green().level(OptLevel::O3), green().level(OptLevel::Oz), green().seed(2)];
    let builds = variants.map(|options| Guest::new(&format!("{options:?}"), with_thread(rest).as_bytes(), &options));
    expect_output(&builds, &Wasi::new(), "");
}

#[test]
fn a_thread_starts_like_a_new_instance() {
    runs(
        r#"(global $own (mut i32) (i32.const 5)) (global $wide (mut f64) (f64.const 1.5)) (data $passive "x")
        (func $initialise
            (memory.init $passive (i32.const 9) (i32.const 0) (i32.const 1)) (data.drop $passive)
            (global.set $own (i32.add (global.get $own) (i32.const 1)))
            (drop (i32.atomic.rmw.add (i32.const 4) (i32.const 1))))
        (start $initialise)
        (func $thread
            (call $expect (global.get $own) (i32.const 6))
            (call $expect (f64.eq (global.get $wide) (f64.const 1.5)) (i32.const 1))
            (global.set $own (i32.const 7)) (global.set $wide (f64.const 7)) (call $signal))
        (func $main
            (global.set $own (i32.const 8)) (global.set $wide (f64.const 8)) (call $await)
            (call $expect (global.get $own) (i32.const 8))
            (call $expect (f64.eq (global.get $wide) (f64.const 8)) (i32.const 1))
            (call $expect (i32.load (i32.const 4)) (i32.const 2)))"#,
    );
}

#[test]
fn tail_calls_can_spin() {
    runs(
        "(table funcref (elem $main)) (func $thread (call $signal))
        (func $main (br_if 0 (i32.load (i32.const 0))) (return_call $again))
        (func $again (return_call_indirect (i32.const 0)))",
    );
}

#[test]
fn a_legacy_handler_can_spin() {
    let rest = "(tag $oops (param i32)) (func $thread (call $signal))
        (func $main try (throw $oops (i32.const 3)) catch $oops (call $await) (call $expect (i32.const 3)) end)";
    let input = with_thread(rest);
    Guest::new("translated", input.as_bytes(), &green().emit_exnref(true)).run("").success();
    Wasi::new().run_on_node(&transform(input.as_bytes(), &green()).unwrap().wasm).unwrap().outcome.success();
}

#[test]
fn the_guest_cannot_grow_past_its_maximum() {
    runs(
        "(func $thread (call $signal)) (func $main (call $await) (call $expect (memory.grow (i32.const 1)) (i32.const -1)))",
    );
}

#[test]
fn what_would_differ_from_real_threads_is_refused() {
    let idle = "(func $thread) (func $main)";
    let cases = [
        (with_thread(&format!("{idle} (memory 1)")), "exactly one memory"),
        (with_thread(&format!("{idle} (global (mut funcref) (ref.null func))")), "holds a reference"),
        (with_thread(&format!("{idle} (table 1 funcref) (func (table.set (i32.const 0) (ref.null func)))")), "a table"),
        (with_thread(idle).replace("wasi_thread_start", "other"), "wasi_thread_start"),
        (r#"(module (import "env" "__pthread_create_js" (func)) (memory 1 1 shared))"#.into(), "another kind"),
    ];
    for (module, expected) in cases {
        let error = transform(module.as_bytes(), &green()).unwrap_err();
        assert!(matches!(error, Error::Threads(_)) && error.to_string().contains(expected), "{error}");
    }
}

//! What is linked in, what is instrumented, and what is refused.

use fermata_testkit::{Clang, Wasi, compile, tools};
use wasm_fermata::{Error, Globals, Options, Output, transform};

use crate::tasks::guest::Guest;

fn link_c(source: &str, options: &Options) -> Output {
    let source = format!("#include <stdio.h>\n#include <unistd.h>\n#include \"fermata.h\"\n{source}");
    transform(&Clang::c().arg("-O2").source("main.c", &source).build(), options).unwrap()
}

fn instrumented(output: &Output) -> Vec<&str> {
    output.report.instrumented.iter().map(|function| &*function.name).collect()
}

fn imports(wasm: &[u8]) -> Vec<String> {
    compile(wasm).imports().map(|import| format!("{}.{}", import.module(), import.name())).collect()
}

const PRINTS_AND_SLEEPS: &str = r#"
    static void *nap(void *unused) { usleep(1000); printf("%d\n", 1); return unused; }
    __attribute__((noinline)) static fermata_task *only_spawns(void) { return fermata_spawn(nap, NULL); }
    int main(void) { fermata_join(only_spawns()); }"#;

#[test]
fn of_the_calls_of_wasi_only_those_that_wait_block() {
    for options in [Options::new(), Options::new().ignore_imports(true)] {
        let output = link_c(PRINTS_AND_SLEEPS, &options);
        let names = instrumented(&output);
        assert!(names.contains(&"nap") && names.contains(&"usleep"), "{names:?}");
        assert!(!names.iter().any(|name| name.contains("printf") || *name == "only_spawns"), "{names:?}");
        assert_eq!(Wasi::new().run(&compile(&output.wasm)).unwrap().outcome.success().stdout, "1\n");
    }
}

#[test]
fn an_only_list_need_not_name_the_scheduler() {
    let output = link_c(PRINTS_AND_SLEEPS, &Options::new().only_functions(["*"]).asserts(true));
    assert_eq!(Wasi::new().run(&compile(&output.wasm)).unwrap().outcome.success().stdout, "1\n");
}

#[test]
fn the_checks_of_asserts_pass() {
    let output = link_c(PRINTS_AND_SLEEPS, &Options::new().asserts(true).globals(Globals::Exported));
    assert_eq!(Wasi::new().run(&compile(&output.wasm)).unwrap().outcome.success().stdout, "1\n");
}

#[test]
fn the_output_needs_only_wasi_and_only_what_is_used() {
    let input = Clang::c().arg("-O2").arg(tools::repository("bench/programs/tasks-small.c")).build();
    let output = transform(&input, &Options::new()).unwrap();
    assert!(output.report.scheduler_linked);
    for import in imports(&output.wasm) {
        let name = import.strip_prefix("wasi_snapshot_preview1.").unwrap();
        assert!(!["poll_oneoff", "clock_time_get", "fd_read"].contains(&name), "{name}");
    }
}

#[test]
fn a_module_that_only_includes_the_header_gets_no_scheduler() {
    let source = "FERMATA_NOINLINE static int nap(void) { return usleep(1); } int main(void) { return nap(); }";
    let output = link_c(source, &Options::new());
    assert!(!output.report.scheduler_linked);
    assert!(!wasmprinter::print_bytes(&output.wasm).unwrap().contains("$fermata.run"));
    assert!(imports(&output.wasm).contains(&"wasi_snapshot_preview1.poll_oneoff".to_owned()));
}

#[test]
fn the_attributes_add_and_remove_functions() {
    let source = "
        static void (*volatile hook)(void) = fermata_yield;
        FERMATA_NONBLOCKING void promised(int really) { if (really) fermata_yield(); }
        FERMATA_BLOCKING void marked(int (*call)(int, float)) { call(1, 2); }
        int main(int argc, char **argv) { promised(argc > 5); if (argc > 5) marked((void *)argv); hook(); }";
    let output = link_c(source, &Options::new());
    let names = instrumented(&output);
    assert!(names.contains(&"marked") && !names.contains(&"promised"), "{names:?}");
}

/// A module that yields, with more imports and definitions.
fn yielding(imports: &str, rest: &str) -> String {
    format!(
        r#"(module (import "fermata" "yield" (func $yield)) {imports} {rest} (func (export "_start") (call $yield)))"#
    )
}

const SPAWN: &str = r#"
    (import "fermata" "init" (func $init (param i32 i32 i32)))
    (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))"#;

#[track_caller]
fn refuses(module: &str, options: Options, expected: &str) {
    let error = transform(module.as_bytes(), &options).unwrap_err();
    assert!(matches!(error, Error::Scheduler(_)) && error.to_string().contains(expected), "{error}");
    assert!(!error.help().is_empty());
}

#[test]
fn what_would_bypass_the_scheduler_is_refused() {
    let plain = yielding(r#"(import "env" "fetch" (func))"#, "(memory 1)");
    refuses(&plain, Options::new().ignore_indirect(true), "--ignore-indirect");
    refuses(&plain, Options::new().globals(Globals::Imported), "--import-globals");
    let with_controls = yielding(r#"(import "asyncify" "stop_unwind" (func))"#, "(memory 1)");
    refuses(&with_controls, Options::new(), "both `fermata` and `asyncify`");
}

#[test]
fn mistakes_in_the_imports_are_named() {
    let cases = [
        (r#"(import "fermata" "fork" (func))"#, "(memory 1)", "no operation `fermata.fork`"),
        (r#"(import "fermata" "current" (func (param f32)))"#, "(memory 1)", "(param) (result i32)"),
        (r#"(import "fermata" "sleep" (func (param i64)))"#, "(memory 1)", "not `fermata.init`"),
        ("", "", "needs a first memory"),
        ("", "(memory i64 1)", "32-bit"),
        (SPAWN, "(memory 1)", "table of functions"),
    ];
    for (imports, rest, expected) in cases {
        refuses(&yielding(imports, rest), Options::new(), expected);
    }
}

#[test]
fn a_global_that_only_may_be_the_stack_pointer_is_not_guessed() {
    let lowers = "(memory 1) (table 1 funcref) (global (mut i32) (i32.const 4096))
        (func (global.set 0 (i32.sub (global.get 0) (i32.const 16))))";
    refuses(&yielding(SPAWN, lowers), Options::new(), "cannot tell which global");
}

#[test]
fn a_named_global_that_counts_down_is_shared_by_tasks() {
    let module = format!(
        r#"(module {SPAWN} (import "fermata" "yield" (func $yield))
            (memory 1) (table funcref (elem $take))
            (global $arena (mut i32) (i32.const 4096))
            (func $take (param i32) (result i32)
                (global.set $arena (i32.sub (global.get $arena) (i32.const 16))) (i32.const 0))
            (func (export "_start")
                (call $init (i32.const 8192) (i32.const 9000) (i32.const 0))
                (call $spawn (i32.const 1024) (i32.const 0) (i32.const 0) (i32.const 0)
                    (i32.const 0) (i32.const 0) (i32.const 0))
                (call $yield)
                (if (i32.ne (global.get $arena) (i32.const 4080)) (then unreachable))))"#
    );
    Guest::new("arena", module.as_bytes(), &Options::new()).run("").success();
}

//! The command lines with which toolchains call `wasm-opt`. Each result is run.

use fermata_testkit::{Clang, Suspend, Wasi, compile, tools};

use crate::cli::sandbox::{Sandbox, assert_lacks, assert_mentions};

const SUM: &str = "sum 385\n";
const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); }";

fn generator() -> Clang {
    Clang::c().arg(tools::repository("tests/programs/generator.c"))
}

/// A sandbox in which `app.wasm` is a program that brings its own runtime.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.wasm", generator().arg("-O2").build());
    sandbox
}

#[track_caller]
fn printed_by(sandbox: &Sandbox, line: &str, module: &str) -> String {
    sandbox.sh(line).success();
    Wasi::new().run(&compile(sandbox.read(module))).unwrap().outcome.success().stdout
}

#[test]
fn clang_finds_it_on_the_path() {
    let sandbox = Sandbox::new();
    let hello = || Clang::c().args(["-O2", "-Wl,--strip-debug"]).source("hello.c", HELLO);
    let optimised = hello().env("PATH", sandbox.search_path()).build();
    assert!(optimised.len() < hello().build().len());
    assert_eq!(Wasi::new().run(&compile(optimised)).unwrap().outcome.stdout, "hello\n");
}

#[test]
fn after_clang_the_lists_still_match() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wasm", generator().arg("-Oz").env("PATH", sandbox.search_path()).build());
    assert_mentions(&sandbox.text_of("wasm-opt app.wasm -g"), &["binaryen.inline"]);
    assert_eq!(printed_by(&sandbox, "fermata instrument app.wasm --only body,squares -o out.wasm", "out.wasm"), SUM);
}

#[test]
fn tinygo() {
    let sandbox = sandbox();
    for command in ["wasm-opt", "./bin/wasm-opt", "fermata opt"] {
        let version = sandbox.sh(&format!("{command} --version")).success().stdout;
        let (number, _) = version.strip_prefix("wasm-opt version ").unwrap().split_once(" (fermata ").unwrap();
        assert!(number.parse::<u32>().unwrap() >= 102);
    }
    assert_eq!(printed_by(&sandbox, "wasm-opt --asyncify -Oz -g app.wasm --output out.wasm", "out.wasm"), SUM);
    sandbox.write("hello.wasm", Clang::c().source("hello.c", HELLO).build());
    assert_eq!(printed_by(&sandbox, "wasm-opt -Oz -g hello.wasm --output out.wasm", "out.wasm"), "hello\n");
}

#[test]
fn cruby() {
    let sandbox = sandbox();
    let command = "wasm-opt --asyncify -O3 -g --pass-arg=asyncify-ignore-imports";
    let relocatable = sandbox.text_of(&format!("{command} --pass-arg=asyncify-relocatable app.wasm"));
    assert_mentions(&relocatable, &[r#"(import "env" "__asyncify_data""#]);
    assert_eq!(printed_by(&sandbox, &format!("{command} -o app.wasm app.wasm"), "app.wasm"), SUM);
    // The instrumented module goes through again.
    assert_lacks(&sandbox.text_of("wasm-opt --strip-debug app.wasm"), &["$step", ".debug_"]);
    assert_eq!(printed_by(&sandbox, "wasm-opt -O3 --strip-debug -o app.wasm app.wasm", "app.wasm"), SUM);
}

#[test]
fn wasixcc() {
    let sandbox = Sandbox::new();
    let hello = Clang::c().source("hello.c", HELLO).build();
    for debug in ["", "-g"] {
        sandbox.write("app.wasm", &hello);
        let features = "--enable-threads --enable-mutable-globals --enable-bulk-memory --enable-bulk-memory-opt \
                        --enable-exception-handling";
        sandbox
            .sh(&format!("wasm-opt --asyncify -O2 {debug} --no-validation {features} -o app.wasm app.wasm"))
            .success();
        let run = Wasi::new().run_suspending(&compile(sandbox.read("app.wasm")), Suspend::Everywhere).unwrap();
        assert_eq!(run.outcome.success().stdout, "hello\n");
        assert!(run.suspensions > 0);
    }
}

#[test]
fn minicoro() {
    let limits = "--flexible-inline-max-function-size=0 --one-caller-inline-max-function-size=0";
    assert_eq!(printed_by(&sandbox(), &format!("wasm-opt --asyncify {limits} app.wasm -o out.wasm"), "out.wasm"), SUM);
}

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
fn threads_become_green_on_the_same_command_line() {
    let sandbox = Sandbox::new();
    sandbox
        .write("app.wasm", Clang::threads().arg("-O2").arg(tools::repository("tests/threads/guests/pool.c")).build());
    for (flags, is_seeded) in [("-O2 --green-threads", false), ("--asyncify --seed 7", true)] {
        let printed = printed_by(&sandbox, &format!("wasm-opt app.wasm {flags} -o out.wasm"), "out.wasm");
        assert_eq!(printed, "17984 primes, 8 workers\n");
        assert_eq!(compile(sandbox.read("out.wasm")).get_export("fermata_seed").is_some(), is_seeded);
    }
}

#[test]
fn minicoro() {
    let limits = "--flexible-inline-max-function-size=0 --one-caller-inline-max-function-size=0";
    assert_eq!(printed_by(&sandbox(), &format!("wasm-opt --asyncify {limits} app.wasm -o out.wasm"), "out.wasm"), SUM);
}

#[test]
fn wasix_toolchains_translate_exceptions() {
    let sandbox = Sandbox::new();
    let source = r#"#include <setjmp.h>
        #include <stdio.h>
        static jmp_buf escape;
        __attribute__((noinline)) static void leave(void) { puts("leaving"); fflush(stdout); longjmp(escape, 7); }
        int main(void) { int code = setjmp(escape); if (!code) leave(); printf("code %d\n", code); }"#;
    sandbox.write("app.wasm", Clang::c().arg("-O2").with_setjmp().source("jump.c", source).build());
    let wasixcc = "--no-validation --enable-threads --enable-mutable-globals --enable-bulk-memory \
                   --enable-bulk-memory-opt --enable-exception-handling --enable-simd --enable-relaxed-simd \
                   --enable-extended-const";
    let cargo_wasix = "--enable-bulk-memory --enable-threads --enable-reference-types --no-validation --emit-exnref";
    for (line, suspends) in [
        (format!("wasm-opt --emit-exnref -O2 {wasixcc} app.wasm"), false),
        (format!("wasm-opt --emit-exnref -O2 --asyncify -g {wasixcc} app.wasm"), true),
        (format!("wasm-opt app.wasm -O3 {cargo_wasix} --strip-producers --strip-debug"), false),
        (format!("wasm-opt app.wasm -O0 {cargo_wasix} --debuginfo"), false),
        ("wasm-opt app.wasm --translate-to-exnref".to_owned(), false),
        ("fermata instrument app.wasm --emit-exnref".to_owned(), true),
    ] {
        assert_eq!(printed_by(&sandbox, &format!("{line} -o out.wasm"), "out.wasm"), "leaving\ncode 7\n", "{line}");
        if suspends {
            let run = Wasi::new().run_suspending(&compile(sandbox.read("out.wasm")), Suspend::Everywhere).unwrap();
            assert_eq!((&*run.outcome.stdout, run.suspensions > 0), ("leaving\ncode 7\n", true), "{line}");
        }
    }
}

#[test]
fn rusts_bundlers_need_no_binaryen() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wasm", Clang::c().source("hello.c", HELLO).build());
    let features = "--enable-reference-types --enable-bulk-memory --enable-mutable-globals \
                    --enable-nontrapping-float-to-int";
    for (tool, arguments) in [
        ("wasm-pack", "app.wasm -o out.wasm -O".to_owned()),
        ("trunk", "--output=out.wasm -Oz app.wasm --enable-reference-types".to_owned()),
        ("cargo-leptos", "-Oz --enable-bulk-memory --enable-nontrapping-float-to-int app.wasm -o out.wasm".to_owned()),
        ("Dioxus", format!("app.wasm -Oz -o out.wasm {features} --enable-threads --memory-packing --strip-debug")),
    ] {
        assert_eq!(printed_by(&sandbox, &format!("wasm-opt {arguments}"), "out.wasm"), "hello\n", "{tool}");
        assert!(sandbox.read("out.wasm").len() < sandbox.read("app.wasm").len(), "{tool}");
    }
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn wasm_pack_builds_a_crate() {
    let sandbox = Sandbox::new();
    let folders = ["rust/bin", "wasm-pack/bin"].map(|folder| tools::installed(folder).display().to_string());
    let path = format!(r#"PATH="{}:$PATH"; rm bin/wasm-opt"#, folders.join(":"));
    let version = sandbox.sh(&format!("'{}/wasm-bindgen' --version", folders[1])).success().stdout;
    let version = version.trim().trim_start_matches("wasm-bindgen ");
    sandbox.write("lib.rs", include_str!("bindgen/lib.rs"));
    sandbox.write(
        "Cargo.toml",
        format!(
            "package = {{ name = 'tally', version = '0.1.0', edition = '2024' }}\n\
             lib = {{ path = 'lib.rs', crate-type = ['cdylib'] }}\n\
             dependencies.wasm-bindgen = '={version}'"
        ),
    );
    let build = "wasm-pack build --mode no-install --target nodejs";
    let setup = r#"eval "$(fermata setup path tools)""#;
    sandbox.sh(&format!("{path}; {setup}; {build} --no-opt -d plain && {build} -d optimised")).success();
    assert!(sandbox.read("optimised/tally_bg.wasm").len() * 10 < sandbox.read("plain/tally_bg.wasm").len() * 9);

    let script = "const tally = new (require('./optimised').Tally)();
        try { tally.describe() } catch (error) { console.log(error.message) }
        console.log(tally.add(['b', 'a', 'b']).join(), tally.describe())";
    sandbox.write("use.cjs", script);
    assert_eq!(sandbox.sh("node use.cjs").success().stdout, "empty\n1,1,2 {\"a\": 1, \"b\": 2}\n");
}

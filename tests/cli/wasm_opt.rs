//! The flags of `fermata opt`.

use fermata_testkit::Clang;

use crate::cli::sandbox::{Sandbox, assert_lacks, assert_mentions};

#[test]
fn nothing_is_instrumented_without_asyncify() {
    let sandbox = Sandbox::new();
    assert_lacks(&sandbox.text_of("wasm-opt app.wat -O2 -pa asyncify-asserts"), &["asyncify"]);
    assert_mentions(&sandbox.text_of("wasm-opt app.wat --asyncify"), &["asyncify_get_state"]);
}

#[test]
fn a_successful_run_is_silent() {
    let outcome = Sandbox::new().sh("wasm-opt app.wat --asyncify -O2 -o out.wasm").success();
    assert_eq!(outcome.stdout + &outcome.stderr, "");
}

#[test]
fn without_an_output_it_warns() {
    assert_mentions(&Sandbox::new().sh("wasm-opt app.wat -O2").success().stderr, &["warning: ", "-o"]);
}

#[test]
fn every_level_but_zero_optimises_and_the_last_one_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wat", "(module (func $unused))");
    for level in ["-O", "-O1", "-O2", "-O3", "-O4", "-Os", "-Oz", "-Oz -Oz", "-O0 -O3 -O"] {
        assert_lacks(&sandbox.text_of(&format!("wasm-opt {level} app.wat -g")), &["$unused"]);
    }
    for level in ["", "-O0", "-O2 -O0"] {
        assert_mentions(&sandbox.text_of(&format!("wasm-opt {level} app.wat -g")), &["$unused"]);
    }
}

#[test]
fn the_add_list_reaches_callers_only_when_asked_to() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.wat",
        "(module (table 1 funcref) (func $inner (call_indirect (i32.const 0))) (func $outer call $inner))",
    );
    let command = "wasm-opt app.wat --asyncify -pa asyncify-verbose -pa asyncify-addlist@inner";
    assert_eq!(sandbox.instrumented_by(command), ["inner"]);
    assert_eq!(sandbox.instrumented_by(&format!("{command} -pa asyncify-propagate-addlist")), ["inner", "outer"]);
    assert_eq!(sandbox.instrumented_by("fermata instrument -v app.wat --add inner"), ["inner", "outer"]);
}

#[test]
fn verbose_gives_each_cause() {
    let outcome = Sandbox::new().sh("wasm-opt app.wat --asyncify -pa asyncify-verbose -o out.wasm").success();
    assert_mentions(
        &outcome.stdout,
        &["`nap` can suspend: it calls `env.sleep`", "indirect call in it can reach `nap`"],
    );
}

#[test]
fn pass_arguments_place_the_state_and_the_buffers() {
    let sandbox = Sandbox::new();
    let text = |keys: &str| sandbox.text_of(&format!("wasm-opt app.wat --asyncify {keys}"));
    assert_mentions(&text("-pa asyncify-relocatable"), &[r#"(import "env" "__asyncify_state""#]);
    assert_mentions(&text("-pa asyncify-export-globals"), &[r#"(export "__asyncify_data""#]);
    let secondary = text("-pa asyncify-in-secondary-memory -pa=asyncify-secondary-memory-size@7");
    assert_mentions(&secondary, &["asyncify_memory", "(memory (;1;) 7"]);
    for unused in ["memory@memory", "memory@other", "ignore-unwind-from-catch"] {
        assert_eq!(text(&format!("-pa asyncify-{unused}")), text(""));
    }
    assert_eq!(
        text("-pa asyncify-in-secondary-memory -pa asyncify-memory@other"),
        text("-pa asyncify-in-secondary-memory")
    );
    sandbox.write("app.wat", "(module (memory 1) (memory 1))");
    assert_mentions(&sandbox.fails("wasm-opt app.wat --asyncify -pa asyncify-memory@other -o out.wasm"), &["`other`"]);
}

#[test]
fn multi_value_is_used_unless_it_is_disabled() {
    let sandbox = Sandbox::new();
    let site = "(drop (call $next)) (call $use (local.get 0) (local.get 1) (local.get 2) (local.get 3))";
    let function = format!("(func (param i32 i64 i32 i64) {site})");
    let imports =
        r#"(import "env" "next" (func $next (result i32))) (import "env" "use" (func $use (param i32 i64 i32 i64)))"#;
    sandbox.write("app.wat", format!("(module {imports} (memory 1) {})", function.repeat(20)));
    for (flags, is_used) in [
        ("", true),
        ("--enable-simd --disable-threads --detect-features", true),
        ("--disable-multivalue", false),
        ("-all --mvp-features", false),
        ("-mvp --enable-multivalue", true),
        ("--disable-multivalue --all-features", true),
    ] {
        sandbox.sh(&format!("wasm-opt app.wat --asyncify {flags} -o out.wasm")).success();
        let mut original_standard = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::WASM1);
        assert_eq!(original_standard.validate_all(&sandbox.read("out.wasm")).is_err(), is_used, "{flags}");
    }
}

#[test]
fn each_strip_flag_drops_its_own_sections() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wasm", Clang::c().arg("-g").source("main.c", "int main(void) {}").build());
    for (flags, expected) in [
        ("-g", "debug name producers target_features"),
        ("", "debug producers target_features"),
        ("-O2", "debug producers target_features"),
        ("-g --strip-dwarf", "name producers target_features"),
        ("-g --strip-debug", "producers target_features"),
        ("--strip --strip-producers", "target_features"),
        ("--debuginfo --strip-target-features", "debug name producers"),
    ] {
        sandbox.sh(&format!("wasm-opt app.wasm {flags} -o out.wasm")).success();
        let binary = sandbox.read("out.wasm");
        let sections = wasmparser::Parser::new(0).parse_all(&binary).filter_map(|payload| match payload.unwrap() {
            wasmparser::Payload::CustomSection(section) if section.name().starts_with(".debug_") => Some("debug"),
            wasmparser::Payload::CustomSection(section) => Some(section.name()),
            _ => None,
        });
        assert_eq!(Vec::from_iter(sections.collect::<std::collections::BTreeSet<_>>()).join(" "), expected, "{flags}");
    }
}

#[test]
fn names_wait_for_the_step_that_instruments() {
    let sandbox = Sandbox::new();
    for (import, has_note) in [(r#""fermata" "yield""#, true), (r#""asyncify" "stop_unwind""#, false)] {
        sandbox.write("app.wat", format!(r#"(module (import {import} (func)) (func $main (export "main") call 0))"#));
        assert_mentions(&sandbox.text_of("wasm-opt app.wat -O2"), &["$main"]);
        assert_lacks(&sandbox.text_of("wasm-opt app.wat -O2 --strip-debug"), &["$main"]);
        let said = sandbox.sh("wasm-opt app.wat -O2 -o out.wasm").success().stderr;
        assert_eq!(said.starts_with("note: ") && said.contains("fermata instrument"), has_note, "{said}");
        assert_eq!(sandbox.sh("wasm-opt app.wat -O2 --quiet -o out.wasm").success().stderr, "");
    }
    assert_lacks(&sandbox.text_of("wasm-opt app.wat --asyncify"), &["$main"]);
}

#[test]
fn text_output_assembles_to_the_binary_output() {
    let sandbox = Sandbox::new();
    let text = sandbox.sh("wasm-opt app.wat --asyncify -S -o -").success().stdout;
    assert_eq!(text, sandbox.text_of("wasm-opt app.wat --asyncify -g"));
    fermata_testkit::compile(text);

    sandbox.write("app.wasm", Clang::c().arg("-g").source("main.c", "int main(void) {}").build());
    assert_lacks(&sandbox.sh("wasm-opt app.wasm -S -o -").success().stdout, &[".debug_"]);
}

#[test]
fn print_shows_the_result() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.sh("wasm-opt app.wat --asyncify --print").success();
    assert_eq!((outcome.stdout, &*outcome.stderr), (sandbox.text_of("wasm-opt app.wat --asyncify -g"), ""));
    let printed = sandbox.sh("wasm-opt app.wat -O2 --print -o out.wasm").success().stdout;
    assert_eq!(printed, wasmprinter::print_bytes(sandbox.read("out.wasm")).unwrap());
}

#[test]
fn the_inlining_limits_reach_the_inliner() {
    let sandbox = Sandbox::new();
    let module = r#"(module
        (func $once (param i32) (result i32) (i32.eqz (i32.add (local.get 0) (i32.const 1))))
        (func $twice (param i32) (result i32) (loop (result i32) (i32.mul (local.get 0) (local.get 0))))
        (func (export "run") (result i32) (call $once (call $twice (call $twice (i32.const 3))))))"#;
    sandbox.write("app.wat", module);
    for (flags, expected) in [
        ("-O2", [false, true]),
        ("-O2 -ocimfs 0", [true, true]),
        ("-O2 --one-caller-inline-max-function-size=-1 -pii 4", [false, true]),
        ("-O2 -aimfs 40", [false, false]),
        ("-O2 -aimfs 40 -imcbs 1", [true, true]),
        ("-O3", [false, true]),
        ("-O3 -ifwl", [false, false]),
        ("-O3 -ifwl -fimfs 3", [false, true]),
        ("-O2 -aimfs 40 --no-inline=o*e", [true, false]),
        ("-O2 -aimfs 40 --no-full-inline=once --no-partial-inline=twice", [true, true]),
    ] {
        let text = sandbox.text_of(&format!("wasm-opt app.wat -g {flags}"));
        assert_eq!(["call $once", "call $twice"].map(|call| text.contains(call)), expected, "{flags}");
    }
}

#[test]
fn what_is_missing_is_named() {
    let sandbox = Sandbox::new();
    for flag in ["--flatten", "--rereloop"] {
        assert_mentions(&sandbox.fails(&format!("wasm-opt app.wat {flag} -o out.wasm")), &[&format!("`{flag}`")]);
    }
    assert_mentions(&sandbox.fails("wasm-opt app.wat --asyncify -pa asyncify-addlist -o out.wasm"), &["needs a value"]);
    assert!(!sandbox.path("out.wasm").exists());
}

#[test]
fn strip_dwarf_keeps_a_source_map() {
    let sandbox = Sandbox::new();
    sandbox.write("mapped.wat", r#"(module (func) (@custom ".debug_str" "") (@custom "sourceMappingURL" "\03url"))"#);
    let text = sandbox.text_of("wasm-opt mapped.wat --strip-dwarf");
    assert_mentions(&text, &["sourceMappingURL"]);
    assert_lacks(&text, &[".debug_str"]);
}

#[test]
fn source_maps_are_never_lost_in_silence() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.fails("wasm-opt app.wat -ism absent.map -o out.wasm"), &["absent.map"]);
    sandbox.write("app.map", r#"{"version":3,"sources":[],"names":[],"mappings":""}"#);
    assert_mentions(&sandbox.fails("wasm-opt app.wat -ism app.map -osm same -o same"), &["both"]);
}

#[test]
fn text_output_keeps_hints_on_their_calls() {
    let sandbox = Sandbox::new();
    // Function 1 calls function 0 twice, with padded indices. Its second call must not be inlined.
    let padded = r#"(module binary "\00asm\01\00\00\00" "\01\04\01\60\00\00" "\03\03\02\00\00" "\07\05\01\01f\00\01"
        "\00\1b\14metadata.code.inline\01\01\01\07\01\00"
        "\0a\13\02\02\00\0b\0e\00\10\80\80\80\80\00\10\80\80\80\80\00\0b")"#;
    sandbox.write("padded.wat", padded);
    sandbox.sh("wasm-opt padded.wat -S -o printed.wat").success();
    assert_eq!(sandbox.text_of("wasm-opt printed.wat -O2").matches("call ").count(), 1);
}

//! Each step of emcc's link, on small modules and without emcc.

use std::collections::BTreeSet;

use fermata_testkit::tools;
use wasm_fermata::{EmscriptenModule, Minify, OptLevel, Options};

use crate::cli::sandbox::{Sandbox, assert_lacks, assert_mentions};
use crate::optimise::inspect::{callees_of, result, transform};
use crate::transform::machine::{Machine, module};

fn plain() -> Options {
    Options::new().instrument(false)
}

fn text(module: &str, options: &Options) -> String {
    wasmprinter::print_bytes(transform(module, options)).unwrap()
}

/// A sandbox with `root`, which stands in for Binaryen 121.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .sh(&format!("fermata setup emscripten root --binaryen '{}'", tools::installed("binaryen").display()))
        .success();
    sandbox
}

#[test]
fn emcc_sees_binaryens_release_and_no_warning_about_its_imports() {
    let sandbox = sandbox();
    let version = sandbox.sh("FERMATA_WASM_OPT= root/bin/wasm-opt --version").success().stdout;
    assert_mentions(&version, &["wasm-opt version 121 (fermata"]);
    let line = "wasm-opt app.wat --asyncify -pa asyncify-imports@env.sleep,*.absent -o out.wasm";
    assert_eq!(sandbox.sh(&format!("root/bin/{line}")).success().stderr, "");
    assert_mentions(&sandbox.sh(line).success().stderr, &["`*.absent`"]);
}

const SOURCES: &str = r#"(module (memory 1)
    (global (export "__start_em_asm") i32 (i32.const 1028)) (global (export "__stop_em_asm") i32 (i32.const 1031))
    (global (export "__start_em_js") i32 (i32.const 2048)) (global (export "__stop_em_js") i32 (i32.const 2052))
    (global (export "__em_js__f") i32 (i32.const 2048))
    (data (i32.const 1024) "headASMtail") (data (i32.const 2048) "(JS)"))"#;

#[test]
fn source_text_leaves_a_main_module_and_stays_in_a_side_module() {
    let main = text(SOURCES, &plain().post_emscripten(EmscriptenModule::Main));
    assert_mentions(&main, &[r"head\00\00\00tail"]);
    assert_lacks(&main, &["(JS)", "export"]);
    let side = text(SOURCES, &plain().post_emscripten(EmscriptenModule::Side));
    assert_mentions(&side, &["headASMtail", "(JS)", "__start_em_asm", "__em_js__f"]);
}

#[test]
fn only_an_invoke_of_what_cannot_throw_becomes_a_call() {
    let module = r#"(module
        (import "env" "invoke_ii" (func $invoke (param i32 i32) (result i32)))
        (import "env" "throw" (func $throw))
        (table 4 funcref) (elem (i32.const 1) $quiet $loud $other_type)
        (func $quiet (param i32) (result i32) (local.get 0))
        (func $loud (param i32) (result i32) (call $throw) (local.get 0))
        (func $other_type (param i32))
        (func $run (param i32) (result i32)
          (call $invoke (i32.const 1) (call $invoke (i32.const 2) (call $invoke (i32.const 3)
            (call $invoke (i32.const 0) (call $invoke (local.get 0) (i32.const 1))))))))"#;
    let output = transform(module, &plain().post_emscripten(EmscriptenModule::Main));
    assert_eq!(callees_of(&output, "run"), ["invoke", "invoke", "invoke", "invoke", "quiet"]);
}

const HOSTED: &str = r#"(module
    (import "env" "used" (func $used)) (import "env" "in_cycle" (func $in_cycle)) (import "env" "in_table" (func $in_table))
    (import "env" "base" (global $base i32)) (import "env" "spare" (global $spare i32))
    (import "GOT.func" "pointed_to" (global $address (mut i32)))
    (memory (export "memory") 1) (data (global.get $base) "x")
    (table 1 funcref) (elem (i32.const 0) $in_table)
    (func $main (export "main") (call $used) (call_indirect (i32.load (i32.const 0))) (drop (ref.func $only_referenced)))
    (func $callback (export "callback") (drop (global.get $address)))
    (func $only_referenced (export "only_referenced"))
    (func $dead (export "dead") (call $in_cycle) (drop (global.get $spare))))"#;

const GRAPH: &str = r#"[
    {"name": "start", "root": true, "reaches": ["main", "memory"]},
    {"name": "main", "export": "main"}, {"name": "memory", "export": "memory"},
    {"name": "callback", "export": "callback"}, {"name": "dead", "export": "dead"},
    {"name": "used", "import": ["env", "used"], "reaches": ["callback"]},
    {"name": "in_cycle", "import": ["env", "in_cycle"], "reaches": ["dead"]},
    {"name": "in_table", "import": ["env", "in_table"]}, {"name": "base", "import": ["env", "base"]},
    {"name": "pointed_to", "import": ["env", "pointed_to"]},
    {"name": "spare", "import": ["env", "spare"]}, {"name": "never_imported", "import": ["env", "absent"]}
]"#;

#[test]
fn metadce_removes_what_neither_side_reaches() {
    let sandbox = sandbox();
    sandbox.write("app.wat", HOSTED);
    sandbox.write("graph.json", format!("\u{feff}{}", GRAPH.replace('\n', "\r\n")));
    let printed = sandbox.sh("root/bin/wasm-metadce --graph-file=graph.json app.wat -o out.wasm").success().stdout;
    assert_eq!(printed, "unused: dead\nunused: in_cycle\nunused: spare\nunused: never_imported\n");
    let output = transform(sandbox.read("out.wasm"), &plain());
    let text = wasmprinter::print_bytes(output).unwrap();
    assert_mentions(&text, &["\"used\"", "\"in_table\"", "\"base\"", "\"main\"", "\"callback\"", "\"memory\""]);
    assert_lacks(&text, &["in_cycle", "spare", "dead", "only_referenced"]);

    for graph in ["{", "[1]", r#"[{"name": "x", "import": ["env"]}]"#] {
        sandbox.write("graph.json", graph);
        assert_mentions(&sandbox.fails("root/bin/wasm-metadce --graph-file=graph.json app.wat -o x"), &["graph.json"]);
    }
}

#[test]
fn new_names_are_printed_as_the_release_of_binaryen_does() {
    let sandbox = sandbox();
    sandbox.write("app.wat", r#"(module (import "env" "f" (func)) (import "own" "g" (func)) (memory (export "m") 1))"#);
    for pass in ["imports", "imports-and-exports", "imports-and-exports-and-modules"] {
        let by = |tool: &str| {
            let printed = sandbox.sh(&format!("{tool} app.wat --minify-{pass} -o out.wasm")).success().stdout;
            let text = wasmprinter::print_bytes(sandbox.read("out.wasm")).unwrap();
            (printed, Vec::from_iter(text.split('"').skip(1).step_by(2).map(str::to_owned)))
        };
        let path = |tool| format!("'{}'", tools::installed(tool).display());
        assert_eq!(by("root/bin/wasm-opt"), by(&path("binaryen/bin/wasm-opt")));
        let [ours, newest] = [by("wasm-opt"), by(&path("node_modules/binaryen/bin/wasm-opt"))]
            .map(|(printed, names)| (serde_json::from_str::<serde_json::Value>(&printed).unwrap(), names));
        assert_eq!(ours, newest);
    }
}

#[test]
fn new_names_are_distinct_identifiers() {
    let exports: String = (0..5000).map(|number| format!(r#"(export "e{number}" (func 0))"#)).collect();
    let module = format!(r#"(module (import "one" "e0" (func)) (import "two" "e0" (func)) {exports})"#);
    let renamed =
        wasm_fermata::transform(module.as_bytes(), &plain().minify(Minify::Everything)).unwrap().report.renamed;
    // Only the export `e0` shares its new name, with the first import.
    let names: BTreeSet<_> = renamed.iter().map(|name| &*name.new).collect();
    assert_eq!((renamed.len(), names.len()), (5002, 5001));
    let sandbox = Sandbox::new();
    sandbox.write("names.js", format!("'use strict'; let {};", Vec::from_iter(names).join(",")));
    sandbox.sh("node --check names.js").success();
}

#[test]
fn a_function_map_has_the_indices_of_the_output_though_names_are_stripped() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wat", r#"(module (func $unused) (func $run (export "run")) (func (export "nameless") nop))"#);
    let printed = sandbox.sh("wasm-opt app.wat -O1 --print-function-map -o out.wasm").success().stdout;
    assert_eq!(printed, "0:run\n1:1\n");
    assert_lacks(&wasmprinter::print_bytes(sandbox.read("out.wasm")).unwrap(), &["$run"]);
    assert_eq!(sandbox.sh("wasm-opt app.wat --print-function-map").success().stderr, "");
}

#[test]
fn frames_are_restored_without_multi_value_for_wasm2js() {
    let fields = r#"(func (export "run") (param $a i32) (param $b i32) (param $c i32) (result i32)
        (i32.sub (i32.add (call $pause (i32.const 1)) (local.get $a)) (i32.div_u (local.get $b) (local.get $c))))"#;
    let instrumented = transform(module(fields), &Options::new().level(OptLevel::Oz));
    let is_original = |wasm: &[u8]| {
        let wasm = transform(wasm, &plain().pass(wasm_fermata::Pass::ReorderTypes));
        wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::WASM1).validate_all(&wasm).is_ok()
    };
    let lowered = transform(&instrumented, &plain().for_wasm2js(true));
    assert_eq!([is_original(&instrumented), is_original(&lowered)], [false, true]);
    let mut machine = Machine::new(&wasmprinter::print_bytes(lowered).unwrap(), &plain());
    machine.suspend("run", &[100, 21, 3]);
    assert_eq!(machine.finish("run", &[0, 0, 0]), 97);

    let leaves_early = r#"(module (func $pair (result i32 i32) (return (i32.const 9) (i32.const 2)))
        (func (export "run") (result i32) (i32.sub (call $pair))))"#;
    assert_eq!(result(transform(leaves_early, &plain().for_wasm2js(true))), 7);
}

//! What fermata hands to a real Binaryen.

use fermata_testkit::{Clang, tools};

use crate::cli::sandbox::{Sandbox, assert_lacks, assert_mentions};
use crate::optimise::inspect::{callees_of, custom, hints, name_of, printed, result};

/// The start of a line that has Binaryen 121 on PATH, behind fermata.
fn with_binaryen() -> String {
    format!("PATH=\"$PATH:{}\"", tools::installed("binaryen/bin").display())
}

/// Runs `wasm-opt` like that, and returns its messages and its output.
#[track_caller]
fn hand_over(sandbox: &Sandbox, arguments: &str) -> (String, Vec<u8>) {
    let outcome = sandbox.sh(&format!("{} wasm-opt {arguments} -o out.wasm", with_binaryen())).success();
    (outcome.stderr, sandbox.read("out.wasm"))
}

const BOXED: &str = r#"(module (type $box (struct (field i32)))
    (func (export "run") (result i32) (struct.get $box 0 (struct.new $box (i32.const 42)))))"#;

/// Binaryen inlines all that it may at `-aimfs 40`, which for garbage-collected code it is given.
const OBJECT: &str = "(type (struct))";

#[test]
fn each_pass_runs_on_its_side_and_one_line_says_so() {
    let sandbox = Sandbox::new();
    let module = r#"(module (import "env" "sleep" (func $sleep)) (memory (export "memory") i64 1)
        (func (export "run") (param i32 i32) (result i32) (call $sleep) (i32.extend8_s (i32.add (local.get 0) (local.get 1)))))"#;
    sandbox.write("app.wat", module);
    let flags = "--signext-lowering -O2 --asyncify --licm --memory64-lowering --enable-memory64";
    let (said, output) = hand_over(&sandbox, &format!("app.wat {flags}"));
    assert_mentions(
        &said,
        &["Binaryen 121", "`--signext-lowering --licm` before fermata, and `--memory64-lowering` after"],
    );
    assert_eq!(said.lines().count(), 1);
    wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::WASM1).validate_all(&output).unwrap();
    assert_mentions(&wasmprinter::print_bytes(&output).unwrap(), &["asyncify_start_unwind"]);
    assert_eq!(custom(&output, "name"), None);
    assert_eq!(hand_over(&sandbox, &format!("app.wat {flags} --quiet")).0, "");
}

#[test]
fn a_later_pass_takes_the_multi_value_that_instrumentation_adds() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wasm", Clang::c().arg("-O2").arg(tools::repository("tests/programs/generator.c")).build());
    sandbox.sh("wasm-opt app.wasm -g --strip-target-features --strip-dwarf -o app.wasm").success();
    let (said, output) = hand_over(&sandbox, "app.wasm -Oz --asyncify --denan");
    assert_mentions(&said, &["`--denan` after"]);
    assert_mentions(&wasmprinter::print_bytes(&output).unwrap(), &["(result i32 i32"]);
    assert_eq!(printed(&output), "sum 385\n");
}

#[test]
fn binaryen_is_not_run_without_need() {
    assert_eq!(hand_over(&Sandbox::new(), "app.wat -O2 --asyncify --closed-world --skip-pass licm --dae").0, "");
    assert_eq!(hand_over(&Sandbox::new(), "app.wat --asyncify --mod-asyncify-never-unwind").0, "");
}

#[test]
fn garbage_collected_code_goes_to_binaryen_if_there_is_one() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wat", BOXED);
    let (said, output) = hand_over(&sandbox, "app.wat -O2");
    assert_mentions(&said, &["`-O2` before fermata"]);
    assert_lacks(&wasmprinter::print_bytes(&output).unwrap(), &["struct.new"]);
    assert_eq!(result(output), 42);
    assert_eq!(hand_over(&sandbox, "app.wat --asyncify").0, "");

    for line in ["wasm-opt", &format!("{} FERMATA_WASM_OPT= wasm-opt", with_binaryen())] {
        assert_mentions(
            &sandbox.sh(&format!("{line} app.wat -O2 -o out.wasm")).success().stderr,
            &["note: Binaryen makes"],
        );
        assert_eq!(result(sandbox.read("out.wasm")), 42);
    }
    // Binaryen refuses the module without --enable-gc.
    let (said, output) = hand_over(&sandbox, "app.wat -O2 --enable-simd");
    assert_mentions(&said, &["failed", "optimises this module alone"]);
    assert_eq!(result(output), 42);
}

#[test]
fn a_module_beyond_the_standard_is_left_to_binaryen() {
    let sandbox = Sandbox::new();
    sandbox.write("strings.wat", r#"(module (func (export "text") (result stringref) (string.const "hi")))"#);
    sandbox.sh(&format!("{} wasm-as -all strings.wat -o strings.wasm", with_binaryen())).success();
    let (said, output) = hand_over(&sandbox, "strings.wasm -all --string-lowering -O2");
    assert_mentions(&said, &["runs the whole command"]);
    assert!(custom(&output, "string.consts").is_some());
}

#[test]
fn fermata_never_takes_itself_for_binaryen() {
    let sandbox = Sandbox::new();
    sandbox
        .sh("mkdir script; printf '#!/bin/sh\\nexec fermata opt \"$@\"' > script/wasm-opt; chmod +x script/*")
        .success();
    let said = sandbox.fails("PATH=\"$PWD/script:$PATH\" wasm-opt app.wat --flatten -o out.wasm");
    assert_mentions(&said, &["`--flatten`", "FERMATA_WASM_OPT"]);
    let said = sandbox.fails("FERMATA_WASM_OPT=script/wasm-opt wasm-opt app.wat --flatten -o out.wasm");
    assert_mentions(&said, &["is not Binaryen's"]);
    assert!(!sandbox.path("out.wasm").exists());
}

#[test]
fn a_failure_of_binaryen_leaves_the_output_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("out.wasm", "old");
    let said = sandbox.fails(&format!("{} wasm-opt app.wat --asyncfy -o out.wasm", with_binaryen()));
    assert_mentions(&said, &["Binaryen 121", "--asyncfy"]);
    assert_eq!(sandbox.read("out.wasm"), b"old");
}

#[test]
fn the_runtime_boundary_survives_binaryens_inlining() {
    let sandbox = Sandbox::new();
    let linked =
        Clang::c().args(["-O2", "-Wl,--strip-debug"]).arg(tools::repository("tests/programs/generator.c")).build();
    // The unused type comes last, so that the indices of the others stay.
    let text = wasmprinter::print_bytes(linked).unwrap();
    sandbox.write("app.wat", format!("{} {OBJECT})", text.trim_end().strip_suffix(')').unwrap()));
    let newest = tools::installed("node_modules/binaryen/bin/wasm-opt");
    for binaryen in [with_binaryen(), format!("FERMATA_WASM_OPT='{}'", newest.display())] {
        let said =
            sandbox.sh(&format!("{binaryen} wasm-opt app.wat -Oz -aimfs 40 --asyncify -o out.wasm")).success().stderr;
        assert_mentions(&said, &["`-Oz` before"]);
        assert_eq!(printed(&sandbox.read("out.wasm")), "sum 385\n");
    }
}

#[test]
fn hints_and_attributes_stay_on_their_functions() {
    let sandbox = Sandbox::new();
    let module = format!(
        r#"(module {OBJECT} (import "env" "sleep" (func $sleep))
        (func $unused)
        (func $hinted (@name "hinted(int, char&)") (call $sleep))
        (func $marked (call $sleep))
        (func $plain (call $sleep))
        (func $run (export "run") (call $hinted) (call $marked) (call $plain))
        (@custom "metadata.code.inline" (before code) "\01\02\01\00\01\00")
        (@custom "llvm.func_attr.annotate.fermata.nonblocking" (before code) "\03\00\00\00"))"#
    );
    sandbox.write("app.wat", module);
    for passes in ["-O2 --reorder-functions", "-O2 --signext-lowering"] {
        let (_, output) = hand_over(&sandbox, &format!("app.wat -g {passes}"));
        assert_eq!(callees_of(&output, "run"), ["hinted(int, char&)", "marked", "sleep"]);
        assert_eq!(hints(&output, "metadata.code.inline"), [("hinted(int, char&)".to_owned(), 0)]);
        let marked = custom(&output, "llvm.func_attr.annotate.fermata.nonblocking").unwrap();
        assert_eq!(name_of(&output, u32::from_le_bytes(marked.try_into().unwrap())), "marked");
        assert_eq!(custom(&output, "fermata.kept"), None);
    }
}

#[test]
fn lists_mean_the_same_functions_afterwards() {
    let sandbox = Sandbox::new();
    let twin = |number: usize| format!(r#"(func $t{number} (@name "twin") {})"#, "(call $sleep)".repeat(number + 1));
    let twins: String = (1..=3).map(twin).collect();
    let run = r#"(func $run (export "run") (call $t2) (call $t3) (call $sleep))"#;
    sandbox.write("app.wat", format!(r#"(module {OBJECT} (import "env" "sleep" (func $sleep)) {twins} {run})"#));
    // Binaryen removes the first twin, so that another would take its place.
    for (list, expected) in [
        ("removelist@twin", &["twin.2", "twin.3", "run"][..]),
        ("removelist@twin_2", &["twin", "run"]),
        ("onlylist@twin", &["twin.2", "twin.3"]),
    ] {
        let flags = "-O2 --no-inline=twin --asyncify -pa asyncify-verbose";
        let line = format!("{} wasm-opt app.wat {flags} -pa asyncify-{list}", with_binaryen());
        assert_eq!(sandbox.instrumented_by(&line), expected, "{list}");
    }
}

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
    for passes in ["--string-lowering -O2", "-O2 --string-lowering"] {
        let (said, output) = hand_over(&sandbox, &format!("strings.wasm -all {passes}"));
        assert_mentions(&said, &["runs the whole command"]);
        assert!(custom(&output, "string.consts").is_some());
    }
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
        ("removelist@twin_2", &["twin.3", "run"]),
        ("onlylist@twin_*", &["twin_2", "twin_3"]),
        ("onlylist@twin", &["twin.2", "twin.3"]),
    ] {
        let flags = "-O2 --no-inline=twin --asyncify -pa asyncify-verbose";
        let line = format!("{} wasm-opt app.wat {flags} -pa asyncify-{list}", with_binaryen());
        assert_eq!(sandbox.instrumented_by(&line), expected, "{list}");
    }
}

/// Binaryen alone would change each of these names but the first `twin`.
const ODD_NAMES: &str = r#"(module (import "env" "sleep" (func $sleep)) (memory (export "memory") 1)
    (table funcref (elem $size))
    (func $size (@name "größe") (export "a") (call $sleep))
    (func (@name "grüße") (export "b") (call $sleep))
    (func (@name "a\\28b") (export "c") (call $sleep))
    (func (@name "twin") (export "d") (call $sleep))
    (func (@name "twin") (export "e") (call $sleep)))"#;

#[test]
fn names_that_binaryen_would_change_come_back() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wat", ODD_NAMES);
    for passes in
        ["--licm", "--licm --asyncify -pa asyncify-onlylist@größe", "--asyncify --denan -pa asyncify-onlylist@twin"]
    {
        let (_, output) = hand_over(&sandbox, &format!("app.wat -g {passes}"));
        let names = [1, 2, 3, 4, 5].map(|index| name_of(&output, index));
        assert_eq!(names, ["größe", "grüße", "a\\28b", "twin", "twin"], "{passes}");
    }
    let line = format!("{} wasm-opt app.wat --asyncify -pa asyncify-verbose", with_binaryen());
    assert_eq!(sandbox.instrumented_by(&format!("{line} --licm -pa asyncify-onlylist@größe")), ["größe"]);
    let (_, output) = hand_over(&sandbox, "app.wat -g --fpcast-emu");
    assert_mentions(&wasmprinter::print_bytes(output).unwrap(), &["byn$fpcast-emu$gr"]);
}

#[test]
fn a_tag_that_only_saves_a_name_lets_binaryen_inline() {
    let sandbox = Sandbox::new();
    let module = r#"(module (func $size (@name "größe") (result i32) (i32.const 42))
        (func $run (export "run") (result i32) (call $size)))"#;
    sandbox.write("app.wat", module.replacen("(func", &format!("{OBJECT} (func"), 1));
    // The metrics count what Binaryen has left, before fermata's turn.
    let line = format!("{} wasm-opt app.wat --inlining --metrics -O1 -o out.wasm", with_binaryen());
    let metrics = sandbox.sh(&line).success().stdout;
    assert_mentions(&metrics, &["Const"]);
    assert_lacks(&metrics, &["Call"]);
}

#[test]
fn flatten_stays_with_the_passes_that_need_it() {
    let sandbox = Sandbox::new();
    let module = r#"(module (memory 1) (data (i32.const 0) "\28")
        (func (export "run") (result i32) (i32.wrap_i64 (i64.add (i64.load (i32.const 0)) (i64.const 2)))))"#;
    sandbox.write("app.wat", module);
    for (passes, runs) in [
        ("--flatten --i64-to-i32-lowering", "ran `--flatten --i64-to-i32-lowering` after"),
        ("--flatten --rereloop --denan", "ran `--flatten --rereloop` before fermata, and `--flatten --denan` after"),
        ("--denan --flatten", "ran `--flatten` before fermata, and `--denan` after"),
    ] {
        let (said, output) = hand_over(&sandbox, &format!("app.wat -O2 {passes}"));
        assert_mentions(&said, &[runs]);
        assert_eq!(result(output), 42);
    }
}

#[test]
fn a_pass_keeps_its_side_of_the_translation_of_exceptions() {
    for flag in ["--emit-exnref", "--translate-to-exnref"] {
        assert_mentions(&hand_over(&Sandbox::new(), &format!("app.wat {flag} --denan")).0, &["`--denan` after"]);
    }
}

#[test]
fn a_symbol_map_in_a_file_has_the_final_names() {
    let sandbox = Sandbox::new();
    sandbox.write("app.wat", r#"(module (func $helper) (func $run (export "run") (call $helper)))"#);
    for line in [
        "wasm-opt app.wat --symbolmap=map.txt".to_owned(),
        "wasm-opt app.wat --print-function-map=map.txt -o out.wasm".to_owned(),
        format!("{} wasm-opt app.wat -O1 --no-inline=helper --denan --symbolmap=map.txt -o out.wasm", with_binaryen()),
    ] {
        sandbox.write("map.txt", "old");
        assert_eq!(sandbox.sh(&line).success().stdout, "");
        let map = String::from_utf8(sandbox.read("map.txt")).unwrap();
        assert_mentions(&map, &[":run\n"]);
        assert_lacks(&map, &["fermata"]);
    }
    assert_mentions(&sandbox.fails("wasm-opt app.wat --symbolmap=app.wat"), &["would destroy"]);
}

#[test]
fn a_modules_list_of_features_does_not_grow() {
    let sandbox = Sandbox::new();
    let features = r#"(@custom "target_features" "\02+\02gc+\0freference-types")"#;
    sandbox.write("app.wat", format!("{} {features})", BOXED.strip_suffix(')').unwrap()));
    let (said, output) = hand_over(&sandbox, "app.wat -O2");
    assert_mentions(&said, &["`-O2` before fermata"]);
    let features = String::from_utf8_lossy(custom(&output, "target_features").unwrap());
    assert_mentions(&features, &["gc"]);
    assert_lacks(&features, &["simd", "tail-call"]);
}

#[test]
fn what_binaryen_prints_stays_out_of_a_module_on_stdout() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.sh(&format!("{} wasm-opt app.wat --metrics -o - > out.wasm", with_binaryen())).success();
    assert_mentions(&outcome.stderr, &["[funcs]"]);
    wasmparser::validate(&sandbox.read("out.wasm")).unwrap();
}

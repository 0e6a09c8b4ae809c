//! Every source of hints is obeyed, and still points at the same things in the output.

use fermata_testkit::{Clang, run, tempdir, tools};
use wasm_fermata::{KeepNames, Options};

use crate::optimise::inspect::{callees_of, custom, eager, hints, name_of, o2, printed, survivors, transform};

const SECTIONS: [&str; 2] = ["metadata.code.inline", "binaryen.inline"];

const THIN: u8 = 3;
const BULKY: u8 = 4;
const RUN: u8 = 5;
/// The offsets of the calls in `run`.
const THIN_CALLS: [u8; 2] = [5, 7];
const BULKY_CALLS: [u8; 2] = [9, 11];

/// A module with hints of `(function, offset, value)`. Removing `$unused` and inlining `$first` moves everything.
fn hinted(section: &str, hints: &[(u8, u8, u8)]) -> String {
    let entries = hints.iter().flat_map(|&(function, offset, value)| [function, 1, offset, 1, value]);
    let data: String = [hints.len() as u8].into_iter().chain(entries).map(|byte| format!("\\{byte:02x}")).collect();
    let bulk = "(i32.mul (i32.const 3))".repeat(50);
    format!(
        r#"(module
            (import "env" "sleep" (func $sleep))
            (func $unused)
            (func $first (result i32) (i32.const 1000))
            (func $thin (param i32) (result i32) (i32.eqz (local.get 0)))
            (func $bulky (param i32) (result i32) (local.get 0) {bulk})
            (func $run (export "run") (result i32) call $sleep call $first call $thin call $thin call $bulky call $bulky)
            (@custom "{section}" (before code) "{data}"))"#
    )
}

/// Checks, with and without instrumentation, which calls of `thin` and `bulky` are left, and which hints.
#[track_caller]
fn check(given: &[(u8, u8, u8)], calls: &[&str], left: &[(&str, u8)]) {
    for section in SECTIONS {
        for instrument in [false, true] {
            let output = transform(hinted(section, given), &o2().instrument(instrument));
            let mut callees = callees_of(&output, "run");
            callees.retain(|callee| ["first", "thin", "bulky"].contains(callee));
            assert_eq!(callees, calls, "{section}");
            let hints = hints(&output, section);
            assert_eq!(Vec::from_iter(hints.iter().map(|(at, value)| (&**at, *value))), left, "{section}");
        }
    }
}

#[test]
fn without_hints_size_decides() {
    check(&[], &["bulky", "bulky"], &[]);
}

#[test]
fn never_keeps_a_function() {
    check(&[(THIN, 0, 0)], &["thin", "thin", "bulky", "bulky"], &[("thin", 0)]);
}

#[test]
fn never_keeps_one_call() {
    check(&[(RUN, THIN_CALLS[1], 0)], &["thin", "bulky", "bulky"], &[("run>thin", 0)]);
}

#[test]
fn always_inlines_a_function_of_any_size() {
    check(&[(BULKY, 0, 127)], &[], &[]);
}

#[test]
fn always_inlines_one_call() {
    check(&[(RUN, BULKY_CALLS[0], 127)], &["bulky"], &[]);
}

#[test]
fn never_wins_over_always() {
    check(&[(BULKY, 0, 127), (RUN, BULKY_CALLS[1], 0)], &["bulky"], &[("bulky", 127), ("run>bulky", 0)]);
    check(&[(BULKY, 0, 0), (RUN, BULKY_CALLS[0], 127)], &["bulky", "bulky"], &[("bulky", 0), ("run>bulky", 127)]);
}

#[test]
fn a_value_between_the_two_is_only_carried() {
    check(&[(BULKY, 0, 64)], &["bulky", "bulky"], &[("bulky", 64)]);
}

#[test]
fn toolchain_annotations_are_obeyed_before_they_are_stripped() {
    for section in SECTIONS {
        let module = hinted(section, &[(THIN, 0, 0), (RUN, BULKY_CALLS[0], 0)]);
        let output = transform(module, &o2().strip_toolchain_annotations(true));
        assert_eq!(survivors(&output, &["thin"]), ["thin"]);
        assert_eq!(custom(&output, section).is_some(), section == "metadata.code.inline");
    }
}

const ANNOTATED: &str = r#"
    #include <stdio.h>
    #include <fermata.h>
    __attribute__((noinline)) int plain(int x) { return x + 1; }
    FERMATA_NOINLINE int by_macro(int x) { return x + 1; }
    __attribute__((noinline, annotate("noinline"))) int by_text(int x) { return x + 1; }
    FERMATA_BLOCKING int added(int x) { return x + 1; }
    FERMATA_NONBLOCKING int removed(int x) { return x + 1; }
    int main(int argc, char **argv) { printf("%d\n", removed(added(by_text(by_macro(plain(argc)))))); }
"#;

#[test]
fn attributes_from_c_hold_through_two_runs() {
    let names = ["plain", "by_macro", "by_text", "added", "removed"];
    let linked = Clang::c().arg("-O2").source("main.c", ANNOTATED).build();
    let optimised = transform(linked, &eager().instrument(false).strip_debug(true));
    let instrumented = transform(&optimised, &eager());
    for output in [optimised, instrumented] {
        assert_eq!(survivors(&output, &names), names[1..]);
        let marked = custom(&output, "llvm.func_attr.annotate.fermata.noinline").unwrap();
        assert_eq!(name_of(&output, u32::from_le_bytes(marked.try_into().unwrap())), "by_macro");
        assert_eq!(printed(&output), "6\n");
    }
}

#[test]
fn list_attributes_work_in_a_stripped_module() {
    let source = r#"
        #include <fermata.h>
        __attribute__((import_name("pause"))) void pause(void);
        void (*volatile callback)(void);
        FERMATA_BLOCKING void added(void) { callback(); }
        FERMATA_NONBLOCKING void removed(void) { pause(); }
        __attribute__((export_name("calls_added"))) void first(void) { added(); }
        __attribute__((export_name("calls_removed"))) void second(void) { removed(); }
    "#;
    let flags = ["-O2", "-nostdlib", "-Wl,--no-entry"];
    let linked = Clang::c().args(flags).source("main.c", source).build();
    let stripped = transform(linked, &o2().instrument(false).names(KeepNames::Never));
    let report = wasm_fermata::transform(&stripped, &Options::new()).unwrap().report;
    let names: Vec<_> = report.instrumented.iter().map(|function| &*function.name).collect();
    assert_eq!(names, ["function[1]", "calls_added"]);
}

#[test]
fn list_attributes_that_binaryen_may_have_moved_are_refused() {
    let scratch = tempdir().unwrap();
    let through_binaryen = |wasm: &[u8]| {
        let path = scratch.path().join("app.wasm");
        std::fs::write(&path, wasm).unwrap();
        run(tools::native_binaryen().arg(&path).args(["-O1", "--all-features", "-o"]).arg(&path)).success();
        std::fs::read(path).unwrap()
    };
    let linked = Clang::c().args(["-O2", "-Wl,--strip-debug"]).source("main.c", ANNOTATED).build();
    let optimised = transform(&linked, &o2().instrument(false));
    for wasm in [&linked, &optimised] {
        for options in [o2(), o2().instrument(false)] {
            let error = wasm_fermata::transform(&through_binaryen(wasm), &options).unwrap_err();
            assert!(matches!(error, wasm_fermata::Error::StaleAttributes), "{error}");
        }
    }
    // Once they have been obeyed, they no longer matter.
    let finished = through_binaryen(&transform(&linked, &o2()));
    assert_eq!(printed(&transform(finished, &o2().instrument(false))), "6\n");
}

//! Which functions an entry of a list stands for, when the list was written for Binaryen or for an earlier build.

use wasm_fermata::{OptLevel, Options, Pass};

use crate::transform::machine::{Machine, in_each_configuration, instrumented, module, transform};

fn pausing(names: &[&str]) -> String {
    let function = |(index, name)| {
        format!(
            r#"(func (@name "{name}") (export "{index}") (drop (call $pause (i32.const {index}))) (drop (call $pause (i32.const 0))))"#
        )
    };
    module(&names.iter().enumerate().map(function).collect::<String>())
}

fn indices(module: &str, options: &Options) -> Vec<u32> {
    transform(module, options).report.instrumented.iter().map(|function| function.index).collect()
}

#[test]
fn the_remove_list_takes_only_the_function_that_it_names() {
    let module = pausing(&["load", "load.1", "load.llvm.77"]);
    assert_eq!(instrumented(&module, &Options::new().remove_functions(["load"])), ["load.1", "load.llvm.77"]);
    assert_eq!(instrumented(&module, &Options::new().only_functions(["load"])).len(), 3);
}

#[test]
fn namesakes_after_the_first_are_named_with_their_index() {
    let module = pausing(&["twin", "twin", "twin"]);
    assert_eq!(indices(&module, &Options::new().remove_functions(["twin"])), [2, 3]);
    assert_eq!(indices(&module, &Options::new().remove_functions(["twin_2"])), [1, 3]);
}

#[test]
fn an_entry_with_the_suffix_of_an_earlier_build_still_adds() {
    let module = pausing(&["parse.llvm.2024", "print"]);
    assert_eq!(instrumented(&module, &Options::new().only_functions(["parse.llvm.1999"])), ["parse.llvm.2024"]);
}

#[test]
fn a_list_may_leave_out_what_binaryen_would_have_inlined() {
    let module = module(
        r#"(global $entries (export "entries") (mut i32) (i32.const 0))
        (func $bottom (export "bottom") (result i32) (i32.add (call $pause (i32.const 2)) (i32.const 10)))
        (func $inner (result i32)
          (global.set $entries (i32.add (global.get $entries) (i32.const 1)))
          (i32.add (call $bottom) (i32.const 100)))
        (func $outer (result i32) (i32.add (call $inner) (i32.const 1000)))
        (func $top (export "run") (result i32) (call $outer))"#,
    );
    for level in [OptLevel::O1, OptLevel::O2, OptLevel::O3, OptLevel::Oz] {
        let mut machine = Machine::new(&module, &Options::new().level(level).only_functions(["top", "bottom"]));
        machine.suspend("run", &[]);
        assert_eq!((machine.finish("run", &[]), machine.global("entries")), (1117, 1), "{level:?}");
    }
}

#[test]
fn only_what_would_have_had_a_site_is_taken_in() {
    // Each could reach a blocking import, but Binaryen takes the list's word that `shared` never does.
    let padding = "(drop (call $pause (i32.const 0)))".repeat(30);
    let module = module(&format!(
        r#"(table 1 funcref) (elem (i32.const 0) $shared)
        (func $shared (export "shared") {padding})
        (func $calls_unlisted (call $shared))
        (func $calls_pointer (call $shared) (call_indirect (i32.load (i32.const 0))))
        (func $above_pointer (call $calls_pointer) (call $calls_unlisted))
        (func $top (export "run") (call $above_pointer) (call $calls_unlisted) (call $shared))"#
    ));
    let report =
        transform(&module, &Options::new().level(OptLevel::O1).skip_pass(Pass::Inlining).only_functions(["top"]))
            .report;
    let sites: Vec<_> = report.instrumented.iter().map(|function| (&*function.name, function.sites)).collect();
    assert_eq!(sites, [("calls_pointer", 1), ("above_pointer", 1), ("top", 3)]);
}

#[test]
fn a_listed_function_still_resumes_through_a_direct_call_of_one_that_is_written_for_it() {
    let module = module(
        r#"(table 1 funcref) (elem (i32.const 0) $work)
        (func $work (param i32) (result i32) (i32.add (call $pause (local.get 0)) (i32.const 10)))
        (func $forward (param i32) (result i32) (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)))
        (func $top (export "run") (param i32) (result i32) (i32.add (call $forward (local.get 0)) (local.get 0)))"#,
    );
    in_each_configuration(|options| {
        let mut machine = Machine::new(&module, &options.only_functions(["top", "work"]).no_inline(["forward"]));
        machine.suspend("run", &[100]);
        assert_eq!(machine.finish("run", &[0]), 411);
    });
}

#[test]
fn a_mistyped_name_is_answered_with_the_nearest() {
    let module = pausing(&["read_header", "write_footer"]);
    let optimising = Options::new().level(OptLevel::O2);
    for (options, nearest) in [
        (Options::new().add_functions(["read_haeder"]), "read_header"),
        (Options::new().remove_functions(["write_foter"]), "write_footer"),
        (optimising.no_inline(["read_hedaer"]), "read_header"),
        (Options::new().blocking(["env.puase"]), "env.pause"),
    ] {
        let warnings = transform(&module, &options).report.warnings;
        assert!(warnings.iter().any(|warning| warning.to_string().contains(nearest)), "{warnings:?}");
    }
}

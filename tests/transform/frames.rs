//! Frames hold what is live, and little else.

use fermata_testkit::Clang;
use wasm_fermata::Options;

use crate::transform::machine::{HEADER, Machine, in_each_configuration, module, on_each_machine, transform};

#[test]
fn dead_locals_are_not_saved() {
    let temporaries: String = (1..100)
        .map(|local| format!("(local.set {local} (i32.add (local.get {}) (i32.const 1)))", local - 1))
        .collect();
    let fields = format!(
        r#"(func (export "run") (param i32) (result i32) (local {})
          {temporaries}
          (local.set 7 (call $pause (local.get 50)))
          (i32.add (local.get 99) (local.get 7)))"#,
        "i32 ".repeat(99)
    );
    on_each_machine(&fields, |mut machine| {
        // The site, the import's argument, and local 99.
        assert!(machine.suspend("run", &[0]) <= 12);
        assert_eq!(machine.finish("run", &[-1]), 99 + 151);
    });
}

#[test]
fn unoptimised_c_has_small_frames() {
    let source = r#"
        __attribute__((import_module("env"), import_name("pause"))) int pause(int);
        __attribute__((export_name("run"))) int run(int a, int b) {
          int c = a * b + 3, d = c * c - a, e = (d ^ b) + (c << 2), f = e / 3 + d % 5;
          return pause(a + b + c + d + e + f) + a * f;
        }"#;
    let wasm = Clang::c().args(["-O0", "-nostdlib", "-Wl,--no-entry"]).source("run.c", source).build();
    let text = wasmprinter::print_bytes(&wasm).unwrap();
    assert!(text.matches("local.set").count() > 30, "clang gives each temporary a local");
    // The site, the import's argument, and the frame pointer.
    assert!(Machine::new(&text, &Options::new()).suspend("run", &[2, 3]) <= 12);
}

#[test]
fn arguments_of_an_instrumented_function_are_not_saved_twice() {
    let fields = r#"
        (func $inner (export "inner") (param i64 i64 i64) (result i32) (call $pause (i32.load (i32.const 0))))
        (func (export "run") (result i32)
          (call $inner (i64.load (i32.const 0)) (i64.load (i32.const 8)) (i64.load (i32.const 16))))"#;
    on_each_machine(fields, |mut machine| assert!(machine.suspend("run", &[]) <= 12));
}

#[test]
fn a_function_with_one_site_and_nothing_live_has_no_frame() {
    let inner = "(func $inner (result i32) (call $pause (i32.load (i32.const 0))))";
    let [alone, nested] = [
        r#"(export "run" (func $inner))"#,
        r#"(func (export "run") (result i32) (i32.add (call $inner) (i32.const 1)))"#,
    ]
    .map(|run| Machine::new(&module(&format!("{inner} {run}")), &Options::new()).suspend("run", &[]));
    assert_eq!(nested, alone);
}

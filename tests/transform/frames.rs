//! Frames hold what is live, and little else.

use fermata_testkit::Clang;
use wasm_fermata::Options;

use crate::transform::machine::{Machine, in_each_configuration, module, on_each_machine, transform};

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

#[test]
fn the_report_gives_the_size_of_the_frame() {
    let module = module(
        r#"(func (export "run") (param i32) (result i32) (local i64)
          (local.set 1 (i64.extend_i32_u (local.get 0)))
          (i32.add (call $pause (local.get 0)) (i32.wrap_i64 (local.get 1))))"#,
    );
    in_each_configuration(|options| {
        let reported = transform(&module, &options).report.instrumented[0].frame_size;
        assert_eq!(Machine::new(&module, &options).suspend("run", &[1]) as usize, reported);
    });
}

#[test]
fn a_frame_may_hold_more_values_than_a_function_may_have_parameters() {
    const LIVE: i32 = 1200;
    let loads: String = (0..LIVE).map(|n| format!("(local.set {n} (i32.load8_u (i32.const {})))", 8192 + n)).collect();
    let sums: String = (0..LIVE).map(|n| format!("(i32.add (i32.mul (i32.const 3)) (local.get {n}))")).collect();
    let locals = "i32 ".repeat(LIVE as usize);
    let fields =
        format!(r#"(func (export "run") (result i32) (local {locals}) {loads} (call $pause (i32.const 0)) {sums})"#);
    for options in [Options::new(), Options::new().multi_value(false)] {
        let mut machine = Machine::new(&module(&fields), &options);
        (0..LIVE).for_each(|n| machine.bytes()[(8192 + n) as usize] = n as u8);
        machine.reset_buffer(16384, 8192);
        machine.suspend("run", &[]);
        let expected = (0..LIVE).fold(1_i32, |sum, n| sum.wrapping_mul(3).wrapping_add(n % 256));
        assert_eq!(machine.finish("run", &[]), expected);
    }
}

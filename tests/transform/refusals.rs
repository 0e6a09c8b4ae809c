//! Input that cannot be transformed gets an error that names the cause.

use fermata_testkit::Clang;
use wasm_encoder::{CodeSection, Function, RawSection};
use wasm_fermata::{Error, Options};
use wasmparser::{Parser, Payload};

use crate::transform::machine::{module, transform};

#[track_caller]
fn refusal(input: impl AsRef<[u8]>) -> Error {
    wasm_fermata::transform(input.as_ref(), &Options::new()).map(|output| output.report).unwrap_err()
}

#[test]
fn other_files_are_named_for_what_they_are() {
    assert!(matches!(refusal(""), Error::Empty));
    assert!(matches!(refusal(b"\x7fELF\x02\x01\x01\0\xff"), Error::NotWebAssembly));
    assert!(matches!(refusal("(module (func (i32.nonsense)))"), Error::Text { .. }));
    assert!(matches!(refusal(b"\0asm\x0d\0\x01\0"), Error::Component));
    assert!(matches!(refusal(Clang::c().arg("-c").source("unit.c", "void f(void) {}").build()), Error::Relocatable));
}

#[test]
fn a_damaged_module_gives_an_offset_or_a_valid_output() {
    let wasm = wat::parse_str(module(r#"(func $f (export "f") (param i32) (result i32) (call $pause (local.get 0)))"#));
    let wasm = wasm.unwrap();
    let truncated = (8..wasm.len()).map(|length| wasm[..length].to_vec());
    let altered =
        (8..wasm.len()).flat_map(|at| [0, 0x7F, 0xFF].map(|byte| [&wasm[..at], &[byte], &wasm[at + 1..]].concat()));
    let mut refused = 0;
    for damaged in truncated.chain(altered) {
        match wasm_fermata::transform(&damaged, &Options::new()) {
            Ok(output) => drop(wasmparser::validate(&output.wasm).unwrap()),
            Err(Error::Invalid { offset, .. }) if offset <= damaged.len() => refused += 1,
            Err(error) => panic!("{error}, for {damaged:x?}"),
        }
    }
    assert!(refused > wasm.len());
}

#[test]
fn a_module_is_instrumented_only_once() {
    let once = transform(module(""), &Options::new()).wasm;
    assert!(matches!(refusal(once), Error::AlreadyInstrumented { .. }));
}

#[test]
fn a_wrong_control_is_named() {
    for (control, ty) in [("start_unwind", "(func)"), ("get_state", "(func (result i64))"), ("restart", "(func)")] {
        let error = refusal(module(&format!(r#"(import "asyncify" "{control}" {ty})"#)));
        assert!(matches!(&error, Error::BadControl { name, .. } if name == control), "{error}");
    }
}

#[test]
fn a_result_that_has_no_value_is_refused_only_in_a_function_that_suspends() {
    let returning = |body| module(&format!("(func $never (result (ref none)) {body} unreachable)"));
    transform(returning(""), &Options::new());
    let error = refusal(returning("(call $pause (i32.const 0))"));
    assert!(matches!(&error, Error::UninhabitedResult { function } if function == "never"), "{error}");
}

#[test]
fn too_many_locals_name_the_function() {
    let uses: String = (0..50_000).map(|local| format!("(local.set {local} (i32.load (local.get {local})))")).collect();
    let sums: String = (0..50_000).map(|local| format!("(i32.add (local.get {local}))")).collect();
    let body = format!("{uses} (i32.load (i32.const 0)) (i32.add (call $pause (i32.const 0))) {sums}");
    let error = refusal(module(&format!("(func $crowded (result i32) (local {}) {body})", "i32 ".repeat(50_000))));
    assert!(
        matches!(&error, Error::FunctionLimit { function, what: "locals", .. } if function == "crowded"),
        "{error}"
    );
}

#[test]
fn too_large_a_body_names_the_function() {
    const LIMIT: usize = 7_654_321;
    let mut body = Function::new([]);
    body.instructions().i32_const(0).call(0).call(0).drop();
    while body.byte_len() < LIMIT - 20 {
        body.instructions().v128_const(0).drop();
    }
    body.instructions().end();

    let outline = wat::parse_str(module("(func $huge)")).unwrap();
    let mut wasm = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(&outline).map(Result::unwrap) {
        if let Payload::CodeSectionStart { .. } = payload {
            wasm.section(CodeSection::new().function(&body));
        } else if let Some((id, range)) = payload.as_section() {
            wasm.section(&RawSection { id, data: &outline[range] });
        }
    }
    let error = refusal(wasm.finish());
    assert!(matches!(&error, Error::FunctionLimit { function, what: "bytes", .. } if function == "huge"), "{error}");
}

#[test]
fn too_many_tables_are_refused() {
    let keeps = "(func (param externref) (result externref) (drop (call $pause (i32.const 0))) (local.get 0))";
    let error = refusal(module(&format!("{} {keeps}", "(table 0 funcref)".repeat(100))));
    assert!(matches!(error, Error::ModuleLimit { what: "tables", .. }), "{error}");
}

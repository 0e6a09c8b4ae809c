//! What stays the same in the output.

use rayon::ThreadPoolBuilder;
use wasm_fermata::Options;
use wasmparser::{Parser, Payload, Validator, WasmFeatures};

use crate::transform::machine::{in_each_configuration, module, transform};
use crate::transform::programs::sorter;

fn payloads(wasm: &[u8]) -> impl Iterator<Item = Payload<'_>> {
    Parser::new(0).parse_all(wasm).map(Result::unwrap)
}

fn bodies(wasm: &[u8]) -> Vec<&[u8]> {
    let body = |payload| if let Payload::CodeSectionEntry(body) = payload { Some(&wasm[body.range()]) } else { None };
    payloads(wasm).filter_map(body).collect()
}

fn custom_section<'a>(wasm: &'a [u8], name: &str) -> Option<&'a [u8]> {
    payloads(wasm).find_map(|payload| match payload {
        Payload::CustomSection(section) if section.name() == name => Some(section.data()),
        _ => None,
    })
}

#[test]
fn bodies_that_cannot_suspend_stay_byte_for_byte() {
    let output = transform(sorter(), &Options::new().blocking(["*.fd_write"]));
    let (before, after) = (bodies(sorter()), bodies(&output.wasm));
    let count = |payload| if let Payload::ImportSection(section) = payload { section.count() as usize } else { 0 };
    let imports: usize = payloads(sorter()).map(count).sum();
    let changed: Vec<_> = (0..before.len()).filter(|&body| before[body] != after[body]).collect();
    let reported: Vec<_> =
        output.report.instrumented.iter().map(|function| function.index as usize - imports).collect();
    assert_eq!(changed, reported);
    assert!(!changed.is_empty() && changed.len() < before.len());
}

#[test]
fn with_nothing_to_suspend_no_body_changes() {
    let output = transform(sorter(), &Options::new().ignore_imports(true));
    assert!(bodies(&output.wasm).starts_with(&bodies(sorter())));
}

#[test]
fn names_and_custom_sections_stay() {
    let fields =
        r#"(@custom "mine" "\00\ffkept") (func $napper (param $length i32) (drop (call $pause (local.get 0))))"#;
    let output = transform(module(fields), &Options::new()).wasm;
    assert_eq!(custom_section(&output, "mine"), Some(&b"\0\xffkept"[..]));
    let text = wasmprinter::print_bytes(&output).unwrap();
    assert!(text.contains("(func $napper") && text.contains("(param $length i32)"), "{text}");
}

#[test]
fn the_number_of_threads_makes_no_difference() {
    in_each_configuration(|options| {
        let [one, many] = [1, 7].map(|threads| {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| transform(sorter(), &options).wasm)
        });
        assert!(one == many);
    });
}

#[test]
fn multi_value_is_recorded_where_it_is_used() {
    let module = module(
        r#"(@custom "target_features" "\01+\08sign-ext")
        (func (export "a") (param i32 i32 i32) (result i32)
          (i32.add (i32.add (call $pause (local.get 0)) (local.get 1)) (i32.add (local.get 0) (local.get 2))))
        (func (export "b") (param i32 i32 i32) (result i32)
          (i32.sub (i32.sub (call $pause (local.get 0)) (local.get 1)) (i32.sub (local.get 0) (local.get 2))))"#,
    );
    for allowed in [true, false] {
        let output = transform(&module, &Options::new().multi_value(allowed)).wasm;
        let without = WasmFeatures::all().difference(WasmFeatures::MULTI_VALUE);
        assert_eq!(Validator::new_with_features(without).validate_all(&output).is_err(), allowed);
        let features = String::from_utf8_lossy(custom_section(&output, "target_features").unwrap());
        assert!(features.contains("+\x08sign-ext"), "{features:?}");
        assert_eq!(features.contains("+\x0Amultivalue"), allowed, "{features:?}");
    }
}

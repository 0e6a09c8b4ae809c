//! Targets for the parsers that are our own.

use std::ffi::OsString;
use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};
use sha2::{Digest, Sha256};
use wasm_encoder::{CustomSection, Section};
use wasm_fermata::host::upgrade_snapshot;
use wasm_fermata::{Options, wasm_opt};

use crate::modules::{check, options};

static MODULE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let text = r#"(module
        (import "env" "pause" (func $pause))
        (memory 1)
        (func $_ZN1a1bEv (call $pause))
        (func $step.llvm.1 (param i32) (if (local.get 0) (then (call $_ZN1a1bEv))))
        (func $step (export "run") (param i32) (loop (call $step.llvm.1 (local.get 0)) (br_if 0 (local.get 0)))))"#;
    wasm_fermata::to_binary(text.as_bytes()).expect("valid text").into_owned()
});

const SECTIONS: [&str; 10] = [
    "metadata.code.inline",
    "metadata.code.branch_hint",
    "binaryen.inline",
    "binaryen.js.called",
    "llvm.func_attr.annotate.fermata.blocking",
    "name",
    "target_features",
    "producers",
    "build_id",
    "dylink.0",
];

pub fn hints(mut input: Unstructured) -> Result<()> {
    let (options, name, mut module) = (options(&mut input)?, *input.choose(&SECTIONS)?, MODULE.clone());
    CustomSection { name: name.into(), data: input.take_rest().into() }.append_to(&mut module);
    check(&module, &options);
    Ok(())
}

pub fn lists(mut input: Unstructured) -> Result<()> {
    let uses: [fn(Options, Vec<String>) -> Options; 5] = [
        Options::add_functions,
        Options::remove_functions,
        Options::only_functions,
        Options::no_inline,
        Options::blocking,
    ];
    let (apply, text) = (input.choose(&uses)?, String::from_utf8_lossy(input.take_rest()));
    if let Ok(entries) = wasm_opt::list_entries(&text, |path| Ok(path.display().to_string())) {
        check(&MODULE, &apply(Options::new(), entries));
    }
    Ok(())
}

/// The input is sealed with its checksum, or nothing would get past that.
pub fn snapshots(mut input: Unstructured) -> Result<()> {
    let (format, rest) = (input.int_in_range(1..=3)?, input.take_rest());
    let body = if format == 1 { [&Sha256::digest(&*MODULE), rest].concat() } else { rest.to_vec() };
    let snapshot = [format!("fermata snapshot {format}\n").as_bytes(), &Sha256::digest(&body), &body].concat();
    if let Ok(upgraded) = upgrade_snapshot(&snapshot, &MODULE) {
        assert_eq!(upgrade_snapshot(&upgraded, &MODULE).expect("the current format"), upgraded);
    }
    Ok(())
}

pub fn command_line(input: Unstructured) -> Result<()> {
    let text = String::from_utf8_lossy(input.take_rest());
    let arguments: Vec<_> = ["app.wasm"].into_iter().chain(text.split(' ')).map(OsString::from).collect();
    let Ok(command) = wasm_opt::parse("wasm-opt", &arguments) else { return Ok(()) };
    if let Ok(options) = command.options(|path| Ok(path.display().to_string())) {
        check(&MODULE, &options);
    }
    Ok(())
}

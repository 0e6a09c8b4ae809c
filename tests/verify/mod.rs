//! The verifier, through the library. What the command adds is tested through the binary.

mod holes;
mod legacy_exceptions;
mod own_runtime;
mod replay;

use std::path::Path;
use std::process::Command;

use fermata_testkit::{Outcome, run_with_input, tempdir};
use wasm_fermata::Options;
use wasm_fermata::verify::{Finding, Verifier};
use wasm_fermata::wasi::WasiCtxBuilder;

fn finding(module: impl AsRef<[u8]>, options: Options) -> Finding {
    Verifier::new(module.as_ref(), options).unwrap().run(WasiCtxBuilder::new().build_p1()).unwrap()
}

/// The lines of a finding that has to be a fault.
#[track_caller]
fn fault(module: impl AsRef<[u8]>, options: Options) -> String {
    let finding = finding(module, options);
    assert!(!finding.is_sound(), "{finding:?}");
    finding.lines().join("\n")
}

fn removing(function: &str) -> Options {
    Options::new().remove_functions([function])
}

fn verify_in(directory: &Path, module: impl AsRef<[u8]>, arguments: &[&str], input: &[u8]) -> Outcome {
    std::fs::write(directory.join("program.wasm"), module).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fermata"));
    run_with_input(command.current_dir(directory).args(["verify", "program.wasm"]).args(arguments), input)
}

fn verify(module: impl AsRef<[u8]>, arguments: &[&str]) -> Outcome {
    verify_in(tempdir().unwrap().path(), module, arguments, b"")
}

/// The messages of a run that has to fail.
#[track_caller]
fn failure(module: impl AsRef<[u8]>, arguments: &[&str]) -> String {
    let outcome = verify(module, arguments);
    assert!(outcome.code == 1 && outcome.stderr.contains("help: "), "{arguments:?}: {outcome:?}");
    outcome.stderr
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// A command in which `$pause` is a WASI call.
fn command(functions: &str) -> String {
    format!(
        r#"(module
            (import "wasi_snapshot_preview1" "sched_yield" (func $pause (result i32)))
            (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
            (memory (export "memory") 1)
            {functions})"#
    )
}

//! The `walrus` feature.

use std::io::Write;
use std::process::{Command, Stdio};

use wasm_fermata::Options;
use wasm_fermata::walrus::{Error, transform};

const MODULE: &str = r#"(module
    (import "env" "pause" (func $pause (result i32)))
    (memory (export "memory") 1)
    (func $run (export "run") (param i32) (result i32) (i32.add (i32.mul (local.get 0) (i32.const 10)) (call $pause))))"#;

/// Suspends `run(4)` once, and resumes it with another argument and the answer 2.
const HOST: &str = "
    const pause = () => {
        if (guest.asyncify_get_state() == 0) return guest.asyncify_start_unwind(0);
        guest.asyncify_stop_rewind();
        return 2;
    };
    const guest = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(0)), { env: { pause } }).exports;
    new Uint32Array(guest.memory.buffer).set([8, 1024]);
    guest.run(4);
    guest.asyncify_stop_unwind();
    guest.asyncify_start_rewind(0);
    guest.run(0)";

#[test]
fn a_module_suspends_after_more_passes_of_walrus() {
    let module = walrus::Module::from_buffer(&wasm_fermata::to_binary(MODULE.as_bytes()).unwrap()).unwrap();
    let (mut module, report) = transform(module, &Options::new()).unwrap();
    assert_eq!(report.instrumented[0].name, "run");
    walrus::passes::gc::run(&mut module);

    let node = Command::new("node").args(["--print", HOST]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut node = node.expect("Node is installed");
    node.stdin.take().unwrap().write_all(&module.emit_wasm()).unwrap();
    assert_eq!(node.wait_with_output().unwrap().stdout, b"42\n");
}

#[test]
fn errors_keep_their_type() {
    let (once, _) = transform(walrus::Module::default(), &Options::new()).unwrap();
    let twice = transform(once, &Options::new());
    assert!(matches!(twice, Err(Error::Transform(wasm_fermata::Error::AlreadyInstrumented { .. }))));
}

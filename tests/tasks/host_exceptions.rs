//! The scheduler's state does not depend on an import returning.

use fermata_testkit::pause::{Schedule, Trace};
use fermata_testkit::{Configuration, compile};
use wasm_fermata::transform;

#[test]
fn tasks_go_on_switching_after_an_import_has_thrown() {
    let module = r#"(module
        (import "fermata" "init" (func $init (param i32 i32 i32)))
        (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))
        (import "fermata" "yield" (func $yield))
        (import "env" "raise" (func $raise))
        (memory (export "memory") 1)
        (tag $failure)
        (table funcref (elem $counter $raise))
        (global $turns (mut i32) (i32.const 0))
        (func (export "raise") (throw $failure))
        (func $counter (param i32) (result i32)
          (loop (global.set $turns (i32.add (global.get $turns) (i32.const 1))) (call $yield) (br 0))
          (i32.const 0))
        (func (export "run") (result i32)
          (call $init (i32.const 16384) (i32.const 16384) (i32.const 0))
          (call $spawn (i32.const 32768) (i32.const 1000) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0))
          (block (try_table (catch_all 0) (call $raise)))
          (call $yield)
          (block (try_table (catch_all 0) (call_indirect (i32.const 1))))
          (call $yield)
          (global.get $turns)))"#;
    for Configuration { name, options, .. } in Configuration::main() {
        let output = compile(transform(module.as_bytes(), &options).unwrap().wasm);
        assert_eq!(Trace::on_wasmtime(&output, Schedule::Never).unwrap().result, Ok(2), "{name}");
    }
}

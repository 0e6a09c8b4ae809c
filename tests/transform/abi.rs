//! The five controls, as exports and as imports.

use wasm_fermata::Options;

use crate::transform::machine::{HEADER, Machine, compile, in_each_configuration, on_each_machine};

fn control_types(module: &str) -> Vec<String> {
    let module = compile(module, &Options::new());
    let controls = ["start_unwind", "stop_unwind", "start_rewind", "stop_rewind", "get_state"];
    controls.map(|name| module.get_export(&format!("asyncify_{name}")).unwrap().unwrap_func().to_string()).into()
}

#[test]
fn the_controls_are_exported_even_if_nothing_is_instrumented() {
    let [start, stop, state] = ["(type (func (param i32)))", "(type (func))", "(type (func (result i32)))"];
    assert_eq!(control_types("(module)"), [start, stop, start, stop, state]);
    assert_eq!(control_types("(module (memory 1) (func (export \"idle\")))"), [start, stop, start, stop, state]);
}

#[test]
fn a_64_bit_memory_has_64_bit_headers() {
    let [start, stop, state] = ["(type (func (param i64)))", "(type (func))", "(type (func (result i32)))"];
    assert_eq!(control_types("(module (memory i64 1))"), [start, stop, start, stop, state]);
}

#[test]
fn each_control_sets_its_state() {
    on_each_machine("", |mut machine| {
        assert_eq!(machine.state(), 0);
        let steps = [("start_unwind", 1), ("stop_unwind", 0), ("start_rewind", 2), ("stop_rewind", 0)];
        for (control, state) in steps {
            machine.call(&format!("asyncify_{control}"), if state == 0 { &[] } else { &[HEADER] });
            assert_eq!(machine.state(), state, "after {control}");
        }
    });
}

#[test]
fn imported_controls_are_replaced_wherever_they_are_used() {
    let fields = r#"
        (import "asyncify" "get_state" (func $state (result i32)))
        (import "asyncify" "start_rewind" (func $start_rewind (param i32)))
        (import "asyncify" "stop_rewind" (func $stop_rewind))
        (import "asyncify" "get_state" (func $same_again (result i32)))
        (table funcref (elem $same_again))
        (export "stop" (func $stop_rewind))
        (func (export "direct") (result i32) (call $start_rewind (i32.const 1024)) (call $state))
        (func (export "indirect") (result i32) (call_indirect (result i32) (i32.const 0)))"#;
    on_each_machine(fields, |mut machine| {
        assert_eq!(machine.instance.module(&machine.store).imports().len(), 1);
        assert_eq!(machine.call("direct", &[]), 2);
        assert_eq!(machine.call("indirect", &[]), 2);
        machine.call("stop", &[]);
        assert_eq!(machine.state(), 0);
    });
}

#[test]
fn a_module_without_a_memory_gets_an_exported_one() {
    let module = r#"(module
        (import "env" "pause" (func $pause (param i32) (result i32)))
        (func (export "run") (param i32) (result i32) (i32.add (local.get 0) (call $pause (i32.const 2)))))"#;
    in_each_configuration(|options| {
        let mut machine = Machine::new(module, &options);
        machine.suspend("run", &[100]);
        assert_eq!(machine.finish("run", &[0]), 107);
    });
}

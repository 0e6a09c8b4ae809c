//! Hosts that do something unusual get the right result, and hosts that do something wrong get a trap.

use fermata_testkit::wasmtime::{Caller, Finality, Func, FuncType, Ref, Val, ValType};
use fermata_testkit::{quick_engine, wasmtime};
use wasm_fermata::Options;

use crate::transform::machine::{
    HEADER, Machine, PAUSE, Pauses, assert_unreachable, in_each_configuration, module, on_each_machine, pause,
};

fn fill_slot(machine: &mut Machine, function: Func) {
    let table = machine.instance.get_table(&mut machine.store, "table").unwrap();
    table.set(&mut machine.store, 0, Ref::Func(Some(function))).unwrap();
}

#[test]
fn a_rewind_into_another_export_traps() {
    let pairs = [
        "(i32.sub (call $pause (local.get 0)) (call $pause (i32.const 5)))",
        "(i32.sub (local.get 0) (call $pause (i32.const 5)))",
    ];
    for body in pairs {
        let fields = format!(
            r#"(func (export "meant") (param i32) (result i32) (i32.add {body} (i32.const 1)))
            (func (export "other") (param i32) (result i32) (i32.mul {body} (i32.const 9)))"#
        );
        in_each_configuration(|options| {
            for asserts in [false, true] {
                let mut machine = Machine::new(&module(&fields), &options.clone().asserts(asserts));
                machine.suspend("meant", &[3]);
                machine.start_rewind();
                assert_unreachable(machine.try_call("other", &[3]));
            }
        });
    }
}

#[test]
fn a_slot_that_the_host_replaces_resumes_the_old_function_or_traps() {
    let fields = r#"(table (export "table") funcref (elem $old))
        (func $old (param i32) (result i32) (i32.add (call $pause (i32.const 1)) (local.get 0)))
        (func (export "new") (param i32) (result i32) (i32.mul (call $pause (i32.const 1)) (local.get 0)))
        (func (export "run") (result i32) (call_indirect (param i32) (result i32) (i32.const 50) (i32.const 0)))"#;
    on_each_machine(fields, |mut machine| {
        machine.suspend("run", &[]);
        let new = machine.instance.get_func(&mut machine.store, "new").unwrap();
        fill_slot(&mut machine, new);
        machine.start_rewind();
        match machine.try_call("run", &[]) {
            Ok(result) => assert_eq!(result, 54),
            trap => assert_unreachable(trap),
        }
    });
}

#[test]
fn tail_calls_that_end_in_an_error_leave_nothing_behind() {
    let fields = r#"(type $op (func (param i32) (result i32)))
        (table (export "table") 1 funcref)
        (func (export "inner") (type $op) (i32.add (call $pause (i32.const 2)) (i32.const 10)))
        (func (export "run") (type $op) (return_call_indirect (type $op) (local.get 0) (i32.const 0)))"#;
    on_each_machine(fields, |mut machine| {
        let wrapper = Func::wrap(&mut machine.store, |mut caller: Caller<Pauses>, works: i32| {
            wasmtime::ensure!(works != 0, "the host fails");
            let inner = caller.get_export("inner").unwrap().into_func().unwrap();
            Ok(inner.typed::<i32, i32>(&caller)?.call(&mut caller, 0)? + 1000)
        });
        fill_slot(&mut machine, wrapper);
        for _ in 0..30 {
            machine.try_call("run", &[0]).unwrap_err();
            machine.suspend("run", &[1]);
            assert_eq!(machine.finish("run", &[1]), 1017);
        }
    });
}

#[test]
fn an_import_may_have_a_subtype_of_its_declared_type() {
    let module = r#"(module (type $wide (sub (func (param i32) (result i32))))
        (type $narrow (sub $wide (func (param i32) (result i32))))
        (import "env" "narrow" (func $supplied (type $wide)))
        (table funcref (elem $supplied))
        (global $entries (export "entries") (mut i32) (i32.const 0))
        (func (export "run") (result i32)
          (global.set $entries (i32.add (global.get $entries) (i32.const 1)))
          (call_indirect (type $narrow) (i32.const 2) (i32.const 0)))
        (memory (export "memory") 1))"#;
    let subtype_of = |parent: Option<&FuncType>| {
        FuncType::with_finality_and_supertype(
            quick_engine(),
            Finality::NonFinal,
            parent,
            [ValType::I32],
            [ValType::I32],
        )
        .unwrap()
    };
    in_each_configuration(|options| {
        let mut machine = Machine::linked(module, &options, |_, linker| {
            let narrow = subtype_of(Some(&subtype_of(None)));
            let supplied = |caller: Caller<Pauses>, arguments: &[Val], results: &mut [Val]| {
                pause(caller, arguments[0].unwrap_i32()).map(|result| results[0] = result.into())
            };
            linker.func_new("env", "narrow", narrow, supplied).unwrap();
        });
        machine.reset_buffer(HEADER, 256);
        machine.suspend("run", &[]);
        assert_eq!((machine.finish("run", &[]), machine.global("entries")), (7, 1));
    });
}

#[test]
fn buffers_are_in_the_memory_that_is_exported_as_memory() {
    let module = format!(
        r#"(module {PAUSE} (memory (export "pictures") 1) (memory (export "memory") 1)
        (func (export "run") (param i32) (result i32) (i32.add (local.get 0) (call $pause (i32.const 2)))))"#
    );
    let mut machine = Machine::new(&module, &Options::new());
    assert!(machine.suspend("run", &[100]) > 0);
    assert_eq!(machine.finish("run", &[0]), 107);
}

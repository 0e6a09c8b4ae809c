//! Functions and exceptions that come from outside the module.

use fermata_testkit::wasmtime::{Func, Ref};
use fermata_testkit::{run, tempdir, tools};
use wasm_fermata::Globals;

use crate::machine::{MEMORY, Machine, PAUSE, compile, in_each_configuration, module, on_each_machine, transform};

fn set_slot(machine: &mut Machine, function: Option<Func>) {
    let table = machine.instance.get_table(&mut machine.store, "table").unwrap();
    table.set(&mut machine.store, 0, Ref::Func(function)).unwrap();
}

/// `run(x)` passes `x` to slot 0 of the exported table, in this way, and adds 1000.
fn through_table(call: &str) -> String {
    format!(
        r#"(type $op (func (param i32) (result i32)))
        (table (export "table") 1 funcref)
        (func $through (type $op) (local.get 0) {call})
        (func (export "run") (type $op) (i32.add (call $through (local.get 0)) (i32.const 1000)))
        (func (export "own") (type $op) (i32.add (call $pause (local.get 0)) (i32.const 100)))
        (func (export "uses_references") (result i32) (ref.is_null (table.get (i32.const 0))))"#
    )
}

const CALLS: [&str; 4] = [
    "(call_indirect (type $op) (i32.const 0))",
    "(return_call_indirect (type $op) (i32.const 0))",
    "(call_ref $op (ref.cast (ref $op) (table.get (i32.const 0))))",
    "(return_call_ref $op (ref.cast (ref $op) (table.get (i32.const 0))))",
];

#[test]
fn a_function_resumes_after_the_host_has_emptied_its_slot() {
    for call in CALLS {
        println!("{call}");
        on_each_machine(&through_table(call), |mut machine| {
            let own = machine.instance.get_func(&mut machine.store, "own");
            set_slot(&mut machine, own);
            machine.suspend("run", &[2]);
            set_slot(&mut machine, None);
            assert_eq!(machine.finish("run", &[0]), 1107);
        });
    }
}

#[test]
fn a_blocking_host_function_in_a_table_is_called_again() {
    for call in CALLS {
        println!("{call}");
        on_each_machine(&through_table(call), |mut machine| {
            let pause = machine.linker.get(&mut machine.store, "env", "pause").unwrap().into_func();
            set_slot(&mut machine, pause);
            machine.suspend("run", &[2]);
            set_slot(&mut machine, None);
            assert_eq!(machine.finish("run", &[0]), 1007);
            assert_eq!(machine.store.data().calls, [2, 2]);
        });
    }
}

#[test]
fn calls_of_every_kind_reach_another_module_and_come_back() {
    for call in CALLS {
        for back in ["call", "return_call"] {
            println!("{call}, and {back} back");
            let main = format!("(module {PAUSE} {MEMORY} {})", through_table(call));
            let library = format!(
                r#"(module
                    (import "env" "memory" (memory 1))
                    (import "env" "table" (table 1 funcref))
                    (import "env" "own" (func $own (param i32) (result i32)))
                    (elem (i32.const 0) $double)
                    (func $double (param i32) (result i32) ({back} $own (i32.mul (local.get 0) (i32.const 2)))))"#
            );
            in_each_configuration(|options| {
                let mut machine = Machine::new(&main, &options.clone().globals(Globals::Exported));
                machine.linker.instance(&mut machine.store, "env", machine.instance).unwrap();
                let library = compile(&library, &options.globals(Globals::Imported));
                machine.linker.instantiate(&mut machine.store, &library).unwrap();
                machine.suspend("run", &[2]);
                assert_eq!(machine.finish("run", &[0]), 1113);
            });
        }
    }
}

#[test]
fn a_javascript_exception_in_a_legacy_handler_is_kept_or_traps() {
    let module = module(
        r#"(import "env" "raise" (func $raise))
        (tag $own (param i32))
        (func (export "swallows") (result i32)
          try (result i32) (call $raise) (i32.const -1) catch $own catch_all (call $pause (i32.const 2)) end)
        (func (export "rethrows") (result i32)
          try (call $raise) catch_all (drop (call $pause (i32.const 2))) rethrow 0 end
          (i32.const -1))"#,
    );
    in_each_configuration(|options| {
        let scratch = tempdir().unwrap();
        let path = scratch.path().join("foreign.wasm");
        std::fs::write(&path, transform(&module, &options).wasm).unwrap();
        let outcome = run(tools::node().arg(tools::repository("tests/transform/foreign.mjs")).arg(path)).success();
        let lines: Vec<_> = outcome.stdout.lines().collect();
        let unsuspended = ["swallows: 7", "rethrows: Error: from the host"];
        assert_eq!(lines, [unsuspended, ["swallows: 7", "rethrows: RuntimeError: unreachable"]].concat());
    });
}

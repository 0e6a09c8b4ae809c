//! Functions and exceptions that come from outside the module.

use fermata_testkit::wasmtime::{Func, Ref, StoreLimitsBuilder};
use fermata_testkit::{run, tempdir, tools};
use wasm_fermata::{Globals, Options};

use crate::transform::machine::{
    HEADER, MEMORY, Machine, PAUSE, compile, in_each_configuration, module, on_each_machine, transform,
};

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
fn many_captures_may_each_end_in_a_tail_call_of_the_host() {
    on_each_machine(&through_table(CALLS[1]), |mut machine| {
        let pause = machine.linker.get(&mut machine.store, "env", "pause").unwrap().into_func();
        set_slot(&mut machine, pause);
        let captures = (0..20).map(|argument| (argument, HEADER + 256 * argument));
        for (argument, header) in captures.clone() {
            machine.reset_buffer(header, 248);
            machine.suspend("run", &[argument]);
        }
        for (argument, header) in captures {
            machine.store.data_mut().header = header;
            assert_eq!(machine.finish("run", &[0]), 3 * argument + 1001);
        }
    });
}

#[test]
fn a_rewind_never_passes_over_a_function_of_another_module() {
    let main = module(
        r#"(type $op (func (param i32) (result i32)))
        (table (export "table") 2 funcref)
        (func (export "run") (type $op) (return_call_indirect (type $op) (local.get 0) (i32.eqz (local.get 0))))
        (func (export "own") (type $op) (return_call $pause (local.get 0)))"#,
    );
    let library = r#"(module
        (import "env" "memory" (memory 1))
        (import "env" "table" (table 2 funcref))
        (import "env" "run" (func $run (param i32) (result i32)))
        (import "env" "own" (func $own (param i32) (result i32)))
        (elem (i32.const 0) $hop $last)
        (func $hop (param i32) (result i32) (return_call $run (i32.sub (local.get 0) (i32.const 1))))
        (func $last (param i32) (result i32) (i32.add (call $own (i32.const 2)) (i32.const 1000))))"#;
    in_each_configuration(|options| {
        for hops in [11, 12, 20] {
            let mut machine = Machine::new(&main, &options.clone().globals(Globals::Exported));
            machine.linker.instance(&mut machine.store, "env", machine.instance).unwrap();
            let library = compile(library, &options.clone().globals(Globals::Imported));
            machine.linker.instantiate(&mut machine.store, &library).unwrap();
            machine.reset_buffer(HEADER, 4000);
            machine.suspend("run", &[hops]);
            machine.start_rewind();
            assert_eq!(machine.try_call("run", &[0]).unwrap(), 1007);
        }
    });
}

/// `run(slot)` calls one of two functions through a table that only the host could change.
const TWO_SLOTS: &str = r#"
    (table (export "table") funcref (elem $first $second))
    (func $first (result i32) (i32.add (call $pause (i32.const 2)) (i32.const 1000)))
    (func $second (result i32) (i32.add (call $pause (i32.const 2)) (i32.const 2000)))
    (func (export "run") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
    (func (export "uses_references") (result i32) (ref.is_null (ref.null func)))"#;

#[test]
fn a_capture_from_another_instance_does_not_take_the_table_entry_of_a_new_one() {
    in_each_configuration(|options| {
        let [mut old, mut new] = [(); 2].map(|()| Machine::new(&module(TWO_SLOTS), &options));
        old.suspend("run", &[0]);
        new.bytes().copy_from_slice(old.bytes());
        new.reset_buffer(2 * HEADER, 256);
        new.suspend("run", &[1]);
        for (header, expected) in [(HEADER, 1007), (2 * HEADER, 2007)] {
            new.store.data_mut().header = header;
            assert_eq!(new.finish("run", &[0]), expected);
        }
    });
}

#[test]
fn abandoned_calls_through_a_shared_table_take_bounded_room() {
    let mut machine = Machine::new(&module(TWO_SLOTS), &Options::new());
    // Each would otherwise take twelve entries of a table.
    machine.store.data_mut().limits = StoreLimitsBuilder::new().table_elements(500_000).build();
    machine.store.limiter(|pauses| &mut pauses.limits);
    for _ in 0..70_000 {
        machine.reset_buffer(HEADER, 256);
        machine.suspend("run", &[0]);
    }
    set_slot(&mut machine, None);
    assert_eq!(machine.finish("run", &[0]), 1007);
}

#[test]
fn a_javascript_exception_in_a_legacy_handler_is_kept_or_traps() {
    let module = module(
        r#"(import "env" "raise" (func $raise))
        (tag $own (param i32))
        (func (export "earlier")
          try (throw $own (i32.const 1)) catch_all (drop (call $pause (i32.const 2))) rethrow 0 end)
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

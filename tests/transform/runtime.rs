//! The rules of the contract for a runtime inside the module, which calls the controls itself.

use wasm_fermata::Options;

use crate::transform::machine::{Machine, in_each_configuration, instrumented, module, on_each_machine};

/// `$sleep(x)` suspends, and gives `x + 1`. Address 0 counts its calls, and address 4 sums their arguments.
pub const RUNTIME: &str = r#"
    (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
    (import "asyncify" "stop_unwind" (func $stop_unwind))
    (import "asyncify" "start_rewind" (func $start_rewind (param i32)))
    (import "asyncify" "stop_rewind" (func $stop_rewind))
    (import "asyncify" "get_state" (func $get_state (result i32)))
    (func $sleep (param $x i32) (result i32)
      (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
      (i32.store (i32.const 4) (i32.add (i32.load (i32.const 4)) (local.get $x)))
      (if (call $get_state) (then (call $stop_rewind)) (else (call $start_unwind (i32.const 1024))))
      (i32.add (local.get $x) (i32.const 1)))"#;

const WORK: &str = "(func $work (param $x i32) (result i32) (i32.mul (call $sleep (local.get $x)) (local.get $x)))";

#[test]
fn rule_07_an_unwind_stops_and_a_rewind_starts_at_any_depth() {
    let fields = format!(
        r#"{RUNTIME} {WORK}
        (func $begin (param $x i32) (drop (call $work (local.get $x))) (call $stop_unwind))
        (func $resume (result i32) (call $start_rewind (i32.const 1024)) (call $work (i32.const 0)))
        (func $deep (export "deep") (param $depth i32) (param $x i32) (result i32)
          (if (result i32) (local.get $depth)
            (then (i32.add (call $deep (i32.sub (local.get $depth) (i32.const 1)) (local.get $x)) (i32.const 1000)))
            (else
              (if (result i32) (local.get $x)
                (then (call $begin (local.get $x)) (i32.const 0))
                (else (call $resume))))))"#
    );
    on_each_machine(&fields, |mut machine| {
        for (stopped, started) in [(0, 5), (7, 2)] {
            assert_eq!(machine.call("deep", &[stopped, 6]), 1000 * stopped);
            assert_eq!(machine.call("deep", &[started, 0]), 1000 * started + 42);
        }
    });
}

#[test]
fn rule_09_an_import_is_called_again_with_the_same_arguments() {
    let fields = r#"
        (table funcref (elem $other $pause))
        (func $other (param i32) (result i32) unreachable)
        (func (export "run") (result i32)
          (call_indirect (param i32) (result i32) (i32.load (i32.const 0)) (i32.load (i32.const 4))))"#;
    on_each_machine(fields, |mut machine| {
        machine.bytes()[..8].copy_from_slice(&[9, 0, 0, 0, 1, 0, 0, 0]);
        machine.suspend("run", &[]);
        machine.bytes()[..8].fill(0);
        assert_eq!(machine.finish("run", &[]), 28);
        assert_eq!(machine.store.data().calls, [9, 9]);
    });
}

#[test]
fn rule_09_an_uninstrumented_function_is_called_again_with_the_same_arguments() {
    for call in ["call $sleep", "return_call $sleep", "i32.const 0 call_indirect (param i32) (result i32)"] {
        let fields = format!(
            r#"{RUNTIME} (table funcref (elem $sleep))
            (func (export "run") (param $x i32) (result i32) (i32.mul (local.get $x) (i32.const 10)) {call})"#
        );
        on_each_machine(&fields, |mut machine| {
            machine.suspend("run", &[4]);
            assert_eq!(machine.finish("run", &[0]), 41);
            assert_eq!((machine.word(0), machine.word(4)), (2, 80));
        });
    }
}

#[test]
fn rule_11_the_runtime_is_not_instrumented_and_decides_about_its_callers() {
    let (unwind, rewind) = ("(call $start_unwind (i32.const 0))", "(call $start_rewind (i32.const 0))");
    let work = "(drop (call $work (i32.const 0)))";
    let bodies = [
        (unwind.to_owned(), true),
        ("(call $stop_rewind)".to_owned(), true),
        (format!("{work} (call $stop_unwind)"), false),
        (format!("{rewind} {work}"), false),
        (format!("{unwind} (call $stop_unwind)"), false),
        (format!("{rewind} (call $stop_rewind)"), false),
    ];
    for (body, caller_suspends) in bodies {
        let module = module(&format!("{RUNTIME} {WORK} (func $runtime {body}) (func $caller (call $runtime) nop)"));
        let expected: &[&str] = if caller_suspends { &["work", "caller"] } else { &["work"] };
        assert_eq!(instrumented(&module, &Options::new()), expected, "{body}");
    }
}

#[test]
fn rule_12_an_unwind_passes_through_frames_that_are_written_for_it() {
    let fields = format!(
        r#"{RUNTIME} {WORK}
        (table funcref (elem $by_hand $work))
        (func $by_hand (export "by_hand") (param $x i32) (result i32)
          (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))
          (i32.add (call_indirect (param i32) (result i32) (i32.const 6) (i32.const 1)) (local.get $x)))
        (func $run (export "run") (param $x i32) (result i32)
          (i32.add (call_indirect (param i32) (result i32) (i32.const 300) (i32.const 0)) (local.get $x)))"#
    );
    in_each_configuration(|options| {
        let only = options.clone().only_functions(["run", "work"]);
        let indirect_ignored = options.clone().ignore_indirect(true).add_functions(["run"]);
        for options in [options.remove_functions(["by_hand"]), only, indirect_ignored] {
            let mut machine = Machine::new(&module(&fields), &options);
            machine.suspend("run", &[5000]);
            assert_eq!(machine.finish("run", &[0]), 5342);
            assert_eq!(machine.word(8), 2, "the function runs from its start both times");
        }
    });
}

//! References wait in a side table while their frame is in the buffer.

use fermata_testkit::pause::{CASE_BUFFER, Host, Schedule};
use fermata_testkit::quick_engine;
use fermata_testkit::wasmtime::{ExternRef, Rooted, Trap, Val};

use crate::transform::machine::{HEADER, Machine, compile, in_each_configuration, module, on_each_machine};
use crate::transform::runtime::RUNTIME;

/// `run(x)` keeps `x` in a GC object across a pause.
const BOXED: &str = r#"
    (type $box (struct (field i32)))
    (func (export "run") (param i32) (result i32)
      (struct.new $box (local.get 0))
      (drop (call $pause (i32.const 0)))
      (struct.get $box 0))"#;

#[track_caller]
fn assert_rewind_traps(machine: &mut Machine) {
    machine.start_rewind();
    let outcome = machine.try_call("run", &[0]);
    assert!(outcome.as_ref().is_err_and(|error| error.is::<Trap>()), "{outcome:?}");
}

#[test]
fn a_host_object_keeps_its_identity_through_a_collection() {
    let fields = r#"
        (global $kept (export "kept") (mut externref) (ref.null extern))
        (func (export "run") (param externref) (drop (call $pause (i32.const 0))) (global.set $kept (local.get 0)))"#;
    on_each_machine(fields, |mut machine| {
        let object = ExternRef::new(&mut machine.store, "mine").unwrap();
        machine.try_call_with("run", &[object.into()]).unwrap();
        machine.stop_unwind();
        machine.store.gc(None).unwrap();
        machine.start_rewind();
        machine.try_call_with("run", &[Val::null_extern_ref()]).unwrap();
        let kept = machine.instance.get_global(&mut machine.store, "kept").unwrap().get(&mut machine.store);
        assert!(Rooted::ref_eq(&machine.store, kept.unwrap_externref().unwrap(), &object).unwrap());
    });
}

#[test]
fn captures_release_their_references_in_any_order() {
    on_each_machine(BOXED, |mut machine| {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut tasks = [None; 40];
        for value in 0..400 {
            let task = rng.usize(..tasks.len());
            let header = HEADER + 128 * task as i32;
            if let Some(expected) = tasks[task].take() {
                machine.store.data_mut().header = header;
                assert_eq!(machine.finish("run", &[-1]), expected);
            } else {
                machine.reset_buffer(header, 120);
                machine.suspend("run", &[value]);
                tasks[task] = Some(value);
            }
        }
        machine.store.gc(None).unwrap();
    });
}

#[test]
fn many_suspensions_do_not_grow_the_side_table() {
    let module = module(&format!(
        r#"{RUNTIME}
        (elem declare func $work)
        (func $work (param $function funcref) (param $small anyref) (result i32)
          (drop (call $sleep (i32.const 0)))
          (i32.add (i31.get_u (ref.cast i31ref (local.get $small))) (ref.is_null (local.get $function))))
        (func (export "run") (result i32) (local $sum i32)
          (i64.store (i32.const 1024) (i64.const 0x800_0000_0408))
          (loop $again
            (drop (call $work (ref.func $work) (ref.i31 (i32.const 1))))
            (call $stop_unwind)
            (call $start_rewind (i32.const 1024))
            (local.set $sum (i32.add (local.get $sum) (call $work (ref.null func) (ref.null any))))
            (call $stop_unwind)
            (br_if $again (i32.lt_u (i32.load (i32.const 0)) (i32.const 40000))))
          (local.get $sum))"#
    ));
    in_each_configuration(|options| {
        let mut host = Host::new(quick_engine(), Schedule::Never, CASE_BUFFER);
        host.limit(1 << 24, 256);
        let instance = host.instantiate(&compile(&module, &options)).unwrap();
        assert_eq!(host.call(instance, "run", &[]).unwrap()[0].unwrap_i32(), 20_000);
    });
}

#[test]
fn a_second_rewind_of_a_reference_traps() {
    on_each_machine(BOXED, |mut machine| {
        machine.suspend("run", &[5]);
        let position = machine.word(HEADER);
        assert_eq!(machine.finish("run", &[0]), 5);
        machine.set_word(HEADER, position);
        assert_rewind_traps(&mut machine);
    });
}

#[test]
fn a_stale_slot_traps_even_when_another_capture_has_taken_it() {
    on_each_machine(BOXED, |mut machine| {
        machine.suspend("run", &[5]);
        let position = machine.word(HEADER);
        machine.finish("run", &[0]);
        machine.reset_buffer(8192, 256);
        machine.suspend("run", &[6]);

        machine.store.data_mut().header = HEADER;
        machine.set_word(HEADER, position);
        assert_rewind_traps(&mut machine);
    });
}

#[test]
fn a_reference_cannot_be_resumed_in_a_new_instance() {
    in_each_configuration(|options| {
        let [mut first, mut second] = [(); 2].map(|()| Machine::new(&module(BOXED), &options));
        first.suspend("run", &[5]);
        second.bytes().copy_from_slice(first.bytes());
        assert_rewind_traps(&mut second);
    });
}

#[test]
fn a_reference_that_is_dead_at_the_pause_costs_no_table() {
    let module =
        module(r#"(func (export "run") (param externref) (result i32) (call $pause (ref.is_null (local.get 0))))"#);
    in_each_configuration(|options| assert_eq!(compile(&module, &options).resources_required().num_tables, 0));
}

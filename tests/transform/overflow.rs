//! With asserts, a full buffer traps at the next control, where Emscripten's JavaScript explains it.

use fermata_testkit::wasmtime::Val;
use wasm_fermata::Globals;

use crate::transform::machine::{
    FRAMES, HEADER, MEMORY, Machine, PAUSE, assert_unreachable, compile, in_each_configuration, module,
};

/// `run(n)` gives `n * (n + 1) / 2 + 1`, through frames that hold numbers and references, and a tail call.
const NESTED: &str = r#"
    (table 1 funcref) (elem declare func $nest)
    (func $nest (param $n i32) (result i32) (local $kept funcref)
      (local.set $kept (select (result funcref) (ref.func $nest) (ref.null func) (local.get $n)))
      (if (i32.eqz (local.get $n)) (then (return_call $pause (i32.const 0))))
      (i32.add (call $nest (i32.sub (local.get $n) (i32.const 1))) (local.get $n))
      (table.set (i32.const 0) (local.get $kept)))
    (func (export "run") (param i32) (result i32) (call $nest (local.get 0)))"#;

#[test]
fn nothing_is_written_past_the_end_and_the_next_control_traps() {
    in_each_configuration(|options| {
        let mut machine = Machine::new(&module(NESTED), &options.asserts(true));
        let needed = machine.suspend("run", &[3]);
        let controls = [("stop_unwind", &[][..]), ("stop_rewind", &[]), ("start_rewind", &[HEADER])];
        for (size, (control, arguments)) in (0..needed).zip(controls.into_iter().cycle()) {
            machine.bytes().fill(0xEE);
            machine.reset_buffer(HEADER, size);
            machine.call("run", &[3]);
            let bytes = machine.bytes();
            let mut outside = bytes[..HEADER as usize].iter().chain(&bytes[(FRAMES + size) as usize..]);
            assert!(outside.all(|&byte| byte == 0xEE), "it wrote outside a buffer of {size} bytes");
            assert_unreachable(machine.try_call(&format!("asyncify_{control}"), arguments));
            machine.stop_unwind();
        }
        machine.reset_buffer(HEADER, needed);
        machine.suspend("run", &[3]);
        assert_eq!(machine.finish("run", &[0]), 7);
    });
}

#[test]
fn so_it_is_in_a_64_bit_memory() {
    let module = format!(r#"(module {PAUSE} (memory (export "memory") i64 1) {NESTED})"#);
    in_each_configuration(|options| {
        let mut machine = Machine::linked(&module, &options.asserts(true), |_, _| {});
        machine.set_word(HEADER, HEADER + 16);
        machine.set_word(HEADER + 8, HEADER + 32);
        machine.try_call_with("run", &[Val::I32(3)]).unwrap();
        assert_eq!(machine.bytes()[HEADER as usize + 32..][..256], [0; 256]);
        assert_unreachable(machine.try_call("asyncify_stop_unwind", &[]));
    });
}

#[test]
fn an_overflow_in_a_linked_module_is_never_missed() {
    let main =
        format!(r#"(module {PAUSE} {MEMORY} (func (export "callback") (result i32) (call $pause (i32.const 0))))"#);
    let library = r#"(module
        (import "env" "memory" (memory 1))
        (import "env" "callback" (func $callback (result i32)))
        (func $nest (export "nest") (param $n i32) (result i32)
          (if (i32.eqz (local.get $n)) (then (return (call $callback))))
          (i32.add (call $nest (i32.sub (local.get $n) (i32.const 1))) (local.get $n))))"#;
    in_each_configuration(|options| {
        for main_has_asserts in [false, true] {
            let mut machine =
                Machine::new(&main, &options.clone().globals(Globals::Exported).asserts(main_has_asserts));
            machine.linker.instance(&mut machine.store, "env", machine.instance).unwrap();
            let library = compile(library, &options.clone().globals(Globals::Imported).asserts(true));
            let library = machine.linker.instantiate(&mut machine.store, &library).unwrap();
            machine.reset_buffer(HEADER, 64);
            library
                .get_typed_func::<i32, i32>(&mut machine.store, "nest")
                .unwrap()
                .call(&mut machine.store, 50)
                .unwrap();
            assert_unreachable(machine.try_call("asyncify_stop_unwind", &[]));
        }
    });
}

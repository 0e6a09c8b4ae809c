//! What hosts rely on beyond the five controls. Rules 7, 9, 11 and 12, which concern a runtime inside the module, are
//! in `runtime.rs`.

use fermata_testkit::wasmtime::Val;
use wasm_fermata::Globals;

use crate::transform::machine::{
    FRAMES, HEADER, MEMORY, Machine, PAUSE, assert_unreachable, compile, in_each_configuration, module, on_each_machine,
};

/// `run(a, b)` gives `a + 1000 * b + pause(a)`, through two frames.
const TWO_FRAMES: &str = r#"
    (func $inner (export "inner") (param $a i32) (result i32) (i32.add (call $pause (local.get $a)) (local.get $a)))
    (func (export "run") (param $a i32) (param $b i32) (result i32)
      (i32.add (call $inner (local.get $a)) (i32.mul (local.get $b) (i32.const 1000))))"#;

#[test]
fn rule_01_a_capture_can_be_rewound_again() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        let size = machine.suspend("run", &[5, 7]);
        let captured = machine.bytes().to_vec();
        for _ in 0..3 {
            assert_eq!(machine.finish("run", &[0, 0]), 7021);
            machine.set_word(HEADER, FRAMES + size);
            assert!(machine.bytes() == captured, "the rewind changed the frames");
        }
    });
}

#[test]
fn rule_02_a_rewind_returns_the_position_to_where_it_started() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        machine.set_word(HEADER, FRAMES + 40);
        assert!(machine.suspend("run", &[5, 7]) > 40);
        machine.finish("run", &[0, 0]);
        assert_eq!(machine.word(HEADER), FRAMES + 40);
    });
}

/// Keeps two integers of each width, among other values, across a pause.
const POINTERS: &str = r#"
    (func (export "run") (param $a i32) (param $wide i64) (param $float f32) (param $b i32) (result i32)
      (i64.add (local.get $wide) (i64.const 1))
      (drop (call $pause (i32.const 0)))
      (i32.wrap_i64 (i64.xor (local.get $wide)))
      (i32.add (i32.add (local.get $a) (local.get $b)))
      (i32.add (i32.reinterpret_f32 (local.get $float))))"#;
const WIDE: i64 = 0x1122_3344_5566_7788;
const POINTER_ARGUMENTS: [Val; 4] = [Val::I32(0x0BAD_F00D), Val::I64(WIDE), Val::F32(1), Val::I32(0x0DEF_ACED)];

#[test]
fn rule_03_live_integers_are_raw_aligned_words() {
    on_each_machine(POINTERS, |mut machine| {
        machine.try_call_with("run", &POINTER_ARGUMENTS).unwrap();
        let size = machine.stop_unwind();
        let words: Vec<_> = (FRAMES..FRAMES + size).step_by(4).map(|address| machine.word(address)).collect();
        assert!(words.contains(&0x0BAD_F00D) && words.contains(&0x0DEF_ACED), "{words:x?}");
        assert!(words.windows(2).any(|pair| pair == [0x5566_7788, 0x1122_3344]), "{words:x?}");
    });
}

#[test]
fn rule_03_pointers_into_a_64_bit_memory_are_aligned_to_eight_bytes() {
    let outer = r#"(func (export "outer") (param $a i32) (param $wide i64) (param f32 i32) (result i32)
        (i32.add (call 1 (local.get 0) (local.get 1) (local.get 2) (local.get 3)) (local.get $a))
        (i32.add (i32.wrap_i64 (local.get $wide))))"#;
    let module = format!(r#"(module {PAUSE} (memory (export "memory") i64 1) {POINTERS} {outer})"#);
    in_each_configuration(|options| {
        let mut machine = Machine::linked(&module, &options, |_, _| {});
        machine.set_word(HEADER, HEADER + 16);
        machine.set_word(HEADER + 8, 4096);
        machine.try_call_with("outer", &POINTER_ARGUMENTS).unwrap();
        let end = machine.word(HEADER) as usize;
        let capture = &machine.bytes()[HEADER as usize + 16..end];
        let places = capture.windows(8).enumerate().filter(|(_, bytes)| bytes == &WIDE.to_le_bytes());
        let offsets: Vec<_> = places.map(|(offset, _)| offset).collect();
        assert!(!offsets.is_empty() && offsets.iter().all(|offset| offset % 8 == 0), "{offsets:?}");
        assert_eq!(end % 8, 0);
    });
}

/// Reads a word and a global before its pause, and again after it.
const READS_TWICE: &str = r#"
    (global $global (export "global") (mut i32) (i32.const 20))
    (data (i32.const 0) "\03")
    (func (export "run") (result i32) (local $loaded i32)
      (local.set $loaded (i32.load (i32.const 0)))
      (global.get $global)
      (drop (call $pause (i32.const 0)))
      (i32.add (local.get $loaded))
      (i32.add (i32.mul (i32.add (i32.load (i32.const 0)) (global.get $global)) (i32.const 100))))"#;

#[test]
fn rule_04_memory_and_globals_are_enough_to_resume_in_a_new_instance() {
    in_each_configuration(|options| {
        let [mut first, mut second] = [(); 2].map(|()| Machine::new(&module(READS_TWICE), &options));
        first.set_word(0, 4);
        first.set_global("global", 30);
        first.suspend("run", &[]);
        second.bytes().copy_from_slice(first.bytes());
        second.set_global("global", 30);
        assert_eq!(second.finish("run", &[]), 3434);
    });
}

#[test]
fn rule_04_values_are_not_loaded_again() {
    on_each_machine(READS_TWICE, |mut machine| {
        machine.suspend("run", &[]);
        machine.set_word(0, 5);
        machine.set_global("global", 60);
        assert_eq!(machine.finish("run", &[]), 6523);
    });
}

#[test]
fn rule_05_only_the_position_and_the_frames_are_written() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        machine.bytes().fill(0xEE);
        machine.reset_buffer(HEADER, 4096);
        let before = machine.bytes().to_vec();
        let size = machine.suspend("run", &[5, 7]);
        machine.finish("run", &[0, 0]);
        let mut changed = (0..).zip(machine.bytes().iter().zip(&before)).filter(|(_, (now, then))| now != then);
        assert!(changed.all(|(address, _)| (FRAMES..FRAMES + size).contains(&address)));
    });
}

#[test]
fn rule_05_nothing_is_written_in_state_0() {
    let fields = r#"(func (export "run") (param $pauses i32) (result i32)
        (if (local.get $pauses) (then (drop (call $pause (i32.const 0)))))
        (if (i32.eqz (local.get $pauses)) (then (return (i32.const 9))))
        (local.get $pauses))
        (func (export "outer") (param i32) (result i32) (i32.add (call 1 (local.get 0)) (local.get 0)))"#;
    on_each_machine(fields, |mut machine| {
        machine.suspend("outer", &[1]);
        let before = machine.bytes().to_vec();
        assert_eq!(machine.call("outer", &[0]), 9);
        assert!(machine.bytes() == before);
    });
}

#[test]
fn rule_05_the_end_is_read_afresh() {
    let fields = r#"
        (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
        (func $sleep (param $end i32) (call $start_unwind (i32.const 1024)) (i32.store (i32.const 1028) (local.get $end)))
        (func (export "run") (param $end i32) (result i32) (call $sleep (local.get $end)) (local.get $end))"#;
    on_each_machine(fields, |mut machine| {
        machine.reset_buffer(HEADER, 0);
        assert!(machine.suspend("run", &[2048]) > 0);
        machine.reset_buffer(HEADER, 4096);
        assert_unreachable(machine.try_call("run", &[FRAMES]));
    });
}

#[test]
fn rule_06_both_stops_work_from_any_state_without_the_header() {
    on_each_machine("", |mut machine| {
        for stop in ["asyncify_stop_unwind", "asyncify_stop_rewind"] {
            for start in [None, Some("asyncify_start_unwind"), Some("asyncify_start_rewind")] {
                machine.reset_buffer(HEADER, 4096);
                start.map(|start| machine.call(start, &[HEADER]));
                machine.set_word(HEADER, -1);
                machine.set_word(HEADER + 4, 0);
                machine.call(stop, &[]);
                assert_eq!(machine.state(), 0, "{stop} after {start:?}");
            }
        }
    });
}

#[test]
fn rule_08_the_arguments_of_a_rewind_are_ignored() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        machine.suspend("run", &[5, 7]);
        assert_eq!(machine.finish("run", &[-1, i32::MIN]), 7021);
        assert_eq!(machine.store.data().calls, [5, 5]);
    });
}

#[test]
fn rule_08_holds_for_a_function_that_only_passes_its_argument_on() {
    for call in ["call", "return_call"] {
        let fields = format!(r#"(func (export "run") (param i32) (result i32) ({call} $pause (local.get 0)))"#);
        on_each_machine(&fields, |mut machine| {
            machine.suspend("run", &[5]);
            assert_eq!(machine.finish("run", &[-1]), 16);
        });
    }
}

#[test]
fn rule_10_results_are_ignored_while_unwinding() {
    let fields = r#"(func (export "run") (result i32) (local $x i32)
        (local.set $x (i32.const 4))
        (i32.store (i32.const 0) (local.tee $x (call $pause (local.get $x))))
        (local.get $x))"#;
    on_each_machine(fields, |mut machine| {
        machine.suspend("run", &[]);
        assert_eq!(machine.word(0), 0);
        assert_eq!((machine.finish("run", &[]), machine.word(0)), (13, 13));
    });
}

#[test]
fn rule_10_a_call_before_unreachable_is_still_checked() {
    let fields = r#"
        (func $longjmp (drop (call $pause (i32.const 1))) unreachable)
        (func (export "run") (result i32) (call $longjmp) unreachable)"#;
    on_each_machine(fields, |mut machine| {
        machine.suspend("run", &[]);
        machine.start_rewind();
        assert_unreachable(machine.try_call("run", &[]));
        assert_eq!(machine.store.data().calls, [1, 1]);
    });
}

#[test]
fn rule_13_the_stack_pointer_is_left_alone() {
    let fields = r#"
        (global $__stack_pointer (export "sp") (mut i32) (i32.const 60000))
        (func (export "run") (result i32) (local $frame i32)
          (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 32))))
          (drop (call $pause (i32.const 0)))
          (global.get $__stack_pointer)
          (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 32))))"#;
    on_each_machine(fields, |mut machine| {
        machine.suspend("run", &[]);
        assert_eq!(machine.global("sp"), 59968);
        machine.set_global("sp", 500);
        assert_eq!((machine.finish("run", &[]), machine.global("sp")), (500, 60000));
    });
}

#[test]
fn rule_14_several_buffers_are_in_use_at_once() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        for task in 1..=4 {
            machine.reset_buffer(task * 1024, 256);
            machine.suspend("run", &[task, task]);
        }
        for task in [2, 4, 1, 3] {
            machine.store.data_mut().header = task * 1024;
            assert_eq!(machine.finish("run", &[0, 0]), 1004 * task + 1);
        }
    });
}

#[test]
fn rule_15_linked_modules_interleave_their_frames_in_one_buffer() {
    let main = format!(
        r#"(module {PAUSE} {MEMORY}
            (table (export "table") 1 funcref)
            (func (export "callback") (param i32) (result i32) (i32.add (call $pause (local.get 0)) (local.get 0)))
            (func (export "run") (param i32) (result i32)
              (i32.add (call_indirect (param i32) (result i32) (i32.const 20) (i32.const 0)) (local.get 0))))"#
    );
    let library = r#"(module
        (import "env" "memory" (memory 1))
        (import "env" "table" (table 1 funcref))
        (import "env" "callback" (func $callback (param i32) (result i32)))
        (elem (i32.const 0) $scale)
        (func $scale (param i32) (result i32) (i32.mul (call $callback (i32.const 2)) (local.get 0))))"#;
    in_each_configuration(|options| {
        let mut machine = Machine::new(&main, &options.clone().globals(Globals::Exported));
        machine.linker.instance(&mut machine.store, "env", machine.instance).unwrap();
        let library = compile(library, &options.globals(Globals::Imported));
        machine.linker.instantiate(&mut machine.store, &library).unwrap();

        machine.call("run", &[5000]);
        assert_eq!((machine.global("__asyncify_state"), machine.global("__asyncify_data")), (1, HEADER));
        machine.stop_unwind();
        assert_eq!(machine.finish("run", &[0]), 5180);
        assert_eq!(machine.word(HEADER), FRAMES);
    });
}

#[test]
fn rule_3_a_computed_pointer_on_the_operand_stack_is_in_the_buffer() {
    let fields = r#"(func (export "run") (param i32)
        (i32.store (i32.shl (local.get 0) (i32.const 3)) (call $pause (i32.const 0))))"#;
    on_each_machine(fields, |mut machine| {
        let size = machine.suspend("run", &[1000]);
        assert!((FRAMES..FRAMES + size).step_by(4).any(|address| machine.word(address) == 8000));
    });
}

#[test]
fn rule_16_frames_are_no_larger_than_binaryens() {
    // Binaryen writes a word for the call and then the live locals: two words for each function here.
    on_each_machine(TWO_FRAMES, |mut machine| assert!(machine.suspend("run", &[5, 7]) <= 16));
}

#[test]
fn rule_16_locals_that_are_never_live_together_take_no_more_room_than_one() {
    let step = |local| {
        format!(
            "(local.set {local} (i64.load (i32.const 0))) (drop (call $pause (i32.const 0)))
             (i64.store (i32.const 8) (local.get {local}))"
        )
    };
    let fields = format!(r#"(func (export "run") (local i64 i64 i64 i64) {})"#, (0..4).map(step).collect::<String>());
    // Binaryen merges the four before it instruments.
    on_each_machine(&fields, |mut machine| assert!(machine.suspend("run", &[]) <= 12));
}

#[test]
fn rule_16_a_full_buffer_traps_before_anything_is_written_past_it() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        let needed = machine.suspend("run", &[5, 7]);
        for size in (-8..needed).chain([needed]) {
            machine.bytes().fill(0xEE);
            machine.reset_buffer(HEADER, size);
            let outcome = machine.try_call("run", &[5, 7]);
            let beyond = &machine.bytes()[(FRAMES + size.max(0)) as usize..][..256];
            assert!(beyond.iter().all(|&byte| byte == 0xEE), "it wrote past a buffer of {size} bytes");
            machine.call("asyncify_stop_unwind", &[]);
            if size < needed { assert_unreachable(outcome) } else { assert_eq!(machine.finish("run", &[0, 0]), 7021) }
        }
    });
}

#[test]
fn rule_16_frames_do_not_wrap_round_to_the_bottom_of_the_memory() {
    on_each_machine(TWO_FRAMES, |mut machine| {
        machine.set_word(HEADER, -4);
        let before = machine.bytes().to_vec();
        assert_unreachable(machine.try_call("run", &[5, 7]));
        assert!(machine.bytes() == before);
    });
}

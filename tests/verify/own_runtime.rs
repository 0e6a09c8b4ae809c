//! Programs that suspend themselves, with their own runtime or with tasks.

use fermata_testkit::{Clang, tools};
use wasm_fermata::verify::Finding;
use wasm_fermata::{OptLevel, Options};

use crate::verify::{assert_contains, fault, finding, removing, verify};

/// `$drive` runs `$work`, and resumes it once. The buffer ends at `end`.
fn runtime(end: u32, after: &str) -> String {
    format!(
        r#"(module
            (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
            (import "asyncify" "stop_unwind" (func $stop_unwind))
            (import "asyncify" "start_rewind" (func $start_rewind (param i32)))
            (import "asyncify" "stop_rewind" (func $stop_rewind))
            (memory (export "memory") 1)
            (global $paused (mut i32) (i32.const 0))
            (func $pause
                (if (global.get $paused) (then (call $stop_rewind)) (else (call $start_unwind (i32.const 0))))
                (global.set $paused (i32.const 1)))
            (func $step (param $address i32) (call $pause) (i32.store (local.get $address) (i32.const 1)))
            (func $work (call $step (i32.const 2000)))
            (func $drive
                (i32.store (i32.const 0) (i32.const 8))
                (i32.store (i32.const 4) (i32.const {end}))
                (call $work) (call $stop_unwind) (call $start_rewind (i32.const 0)) (call $work))
            (func (export "_start") {after}))"#
    )
}

#[test]
fn a_sound_runtime_runs_once() {
    let generator = Clang::c().arg("-O1").arg(tools::repository("tests/programs/generator.c")).build();
    let outcome = verify(generator, &["--ignore-imports"]).success();
    assert_eq!(outcome.stdout.matches("sum 385").count(), 1);
    assert_contains(&outcome.stderr, "verified: the program suspended itself");
    assert_eq!(finding(runtime(1000, "(call $drive)"), Options::new()), Finding::Checked { exit_code: 0 });
}

#[test]
fn a_hole_is_named_though_the_controls_move_every_index() {
    let messages = fault(runtime(1000, "(call $drive)"), removing("work").level(OptLevel::O2));
    assert!(messages.starts_with("error: `work` was on the stack"), "{messages}");
    assert!(!messages.contains("further up"), "{messages}");
}

#[test]
fn a_full_buffer_the_programs_own_trap_and_no_suspension_are_told_from_a_hole() {
    assert_contains(&fault(runtime(8, "(call $drive)"), Options::new()), "the buffer is probably full");
    assert_contains(&fault(runtime(1000, "(call $drive) (unreachable)"), Options::new()), "of its own");
    assert_contains(&fault(runtime(1000, ""), Options::new()), "never suspended");
}

#[test]
fn an_unwind_that_nothing_stops_is_no_success() {
    assert_contains(
        &fault(runtime(1000, "(call $pause)"), Options::new()),
        "`_start` returned in the middle of an unwind",
    );
}

fn with_tasks(main: &str) -> Vec<u8> {
    let source = format!(
        r#"#include <fermata.h>
        #include <stdio.h>
        __attribute__((noinline)) void take_turn(void) {{ fermata_yield(); puts("turn"); }}
        void *worker(void *unused) {{ take_turn(); return 0; }}
        int main(void) {{ {main} }}"#
    );
    Clang::c().arg("-O1").source("main.c", &source).build()
}

#[test]
fn tasks_are_checked_too() {
    let program = with_tasks("fermata_task *task = fermata_spawn(worker, 0); take_turn(); fermata_join(task);");
    assert_eq!(verify(&program, &[]).success().stdout, "turn\nturn\n");
    assert_contains(&fault(&program, removing("take_turn")), "error: `take_turn` was on the stack");
}

#[test]
fn a_deadlock_is_no_success() {
    let program = with_tasks("int value; fermata_chan_recv(fermata_chan_new(sizeof value, 0), &value);");
    assert_contains(&fault(program, Options::new()), "one of the scheduler's failures");
}

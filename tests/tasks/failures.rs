//! Deadlock and overflow are named, on a plain engine, before anything is overwritten.

use std::sync::LazyLock;

use fermata_testkit::{Clang, Outcome, run, tempdir, tools};
use wasm_fermata::Options;

use crate::tasks::guest::{Embedding, Guest, expect_failure, source};

static BUILDS: LazyLock<Vec<Guest>> = LazyLock::new(|| {
    let mut builds = Guest::every_build("failures.c", &[]);
    builds.push(Guest::build("failures.c", &["-s", "-Wl,--stack-first"]));
    builds.push(after_binaryen());
    builds
});

const CANARY: usize = 4096;
const STACK: &[&str] = &["stack overflow", "stack_size"];
const BUFFER: &[&str] = &["buffer overflow", "buffer_size", "fermata_set_main_buffer"];

/// As clang leaves it when Binaryen is on `PATH`: inlined, respelled and without names.
fn after_binaryen() -> Guest {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("guest.wasm");
    std::fs::write(&path, Clang::c().args(["-O2", "-Wl,--strip-debug"]).arg(source("failures.c")).build()).unwrap();
    run(tools::native_binaryen().arg(&path).args(["-O2", "-o"]).arg(&path)).success();
    Guest::new("after Binaryen", &std::fs::read(path).unwrap(), &Options::new())
}

/// Also says whether the canaries, whose addresses the guest prints, are whole.
fn run_watching(guest: &Guest, arguments: &str) -> (Outcome, bool) {
    let mut embedding = Embedding::new(arguments, ());
    let (outcome, memory) = embedding.start(&guest.module);
    let memory = memory.data(&embedding.store);
    let is_whole = |address: &str| memory[address.parse().unwrap()..][..CANARY] == [0xa5; CANARY];
    let whole = outcome.stdout.split_whitespace().all(is_whole);
    (outcome, whole)
}

#[track_caller]
fn overflows(arguments: &str, message: &[&str]) {
    for guest in &*BUILDS {
        let (outcome, whole) = run_watching(guest, arguments);
        assert!(outcome.code == 122 && whole, "{}, `{arguments}`: whole {whole}, {outcome:?}", guest.label);
        expect_failure(&outcome, 122, message);
    }
}

#[track_caller]
fn fits(arguments: &str) {
    for guest in &*BUILDS {
        let (outcome, whole) = run_watching(guest, arguments);
        assert!(outcome.code == 0 && whole, "{}, `{arguments}`: whole {whole}, {outcome:?}", guest.label);
    }
}

#[test]
fn a_deadlock_is_named_on_both_engines() {
    for arguments in ["deadlock 0 main 0", "deadlock 0 4096 0", "sleeps_forever 0 main 0"] {
        expect_failure(&BUILDS[0].run(arguments), 121, &["deadlock", "missing send"]);
        expect_failure(&BUILDS[3].run_on_node(arguments), 121, &["deadlock"]);
    }
}

#[test]
fn recursion_stops_with_room_for_the_last_leaf() {
    for stack in (4096..4096 + 128).step_by(16) {
        overflows(&format!("recursive 96 {stack} 0"), STACK);
    }
    expect_failure(&BUILDS[3].run_on_node("recursive 96 4096 0"), 122, STACK);
}

#[test]
fn fixed_frames_are_checked() {
    overflows("large_leaf 10000 8192 0", STACK);
    fits("large_leaf 10000 10240 0");
    overflows("aligned 0 4096 0", STACK);
    fits("aligned 0 20000 0");
}

#[test]
fn variable_frames_are_checked_in_leaves_too() {
    for function in ["variable", "variable_leaf", "framed_variable_leaf", "chosen_leaf", "shifted_leaf", "matrix_leaf"]
    {
        overflows(&format!("{function} 9000 8192 0"), STACK);
        fits(&format!("{function} 8000 8192 0"));
    }
    overflows("looping_leaf 140 8192 0", STACK);
    fits("looping_leaf 120 8192 0");
}

#[test]
fn a_size_that_wraps_around_is_an_overflow() {
    overflows("huge_frame 100 8192 0", STACK);
    for function in ["variable", "variable_leaf"] {
        overflows(&format!("{function} 0x70000000 8192 0"), STACK);
        overflows(&format!("{function} 0xffffffe0 8192 0"), STACK);
    }
}

#[test]
fn other_arithmetic_on_a_frame_is_no_overflow() {
    fits("lookalikes 32 1024 0");
    fits("window 12 1024 0");
}

#[test]
fn main_is_checked_before_its_first_use_of_the_scheduler() {
    overflows("recursive 96 main 0", STACK);
    overflows("variable 66000 main 0", STACK);
    fits("variable 60000 main 0");
}

#[test]
fn a_full_buffer_is_named_and_can_be_raised() {
    overflows("deep_wait 500 65536 256", BUFFER);
    fits("deep_wait 500 65536 20000");
    overflows("deep_wait 500 main 256", BUFFER);
    fits("deep_wait 500 main 20000");
}

#[test]
fn a_buffer_grows_unless_it_was_given_a_size() {
    fits("deep_wait 1500 main 0");
    for guest in &BUILDS[1..] {
        guest.run("deep_wait 5000 65536 0").success();
        guest.run_on_node("deep_wait 5000 main 0").success();
    }
}

#[test]
fn an_overflow_names_the_task_and_its_size() {
    expect_failure(&BUILDS[1].run("variable 9000 8192 0"), 122, &["(call) has 8192 bytes: stack overflow"]);
    expect_failure(&BUILDS[1].run("deep_wait 500 main 256"), 122, &["main has 256 bytes: buffer overflow"]);
}

#[test]
fn without_checks_an_overrun_goes_unseen() {
    let input = Clang::c().arg("-O2").arg(source("failures.c")).build();
    let guest = Guest::new("unchecked", &input, &Options::new().stack_checks(false));
    let (outcome, whole) = run_watching(&guest, "variable 9000 8192 0");
    assert_eq!((outcome.code, whole), (0, false));
}

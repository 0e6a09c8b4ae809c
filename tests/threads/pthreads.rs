//! What libc builds on threads.

use std::sync::LazyLock;

use fermata_testkit::Clang;

use super::{AMPLE_MEMORY, Program, source};
use crate::tasks::guest::expect_failure;

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::from_c("pthreads.c"));

#[test]
fn a_pool_shares_its_work() {
    Program::from_c("pool.c").prints("", "17984 primes, 8 workers");
}

#[test]
fn locks_exclude_a_thread_that_is_pre_empted() {
    PROGRAM.prints("mutexes", "9");
    PROGRAM.prints("rwlocks", "6");
    PROGRAM.prints("owners", "");
}

#[test]
fn barriers_semaphores_and_timed_waits_work() {
    PROGRAM.prints("barriers", "20");
    PROGRAM.prints("semaphores", "500500");
    PROGRAM.prints("timed_waits", "");
}

#[test]
fn each_thread_has_its_own_locals_keys_and_errno() {
    PROGRAM.prints("locals", "6 1 10");
}

#[test]
fn files_and_the_heap_stay_whole() {
    PROGRAM.prints("files", "120000");
    PROGRAM.prints("heap", "");
}

#[test]
fn every_kind_of_spin_lets_the_others_run() {
    PROGRAM.prints("spins", "");
}

#[test]
fn a_thread_that_keeps_taking_a_lock_starves_nobody() {
    PROGRAM.prints_when_green("hogs", "");
}

#[test]
fn a_watchdog_ends_a_computation_that_never_would() {
    PROGRAM.prints("watchdog", "woof");
    PROGRAM.prints("watchdog_over_recursion", "woof");
}

#[test]
fn the_program_ends_with_main() {
    PROGRAM.prints("main_ends_first", "bye");
}

#[test]
fn threads_go_deep_and_make_threads() {
    PROGRAM.prints("deep", "9003000");
    PROGRAM.prints("nested", "4");
}

#[test]
fn the_memory_of_finished_threads_is_reused() {
    // This build starts with no memory to spare.
    PROGRAM.builds[0].run("memory_is_reused").success();
}

#[test]
fn a_deadlock_lists_each_thread() {
    let parts = ["deadlock", "main waits on address", "thread 1 (wait_for_lock) waits on address"];
    expect_failure(&PROGRAM.plain().run("deadlock"), 121, &parts);
    expect_failure(&PROGRAM.plain().run_on_node("deadlock"), 121, &parts);
}

#[test]
fn a_local_static_is_initialised_once() {
    let flags = ["-O2", "-fno-exceptions", "-nostdinc++", AMPLE_MEMORY];
    Program::new(Clang::threads().args(flags).arg(source("statics.cpp")).build()).prints("", "1 168");
}

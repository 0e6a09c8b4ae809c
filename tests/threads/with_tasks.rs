//! `fermata.h` and the Rust guest inside threads, on one scheduler.

use std::sync::LazyLock;

use fermata_testkit::{Clang, Wasi, tools};

use super::{Program, green, source};
use crate::tasks::guest::{Guest, build_rust, expect_failure, expect_output};

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::from_c("tasks.c"));

#[test]
fn the_tasks_of_one_thread_never_pre_empt_each_other() {
    PROGRAM.prints_when_green("cooperative", "18");
    PROGRAM.prints_when_green("libc_locks", "400");
}

#[test]
fn nothing_touches_the_locals_of_a_thread_that_has_been_joined() {
    (1..=6).for_each(|seed| _ = Guest::new("seeded", &PROGRAM.input, &green().seed(seed)).run("freed_errno").success());
}

#[test]
fn channels_and_locks_work_between_threads_on_any_schedule() {
    PROGRAM.prints_when_green("channels", "1501500");
    let seeded = Vec::from_iter((1..=4).map(|seed| Guest::new("seeded", &PROGRAM.input, &green().seed(seed))));
    expect_output(&seeded, &Wasi::new().args(["channels"]), "1501500");
}

#[test]
fn a_task_may_wait_while_it_holds_a_pthread_mutex() {
    PROGRAM.prints_when_green("posix_mutex", "2");
}

#[test]
fn a_thread_must_outlive_its_tasks() {
    expect_failure(&PROGRAM.plain().run("abandoned"), 123, &["ended before its tasks", "join them"]);
}

#[test]
fn rust_tasks_run_in_threads() {
    let atomics = "-Ctarget-feature=+atomics,+bulk-memory -Cpanic=abort";
    let (_scratch, built) = build_rust(&source("tasks.rs"), "staticlib", "release", atomics);
    let main = r#"#include "threads.h"
        void *sum_with_tasks(void *);
        int main(void) { printf("%d", (int)run_all(sum_with_tasks, 3)); }"#;
    let clang = Clang::threads().args(["-O2", "-Wl,--no-check-features", "-iquote"]);
    let input =
        clang.arg(tools::repository("tests/threads/guests")).source("main.c", main).arg(built.join("libguest.a"));
    Program::new(input.build()).prints_when_green("", "3003001");
}

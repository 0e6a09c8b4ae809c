//! Waits that cannot work are named, and a deadlock says who waits for what.

use std::sync::LazyLock;

use fermata_testkit::{Clang, run, tools};
use wasm_fermata::{OptLevel, Options, transform};

use crate::tasks::guest::{Guest, expect_failure, fermata, in_file, source};

static BUILDS: LazyLock<Vec<Guest>> = LazyLock::new(|| Guest::every_build("hazards.c", &[]));

#[test]
fn misuse_of_the_header_is_named() {
    for guest in &*BUILDS {
        expect_failure(&guest.run("join_twice"), 123, &["joined or detached twice"]);
        expect_failure(&guest.run("join_detached"), 123, &["joined or detached twice"]);
        expect_failure(&guest.run("unlock_free"), 123, &["unlocked while it was free"]);
        expect_failure(&guest.run("done_too_often"), 123, &["wait group"]);
    }
}

#[test]
fn a_deadlock_lists_each_task_with_what_it_waits_for() {
    let parts =
        ["main waits to join task", "(parser?[2J) waits to receive from the channel", "waits to lock the mutex"];
    BUILDS.iter().for_each(|guest| expect_failure(&guest.run("deadlock"), 121, &parts));
    expect_failure(&BUILDS[1].run_on_node("deadlock"), 121, &["(locker) waits to lock the mutex"]);
}

#[test]
fn the_command_adds_the_call_stacks() {
    let (_scratch, module) = in_file(&BUILDS[1].wasm);
    let outcome = run(fermata().arg("run").arg(module).arg("deadlock"));
    let (_, rest) = outcome.stderr.split_once("(locker) waits").unwrap();
    assert!(outcome.code == 121 && rest.split("fermata: ").next().unwrap().contains("take_lock"), "{outcome:?}");
}

#[test]
fn a_pthread_mutex_that_a_waiting_task_holds_is_named() {
    // Newer versions of libc have this header without threads too.
    let headers = tools::corpus("lua-errors").with_file_name("sysroot/include/wasm32-wasi-threads");
    let guest = Guest::build("hazards.c", &["-DHAS_PTHREAD_H", "-isystem", headers.to_str().unwrap()]);
    guest.run("posix_mutex_between_waits").success();
    expect_failure(
        &guest.run("posix_mutex_across_a_wait"),
        123,
        &["pthread_mutex", "fermata_mutex", "--green-threads"],
    );
}

#[test]
fn a_local_static_is_not_initialised_twice() {
    for (flag, level) in [("-O0", OptLevel::O0), ("-O2", OptLevel::O0), ("-O2", OptLevel::O2), ("-Oz", OptLevel::Oz)] {
        let input = Clang::cxx().arg(flag).arg(source("statics.cpp")).build();
        let guest = Guest::new(flag, &input, &Options::new().level(level));
        assert_eq!(guest.run("1").success().stdout, "40 40 ");
        let outcome = guest.run("2");
        assert!(outcome.code == 123 && outcome.stderr.contains("fermata_once"), "{flag} {level:?}: {outcome:?}");
    }
}

#[test]
fn scoped_thread_locals_are_refused_unless_the_program_vouches_for_them() {
    let module = |more: &str| {
        format!(
            r#"(module {more} (import "fermata" "init" (func (param i32 i32 i32)))
                (import "fermata" "spawn" (func (param i32 i32 i32 i32 i32 i32 i32))) (memory 1) (table 1 funcref)
                (data (i32.const 0) "cannot access a scoped thread local variable without calling `set` first"))"#
        )
    };
    let error = transform(module("").as_bytes(), &Options::new()).unwrap_err();
    assert!(error.help().contains("allow_scoped_locals"), "{error}");
    transform(module(r#"(import "fermata" "allow_scoped_locals" (func))"#).as_bytes(), &Options::new()).unwrap();
}

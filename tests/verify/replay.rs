//! Sound programs: the second run sees the world of the first, and leaves no trace in it.

use fermata_testkit::{Clang, tempdir};
use wasm_fermata::Options;
use wasm_fermata::verify::{Ending, Finding};

use crate::verify::{assert_contains, command, failure, fault, finding, removing, verify, verify_in};

#[test]
fn a_match_reports_suspensions_and_the_peak_buffer_use() {
    let module = command(
        r#"(func $deep (param $depth i32) (result i32)
            (if (result i32) (local.get $depth)
                (then (i32.add (call $deep (i32.sub (local.get $depth) (i32.const 1))) (local.get $depth)))
                (else (call $pause))))
        (func (export "_start") (drop (call $deep (i32.const 100))) (call $exit (call $deep (i32.const 2))))"#,
    );
    let verdict = verify(&module, &[]).success().stderr;
    assert_contains(
        &verdict,
        "verified: the same output and exit code 3, with 3 suspensions and a peak buffer use of ",
    );
    let peak: usize = verdict.split(' ').nth_back(1).unwrap().parse().unwrap();
    assert!((400..2000).contains(&peak), "{verdict}");
    assert_contains(&verify(&module, &["--blocking", "*.proc_exit"]).success().stderr, "with 1 suspension and");
}

/// Prints all that it gets from WASI, so that anything which is not replayed shows as a difference.
const USES_THE_WORLD: &str = r#"
    #include <dirent.h>
    #include <fcntl.h>
    #include <poll.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/stat.h>
    #include <sys/uio.h>
    #include <time.h>
    #include <unistd.h>
    #include <wasi/api.h>

    static void show(const void *bytes, size_t size) {
        for (size_t i = 0; i < size; i++) fprintf(stderr, "%02x", ((const unsigned char *)bytes)[i]);
    }
    #define SHOW(value) show(&value, sizeof value)

    int main(int argc, char **argv) {
        char line[32] = "", entropy[16], head[4] = "", tail[8] = "", target[16] = "";
        fgets(line, sizeof line, stdin);
        printf("%s %s %s", argv[1], getenv("NAME"), line);

        struct timespec now, resolution;
        clock_gettime(CLOCK_REALTIME, &now), clock_getres(CLOCK_MONOTONIC, &resolution), getentropy(entropy, 16);
        SHOW(now), SHOW(resolution), SHOW(entropy);

        int log = open("log", O_RDWR | O_CREAT | O_APPEND, 0666);
        write(log, "appended\n", 9);
        struct stat by_descriptor, by_path;
        fstat(log, &by_descriptor), stat("log", &by_path);
        SHOW(by_descriptor), SHOW(by_path);
        printf("%d %d ", (int)lseek(log, 1, SEEK_SET), (int)lseek(log, 0, SEEK_CUR));
        readv(log, (struct iovec[]){{head, 0}, {head, 3}}, 2), pread(log, tail, 4, 4);
        struct pollfd ready = {log, POLLIN};
        printf("%s %s %d ", head, tail, poll(&ready, 1, 1000));
        SHOW(ready);

        int made = mkdir("made", 0777), linked = symlink("log", "link"), renamed = rename("old", "new");
        readlink("link", target, sizeof target);
        printf("%d %d %d %s ", made, linked, renamed, target);
        int entries = 0;
        DIR *directory = opendir(".");
        for (struct dirent *entry; (entry = readdir(directory)); entries++) fputs(entry->d_name, stderr);
        printf("%d\n", entries);
        return 7;
    }
"#;

#[test]
fn input_clocks_and_randomness_repeat_and_files_change_once() {
    let program = Clang::c().arg("-O1").source("main.c", USES_THE_WORLD).build();
    for level in ["-O0", "-Oz"] {
        let directory = tempdir().unwrap();
        std::fs::write(directory.path().join("old"), "").unwrap();
        let arguments = [level, "--dir", ".", "--env", "NAME=value", "--", "--argument"];
        let outcome = verify_in(directory.path(), &program, &arguments, b"typed\n").success();
        assert_eq!(outcome.stdout, "--argument value typed\n1 1 ppe nded 1 0 0 0 log 7\n");
        assert_contains(&outcome.stderr, "exit code 7");
        assert_eq!(std::fs::read(directory.path().join("log")).unwrap(), b"appended\n");
    }
}

#[test]
fn a_run_without_a_suspension_is_no_success() {
    assert_contains(&fault(command(r#"(func (export "_start"))"#), Options::new()), "never suspended");
    let pauses = command(r#"(func (export "_start") (drop (call $pause)))"#);
    assert_contains(&fault(pauses, Options::new().blocking(["*.proc_exit"])), "never suspended");
}

#[test]
fn the_programs_own_trap_is_not_taken_for_a_hole() {
    let module = command(r#"(func $abort (unreachable)) (func (export "_start") (drop (call $pause)) (call $abort))"#);
    assert!(matches!(finding(module, Options::new()), Finding::Same { ending: Ending::Trap(_), .. }));
}

#[test]
fn a_start_function_runs_without_suspending() {
    let module = command(r#"(func $main (export "_start") (drop (call $pause))) (start $main)"#);
    assert!(matches!(finding(module, Options::new()), Finding::Same { suspensions: 1, .. }));
}

/// `$count` leaves by a tail call, so no check sees that it is not instrumented, and a rewind runs it again.
fn counts_twice(then: &str) -> String {
    format!(
        r#"(module
            (import "wasi_snapshot_preview1" "sched_yield" (func $pause (result i32)))
            (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 0) "\10\00\00\00\01\00\00\00") (data (i32.const 16) "0")
            (table funcref (elem $count))
            (func $count (result i32)
                (i32.store (i32.const 16) (i32.add (i32.load (i32.const 16)) (i32.const 1)))
                (return_call $pause))
            (func (export "_start") (drop (call_indirect (result i32) (i32.const 0))) {then}))"#
    )
}

#[test]
fn a_difference_in_output_exit_code_or_ending_is_reported() {
    let if_twice = |action| format!("(if (i32.eq (i32.load (i32.const 16)) (i32.const 50)) (then {action}))");
    let print = "(drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))";
    for (then, difference) in [
        (print.to_owned(), r#"with "1", but the instrumented program called fd_write(1, 0, 1, 8) with "2""#),
        (
            "(call $exit (i32.load (i32.const 16)))".to_owned(),
            "proc_exit(49), but the instrumented program called proc_exit(50)",
        ),
        (if_twice("(unreachable)"), "but the instrumented program with a trap"),
        (if_twice(print), "the original had ended"),
    ] {
        assert!(finding(counts_twice(&then), Options::new()).is_sound());
        assert_contains(&fault(counts_twice(&then), removing("count")), difference);
    }
}

#[test]
fn what_is_not_a_wasi_command_is_refused_before_it_runs() {
    for (module, arguments, message) in [
        (r#"(module (import "env" "sleep" (func)) (func (export "_start")))"#.to_owned(), &[][..], "env::sleep"),
        (command(""), &[], "no `_start`"),
        (r#"(module (memory (export "memory") 1 1 shared) (func (export "_start")))"#.to_owned(), &[], "unshared"),
        (command(r#"(func (export "_start"))"#), &["--memory", "memory"], "leave out --memory"),
        (command(r#"(func (export "asyncify_start_unwind"))"#), &[], "already instrumented"),
    ] {
        assert_contains(&failure(module, arguments), message);
    }
}

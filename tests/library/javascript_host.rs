//! The host that `fermata header --js` prints, on Node and in Chromium.

use std::fs;
use std::process::Command;

use fermata_testkit::{Clang, TempDir, run, tempdir, tools};
use wasm_fermata::{OptLevel, Options, transform};

use crate::library::guests::c_library;
use crate::library::workers::{KINDS, Kind, POLL, SUMMED};

/// It has the host, and the module under that name.
fn site(name: &str, module: &[u8], options: &Options) -> TempDir {
    let directory = tempdir().unwrap();
    let host = run(Command::new(env!("CARGO_BIN_EXE_fermata")).args(["header", "--js"])).success().stdout;
    fs::write(directory.path().join("fermata.mjs"), host).unwrap();
    fs::write(directory.path().join(name), transform(module, options).unwrap().wasm).unwrap();
    directory
}

/// Runs a scenario of javascript_host.mjs.
#[track_caller]
fn on_node(scenario: &str, module: impl AsRef<[u8]>, options: Options) -> String {
    let site = site("app.wasm", module.as_ref(), &options);
    let script = tools::repository("tests/library/javascript_host.mjs");
    run(tools::node().arg(script).arg(site.path()).arg(scenario)).success().stdout
}

fn awaiting(kind: Kind) -> Options {
    kind.options().blocking(["env.wait", POLL])
}

#[test]
fn a_hundred_wait_at_once() {
    for kind in KINDS {
        let module = kind.build("sum");
        for level in [OptLevel::O0, OptLevel::Oz] {
            assert_eq!(on_node("overlap", &module, awaiting(kind).level(level)), format!("{SUMMED}100 at once\n"));
        }
    }
}

#[test]
fn a_busy_program_lets_timers_run() {
    for kind in KINDS {
        assert_eq!(on_node("command", kind.build("spin"), awaiting(kind)), "42\nexit 0\n");
    }
}

#[test]
fn a_rejection_ends_the_call() {
    for kind in KINDS {
        assert_eq!(on_node("command", kind.build("failing"), awaiting(kind)), "failed: the network is down\n");
    }
}

#[test]
fn the_scheduler_can_report_through_a_write_that_waits() {
    let options = awaiting(Kind::Tasks).blocking(["wasi_snapshot_preview1.fd_write"]);
    let output = on_node("slowWrites", Kind::Tasks.build("deadlock"), options);
    assert!(output.contains("deadlock") && output.lines().count() > 5 && output.ends_with("exit 121\n"), "{output}");
}

#[test]
fn an_import_that_was_not_named_as_blocking_is_named() {
    for kind in KINDS {
        let module = kind.build("sum");
        for (named, missing) in [("env.wait", POLL), (POLL, "env.wait")] {
            let output = on_node("command", &module, kind.options().blocking([named]).asserts(named == POLL));
            assert!(output.starts_with("failed: ") && output.contains(&format!("--blocking {missing}")), "{output}");
        }
    }
}

#[test]
fn a_library_without_tasks_keeps_all_of_its_memory() {
    for flag in ["-Wl,--strip-all", "-Wl,--no-growable-memory"] {
        assert_eq!(on_node("library", c_library(&[flag]), Options::new()), "checked\n");
    }
    let wide = r#"(module
        (import "env" "wait" (func $wait (param i64) (result i64)))
        (func $deep (export "deep") (param $depth i32) (param $value i64) (result i64)
            (if (result i64) (local.get $depth)
                (then (i64.add (local.get $value) (call $deep (i32.sub (local.get $depth) (i32.const 1)) (local.get $value))))
                (else (call $wait (local.get $value))))))"#;
    assert_eq!(on_node("deep", wide, Options::new()), "15004n\n");
}

#[test]
fn a_command_has_the_built_in_wasi_or_that_of_node() {
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <time.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            struct timespec until, now;
            clock_gettime(CLOCK_MONOTONIC, &until);
            if ((until.tv_nsec += 30000000) >= 1000000000) until.tv_sec++, until.tv_nsec -= 1000000000;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
            clock_gettime(CLOCK_MONOTONIC, &now);
            long long random[2];
            getentropy(random, sizeof random);
            printf("%s %s slept=%d random=%d year=%d input=%d file=%d", argv[1], getenv("NAME"),
                (now.tv_sec - until.tv_sec) * 1000000000LL + now.tv_nsec >= until.tv_nsec, random[0] != random[1],
                time(NULL) > 1700000000, getchar(), fopen("/site/app.wasm", "r") != NULL);
            return 3;
        }"#;
    let module = Clang::c().arg("-O1").source("main.c", source).build();
    let seen = "größe wert slept=1 random=1 year=1 input=-1 file=";
    assert_eq!(on_node("command", &module, Options::new()), format!("{seen}0\nexit 3\n"));
    assert_eq!(on_node("nodeWasi", &module, Options::new()), format!("{seen}1exit 3\n"));
}

#[test]
fn threads_fetch_in_a_page_that_stays_responsive() {
    let example = tools::repository("examples/browser");
    let module = Clang::threads().args(["-O2", "-Wall", "-Werror"]).arg(example.join("workers.c")).build();
    let site = site("workers.wasm", &module, &Options::new().green_threads(true).blocking(["env.fetch", POLL]));
    for name in ["workers.c", "index.html"] {
        fs::copy(example.join(name), site.path().join(name)).unwrap();
    }
    let shown =
        run(tools::node().arg(tools::repository("tests/library/browser.mjs")).arg(site.path())).success().stdout;

    let size = |name| fs::metadata(site.path().join(name)).unwrap().len();
    let [source, page, host] = ["workers.c", "index.html", "fermata.mjs"].map(size);
    let fetched = format!(
        "workers.c?1: {source} bytes\nindex.html?2: {page} bytes\nfermata.mjs?3: {host} bytes\nmissing?4: -1 bytes\n"
    );
    let primes = shown
        .strip_prefix(&fetched)
        .and_then(|rest| rest.strip_suffix(" primes meanwhile\nexit code 0\nisolated: false\n"));
    assert!(primes.is_some_and(|primes| primes.parse::<u32>().unwrap() > 100), "{shown}");
}

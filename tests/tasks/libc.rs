//! libc's waits switch tasks, on real hosts with real pipes and files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use fermata_testkit::{Outcome, TempDir, Wasi, run, run_with_input, tempdir, tools};

use crate::tasks::guest::{Guest, expect_failure, expect_output, fermata, in_file};

static BUILDS: LazyLock<Vec<Guest>> = LazyLock::new(|| Guest::every_build("libc.c", &[]));

/// A command for each host that runs a scenario in a process of its own.
fn hosts(scenario: &str) -> (TempDir, [Command; 2]) {
    let (scratch, module) = in_file(&BUILDS[1].wasm);
    let (mut wasmtime, mut node) = (fermata(), tools::node());
    wasmtime.args(["run", "--timeout", "60"]).arg(&module).arg(scenario);
    node.arg(tools::repository("tests/kit/src/wasi/node.mjs")).arg(&module).arg(scratch.path().join("figures"));
    node.args(["--", scenario]);
    (scratch, [wasmtime, node])
}

/// Keeps stdin open and empty, and writes a line to it whenever the guest prints one.
fn converse(command: &mut Command) -> (usize, Outcome) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let questions = BufReader::new(child.stdout.take().unwrap()).lines();
    let answered = questions.map(|_| input.write_all(b"line\n").unwrap()).count();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    (answered, Outcome { stdout: String::new(), stderr, code: output.status.code().unwrap() })
}

#[track_caller]
fn asks(scenario: &str, questions: usize) {
    let (_scratch, hosts) = hosts(scenario);
    for mut host in hosts {
        let (answered, outcome) = converse(&mut host);
        assert_eq!((answered, outcome.code), (questions, 0), "{host:?}: {}", outcome.stderr);
    }
}

#[track_caller]
fn prints_with_a_file(scenario: &str, expected: &str) {
    let data = tempdir().unwrap();
    fs::write(data.path().join("file"), "hello").unwrap();
    expect_output(&BUILDS, &Wasi::new().args([scenario]).dir(data.path(), "data"), expected);
}

#[test]
fn every_kind_of_sleep_switches_and_a_yielding_task_starves_none() {
    expect_output(&BUILDS, &Wasi::new().args(["sleeps_switch"]), "");
    BUILDS[1].run("one_second").success();
}

#[test]
fn a_comparator_can_switch_inside_qsort() {
    expect_output(&BUILDS, &Wasi::new().args(["comparator_switches"]), "start start end end");
}

#[test]
fn regular_files_errors_empty_reads_and_writes_do_not_switch() {
    prints_with_a_file("files_never_park", "written");
}

#[test]
fn a_file_a_directory_or_a_closed_descriptor_does_not_fail_a_poll() {
    prints_with_a_file("poll_odd_descriptors", "");
}

#[test]
fn other_tasks_run_while_one_reads_a_pipe() {
    asks("read_lines", 2);
}

#[test]
fn a_yielding_task_does_not_starve_a_reader() {
    asks("read_beside_a_spinner", 2);
}

#[test]
fn poll_times_out_and_then_sees_input() {
    asks("poll_input", 1);
}

#[test]
fn one_event_wakes_one_reader() {
    asks("two_readers", 2);
}

#[test]
fn two_tasks_inside_one_file_stop_the_program() {
    let (_scratch, hosts) = hosts("two_tasks_in_one_file");
    for mut host in hosts {
        expect_failure(&converse(&mut host).1, 123, &["overlapping buffers", "mutex"]);
    }
}

#[test]
fn input_may_be_a_regular_file_or_the_null_device() {
    let (_scratch, hosts) = hosts("read_to_the_end");
    for mut host in hosts {
        assert_eq!(run_with_input(&mut host, &[b'x'; 100_000]).success().stdout, "100000");
        assert_eq!(run(host.stdin(File::open("/dev/null").unwrap())).success().stdout, "0");
    }
}

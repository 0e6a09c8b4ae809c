//! A full pipe holds up only those who write to it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::LazyLock;

use fermata_testkit::{Clang, Outcome, tools};
use wasm_fermata::Options;

use crate::tasks::guest::{Guest, fermata, in_file};

static GUEST: LazyLock<Guest> = LazyLock::new(|| Guest::build("output.c", &[]));

/// On `fermata run` and on Node. It reads no output until the guest says that it is stuck.
fn with_a_late_reader(guest: &Guest, scenario: &str) -> [Outcome; 2] {
    let (scratch, module) = in_file(&guest.wasm);
    let (mut wasmtime, mut node) = (fermata(), tools::node());
    wasmtime.args(["run", "--timeout", "60"]).arg(&module);
    node.arg(tools::repository("tests/kit/src/wasi/node.mjs"))
        .arg(&module)
        .arg(scratch.path().join("figures"))
        .arg("--");
    [wasmtime, node].map(|mut host| {
        let mut child = host.arg(scenario).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut errors, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        errors.read_line(&mut stderr).unwrap();
        assert_eq!(stderr, "stuck\n", "{host:?}");
        let output = child.wait_with_output().unwrap();
        Outcome { stdout: String::from_utf8(output.stdout).unwrap(), stderr, code: output.status.code().unwrap() }
    })
}

#[track_caller]
fn expect_whole_lines(outcome: Outcome) {
    let stdout = outcome.success().stdout;
    for writer in ["0", "1"] {
        let expected = (0..20000).map(|line| format!("{writer} {line:05} {}", "-".repeat(32)));
        assert!(stdout.lines().filter(|line| line.starts_with(writer)).eq(expected));
    }
}

#[test]
fn other_tasks_run_and_every_line_arrives_whole() {
    with_a_late_reader(&GUEST, "full_pipe").into_iter().for_each(expect_whole_lines);
}

#[test]
fn what_is_queued_is_written_before_the_program_ends() {
    for (scenario, code) in [("exit_with_a_queue", 7), ("abort_with_a_queue", 134), ("overflow_with_a_queue", 122)] {
        for outcome in with_a_late_reader(&GUEST, scenario) {
            assert_eq!((outcome.code, outcome.stdout.len()), (code, 300_000), "{scenario}");
        }
    }
}

#[test]
fn other_threads_run_too() {
    let input = Clang::threads().arg("-O2").arg(tools::repository("tests/threads/guests/output.c")).build();
    let guest = Guest::new("threads", &input, &Options::new().green_threads(true));
    with_a_late_reader(&guest, "").into_iter().for_each(expect_whole_lines);
}

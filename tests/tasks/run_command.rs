//! `fermata run` and `fermata header`.

use std::fs;

use fermata_testkit::{Clang, Outcome, run, run_with_input, tempdir, tools};

use crate::tasks::guest::{expect_failure, fermata};

fn run_module(options: &[&str], module: impl AsRef<[u8]>) -> Outcome {
    let scratch = tempdir().unwrap();
    fs::write(scratch.path().join("app"), module).unwrap();
    run(fermata().current_dir(&scratch).arg("run").args(options).arg("app"))
}

#[test]
fn the_main_example_is_instrumented_in_memory() {
    let outcome = run(fermata().arg("run").arg(tools::repository("examples/tasks.wat"))).success();
    let steps = (1..=3).flat_map(|step| ['A', 'B', 'C'].map(|task| format!("task {task}: step {step}\n")));
    assert_eq!(outcome.stdout, steps.collect::<String>() + "main: all done\n");
    assert!(outcome.stderr.contains("in memory") && outcome.stderr.contains("fermata instrument"), "{outcome:?}");
}

#[test]
fn the_c_examples_run() {
    let example = |name| Clang::c().args(["-O2", "-Wall", "-Wextra", "-Werror"]).arg(tools::repository(name)).build();
    let pipeline = run_module(&[], example("examples/pipeline.c"));
    assert_eq!(pipeline.success().stdout, "the squares of 1 to 8 add up to 204\n");

    let scratch = tempdir().unwrap();
    fs::write(scratch.path().join("prompt.wasm"), example("examples/prompt.c")).unwrap();
    let prompt = run_with_input(fermata().current_dir(&scratch).args(["run", "prompt.wasm"]), b"one\ntwo\n").success();
    let echoes: Vec<_> = prompt.stdout.lines().filter(|line| !line.starts_with("still here")).collect();
    assert_eq!(echoes, ["you said: one", "you said: two"]);
}

#[test]
fn a_program_gets_its_arguments_variables_directories_input_and_exit_code() {
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
          for (int i = 0; i < argc; i++) printf("%s ", argv[i]);
          printf("%s %s %d ", getenv("SET"), getenv("PASSED"), getenv("HIDDEN") != NULL);
          printf("%c%c%c", fgetc(fopen("/inside/file", "r")), fgetc(fopen("data/file", "r")), getchar());
          return 7;
        }"#;
    let scratch = tempdir().unwrap();
    fs::create_dir(scratch.path().join("data")).unwrap();
    fs::write(scratch.path().join("data/file"), "f").unwrap();
    fs::write(scratch.path().join("app.wasm"), Clang::c().source("main.c", source).build()).unwrap();
    let line = "run --dir data::/inside --dir=data --env SET=a=b --env PASSED app.wasm --env -h x";
    let mut command = fermata();
    command.current_dir(&scratch).env("PASSED", "yes").env("HIDDEN", "no").args(line.split(' '));
    let expected = Outcome { stdout: "app.wasm --env -h x a=b yes 0 ffi".into(), stderr: String::new(), code: 7 };
    assert_eq!(run_with_input(&mut command, b"i"), expected);
}

#[test]
fn the_engines_stack_can_be_raised() {
    let scratch = tempdir().unwrap();
    let module = scratch.path().join("deep.wat");
    let text = r#"(module (func (export "_start") (drop (call $down (i32.const 1000000))))
        (func $down (param i32) (result i32)
            (drop (br_if 0 (i32.const 0) (i32.eqz (local.get 0))))
            (i32.add (call $down (i32.sub (local.get 0) (i32.const 1))) (i32.const 1))))"#;
    fs::write(&module, text).unwrap();
    let with = |flags: &[&str]| run(fermata().arg("run").args(flags).arg(&module));
    expect_failure(&with(&[]), 134, &["--engine-stack"]);
    with(&["--engine-stack", "200M"]).success();
    expect_failure(&with(&["--engine-stack", "9G"]), 2, &["up to 1G"]);
    expect_failure(&with(&["--seeds", "1..2"]), 1, &["no threads"]);
}

#[test]
fn a_trap_names_its_function() {
    let outcome = run_module(&[], r#"(module (func $broken unreachable) (func (export "_start") (call $broken)))"#);
    expect_failure(&outcome, 134, &["unreachable", "broken"]);
    let outcome = run_module(&[], r#"(module (func $again (export "_start") (call $again)))"#);
    expect_failure(&outcome, 134, &["overflow"]);
}

#[test]
fn a_timeout_stops_a_loop_and_a_sleep() {
    let sleeps = r#"(module
        (import "fermata" "init" (func $init (param i32 i32 i32)))
        (import "fermata" "sleep" (func $sleep (param i64)))
        (memory 1)
        (func (export "_start")
            (call $init (i32.const 1024) (i32.const 9000) (i32.const 0))
            (call $sleep (i64.const -1))))"#;
    for module in [r#"(module (func (export "_start") (loop (br 0))))"#, sleeps] {
        expect_failure(&run_module(&["--timeout", "100ms"], module), 124, &["timeout", "raise --timeout"]);
    }
    expect_failure(&run_module(&["--timeout", "soon"], sleeps), 2, &["such as 30"]);
}

#[test]
fn what_cannot_run_says_why() {
    let empty = r#"(module (func (export "_start")))"#;
    expect_failure(&run_module(&[], "(module)"), 1, &["`_start`", "help:"]);
    expect_failure(&run_module(&[], r#"(module (import "env" "fetch" (func)))"#), 1, &["fetch", "WASI"]);
    expect_failure(&run_module(&[], b"\0asm\x01\0\0\0\x01\x7f"), 1, &["invalid module", "help:"]);
    expect_failure(&run_module(&["--dir", "missing"], empty), 1, &["cannot open the directory missing"]);
}

#[test]
fn header_prints_the_header() {
    let expected = fs::read_to_string(tools::repository("runtime-wasm/include/fermata.h")).unwrap();
    assert_eq!(run(fermata().arg("header")).success().stdout, expected);
}

#[test]
fn any_exit_code_is_passed_on() {
    for (code, expected) in [(200, 200), (-1, 255), (256, 1)] {
        let module = format!(
            r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
               (func (export "_start") (call $exit (i32.const {code})))"#
        );
        assert_eq!(run_module(&[], module).code, expected);
    }
}

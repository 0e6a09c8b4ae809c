//! Runs the programs in examples/, each time as a new process.

use std::path::Path;
use std::process::Command;

use fermata_testkit::{run, tempdir};

/// `cargo test` builds the examples next to the binary, unless it is limited to one test target.
fn example(name: &str) -> Command {
    let path = Path::new(env!("CARGO_BIN_EXE_fermata")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is missing: run cargo build --workspace --examples", path.display());
    Command::new(path)
}

#[test]
fn await_export_overlaps_three_calls() {
    assert_eq!(run(&mut example("await_export")).success().stdout, "sum(3) = 14\nsum(2) = 5\nsum(1) = 1\n");
}

#[test]
fn save_and_resume_continues_in_new_processes() {
    let directory = tempdir().unwrap();
    let give = |number| run(example("save_and_resume").current_dir(&directory).args(["sum.snapshot", number]));
    assert_eq!(give("20").success().stdout, "saved, waiting for the next number\n");
    give("22").success();
    assert_eq!(give("0").success().stdout, "2 numbers add up to 42\n");

    std::fs::write(directory.path().join("sum.snapshot"), "notes").unwrap();
    assert!(give("0").stderr.contains("not a snapshot"));
    assert_eq!(std::fs::read(directory.path().join("sum.snapshot")).unwrap(), b"notes");
}

#[test]
fn instrument_file_writes_a_module_that_can_suspend() {
    let directory = tempdir().unwrap();
    let module = r#"(module (import "env" "sleep" (func)) (func $nap (export "nap") (call 0) (call 0)))"#;
    std::fs::write(directory.path().join("in.wat"), module).unwrap();
    let outcome = run(example("instrument_file").current_dir(&directory).args(["in.wat", "out.wasm", "env.sleep"]));
    assert_eq!(outcome.success().stdout, "nap: it calls `env.sleep`\n");
    let written = fermata_testkit::compile(std::fs::read(directory.path().join("out.wasm")).unwrap());
    assert!(written.get_export("asyncify_start_unwind").is_some());
}

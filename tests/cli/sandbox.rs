//! A directory in which to run the binary, under either of its names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use fermata_testkit::{Outcome, TempDir, run, tempdir};

/// It is in every sandbox as `app.wat`. `compute` is the one function that cannot suspend.
pub const APP: &str = r#"(module
    (import "env" "sleep" (func $sleep))
    (import "env" "log" (func $log))
    (memory (export "memory") 1)
    (table funcref (elem $nap))
    (func $nap (call $sleep))
    (func $report (call $log))
    (func $dispatch (export "dispatch") (call_indirect (i32.const 0)))
    (func $compute (export "compute") (result i32) (i32.const 42))
    (func $main (export "main") (call $nap) (call $report))
    (@custom "notes" "kept")
    (@custom "producers" "\00")
    (@custom "target_features" "\00"))"#;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempdir().unwrap());
        fs::create_dir(sandbox.path("bin")).unwrap();
        for name in ["bin/fermata", "bin/wasm-opt"] {
            std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_fermata"), sandbox.path(name)).unwrap();
        }
        sandbox.write("app.wat", APP);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `PATH`, with both names of the binary in front.
    pub fn search_path(&self) -> OsString {
        let inherited = env::var_os("PATH").unwrap();
        env::join_paths([self.path("bin")].into_iter().chain(env::split_paths(&inherited))).unwrap()
    }

    /// Runs a line in the shell.
    pub fn sh(&self, line: &str) -> Outcome {
        let mut shell = Command::new("sh");
        run(shell
            .args(["-c", line])
            .current_dir(&self.0)
            .env("PATH", self.search_path())
            .env_remove("FERMATA_WASM_OPT"))
    }

    /// Runs a line that has to exit with 1, and returns its messages.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let outcome = self.sh(line);
        assert_eq!(outcome.code, 1, "{line}: {}", outcome.stderr);
        assert!(outcome.stderr.lines().any(|line| line.starts_with("error: ")), "{line}: {}", outcome.stderr);
        outcome.stderr
    }

    /// Runs a line with `-o out.wasm` added, and returns the output in the text format.
    #[track_caller]
    pub fn text_of(&self, line: &str) -> String {
        self.sh(&format!("{line} -o out.wasm")).success();
        wasmprinter::print_bytes(self.read("out.wasm")).unwrap()
    }

    /// Runs a verbose line, and returns the functions that it says it has instrumented.
    #[track_caller]
    pub fn instrumented_by(&self, line: &str) -> Vec<String> {
        let outcome = self.sh(&format!("{line} -o out.wasm 2>&1")).success();
        let name = |line: &str| Some(line.split_once("` can suspend: ")?.0.split_once('`')?.1.to_owned());
        outcome.stdout.lines().filter_map(name).collect()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn file_count(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, expected: &[&str]) {
    for part in expected {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, unexpected: &[&str]) {
    for part in unexpected {
        assert!(!text.contains(part), "`{part}` should not be in:\n{text}");
    }
}

//! Runs a process to its end, and keeps what it printed.

use std::io::{Seek, Write};
use std::process::Command;

/// The exit code of a process that a signal ended, or of a guest that trapped, as the `wasmtime` command has it.
pub(crate) const ABORTED: i32 = 134;

/// How a process or a WASI guest ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Its standard output.
    pub stdout: String,
    /// Its standard error. For a guest that trapped, the engine's message follows.
    pub stderr: String,
    /// Its exit code: 134 after a signal or a trap.
    pub code: i32,
}

impl Outcome {
    /// Panics with the output unless the exit code is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.code == 0, "exit code {}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr);
        self
    }

    pub(crate) fn new(stdout: &[u8], stderr: &[u8], code: i32) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { stdout: text(stdout), stderr: text(stderr), code }
    }
}

/// Runs a command. Its standard input is empty, unless the command sets one.
#[track_caller]
pub fn run(command: &mut Command) -> Outcome {
    match command.output() {
        Ok(output) => Outcome::new(&output.stdout, &output.stderr, output.status.code().unwrap_or(ABORTED)),
        Err(error) => panic!("cannot start {:?}: {error}; scripts/tools.sh installs the tools", command.get_program()),
    }
}

/// Runs a command whose standard input is a regular file with these bytes.
#[track_caller]
pub fn run_with_input(command: &mut Command, input: &[u8]) -> Outcome {
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(input).and_then(|()| file.rewind()).expect("a writable temporary file");
    run(command.stdin(file))
}

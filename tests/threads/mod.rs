//! Programs for wasi-threads, run as green threads and compared with real ones.

#![cfg(unix)]

mod atomics;
mod languages;
mod lowering;
mod pthreads;
mod seeds;
mod with_tasks;

use std::path::PathBuf;

use fermata_testkit::{Clang, Wasi, tools};
use wasm_fermata::{OptLevel, Options};

use crate::tasks::guest::{Guest, expect_output};

/// On real threads, Node can trap in a bulk operation on memory that another worker has just grown.
const AMPLE_MEMORY: &str = "-Wl,--initial-memory=67108864";

fn source(name: &str) -> PathBuf {
    tools::repository("tests/threads/guests").join(name)
}

fn green() -> Options {
    Options::new().green_threads(true)
}

/// A program as clang makes it at -O2, and green builds of it. The last is the one that Node runs.
struct Program {
    input: Vec<u8>,
    builds: Vec<Guest>,
}

impl Program {
    fn from_c(name: &str) -> Self {
        let build = |flags: &[&str]| Clang::threads().args(flags).arg(source(name)).build();
        let mut program = Self::new(build(&["-O2", AMPLE_MEMORY]));
        program.builds.insert(0, Guest::new("clang -O0, -Oz", &build(&["-O0"]), &green().level(OptLevel::Oz)));
        program
    }

    fn new(input: Vec<u8>) -> Self {
        let variants = [("seed 7, -O3", green().seed(7).level(OptLevel::O3)), ("no flag", green())];
        Self { builds: variants.map(|(label, options)| Guest::new(label, &input, &options)).into(), input }
    }

    fn plain(&self) -> &Guest {
        self.builds.last().unwrap()
    }

    #[track_caller]
    fn prints_when_green(&self, arguments: &str, expected: &str) {
        expect_output(&self.builds, &Wasi::new().args(arguments.split_whitespace()), expected);
    }

    /// On real threads too.
    #[track_caller]
    fn prints(&self, arguments: &str, expected: &str) {
        let real = Wasi::new().args(arguments.split_whitespace()).run_on_real_threads(&self.input).unwrap();
        assert_eq!(real.success().stdout.trim_end(), expected, "on real threads");
        self.prints_when_green(arguments, expected);
    }
}

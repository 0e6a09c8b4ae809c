//! The scenarios of programs/workers.c, with tasks and with green threads.

use fermata_testkit::{Clang, tools};
use wasm_fermata::Options;

pub const POLL: &str = "wasi_snapshot_preview1.poll_oneoff";

/// What the scenario `sum` prints.
pub const SUMMED: &str = "10000\n";

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Tasks,
    Threads,
}

pub const KINDS: [Kind; 2] = [Kind::Tasks, Kind::Threads];

impl Kind {
    pub fn build(self, scenario: &str) -> Vec<u8> {
        let clang = match self {
            Self::Tasks => Clang::c(),
            Self::Threads => Clang::threads(),
        };
        let flags = ["-O1", "-Wl,--strip-debug", &format!("-DSCENARIO={scenario}")];
        clang.args(flags).arg(tools::repository("tests/library/programs/workers.c")).build()
    }

    pub fn options(self) -> Options {
        Options::new().green_threads(matches!(self, Self::Threads))
    }
}

/// What the scenario `flood` prints.
pub fn flooded() -> String {
    (0..50000).map(|line| format!("{line}\n")).collect()
}

//! Real programs, suspended and resumed all along, print what the originals print. `scripts/corpus.sh` builds them.

use std::fs;

use fermata_testkit::{Run, Suspend, Wasi, compile, tools};
use wasm_fermata::{OptLevel, Options, transform};

/// Runs a program as it is and instrumented at each level, and returns the suspending runs.
fn same_under_suspension(program: &str, wasi: &Wasi, suspend: Suspend, levels: &[OptLevel]) -> Vec<Run> {
    let input = fs::read(tools::corpus(program)).unwrap();
    let expected = wasi.run(&compile(&input)).unwrap().outcome.success();
    let run_at = |&level| {
        let output = transform(&input, &Options::new().level(level)).unwrap();
        let run = wasi.run_suspending(&compile(output.wasm), suspend).unwrap();
        assert_eq!(run.outcome, expected, "{program} at {level:?}");
        run
    };
    levels.iter().map(run_at).collect()
}

/// Hosts size their buffers for Binaryen, so `binaryens_buffer` is the most that a capture may take.
fn suspends_at_every_write(program: &str, levels: &[OptLevel], binaryens_buffer: usize) {
    for run in same_under_suspension(program, &Wasi::new(), Suspend::At(&["fd_write"]), levels) {
        assert!(run.outcome.stdout.lines().last().unwrap().starts_with("checksum"));
        assert!(run.suspensions >= run.outcome.stdout.lines().count() as u64);
        assert!(run.peak_buffer <= binaryens_buffer, "a capture took {} bytes", run.peak_buffer);
    }
}

const EVERY_LEVEL: &[OptLevel] = &[OptLevel::O0, OptLevel::O2, OptLevel::O3, OptLevel::Oz];

#[test]
fn lua() {
    suspends_at_every_write("lua", EVERY_LEVEL, 1044);
}

#[test]
fn cxx() {
    suspends_at_every_write("cxx", EVERY_LEVEL, 552);
}

#[test]
fn sqlite() {
    suspends_at_every_write("sqlite", &[OptLevel::O0, OptLevel::Oz], 812);
}

#[test]
fn quickjs() {
    suspends_at_every_write("quickjs", &[OptLevel::O3], 4192);
}

#[test]
fn zstd() {
    suspends_at_every_write("zstd", &[OptLevel::O0, OptLevel::O2], 504);
}

#[test]
fn nextpnr_which_uses_exceptions() {
    let help = Wasi::new().args(["--help"]);
    for run in same_under_suspension("nextpnr", &help, Suspend::Everywhere, &[OptLevel::O0]) {
        assert!(run.outcome.stderr.contains("--json"));
        assert!(run.suspensions > 0);
    }
}

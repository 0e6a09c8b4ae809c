//! Real programs, suspended and resumed all along, print what the originals print. `scripts/corpus.sh` builds them.

mod encodings;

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

/// What Binaryen's build of a program takes, from the one table that has those figures.
fn binaryens_buffer(program: &str) -> usize {
    let page =
        fs::read_to_string(tools::repository("docs/performance.md")).unwrap().to_lowercase().replace("c++", "cxx");
    let mut table = page.lines().skip_while(|line| !line.starts_with("| peak buffer"));
    let column = table.next().unwrap().split('|').position(|heading| heading.trim() == program).unwrap();
    let row = table.find(|line| line.starts_with("| binaryen")).unwrap();
    row.split('|').nth(column).unwrap().trim().replace(',', "").parse().unwrap()
}

/// Hosts size their buffers for Binaryen, so no capture may take more.
fn suspends_at_every_write(program: &str, levels: &[OptLevel]) {
    for run in same_under_suspension(program, &Wasi::new(), Suspend::At(&["fd_write"]), levels) {
        assert!(run.outcome.stdout.lines().last().unwrap().starts_with("checksum"));
        assert!(run.suspensions >= run.outcome.stdout.lines().count() as u64);
        assert!(run.peak_buffer <= binaryens_buffer(program), "a capture took {} bytes", run.peak_buffer);
    }
}

const EVERY_LEVEL: &[OptLevel] = &[OptLevel::O0, OptLevel::O2, OptLevel::O3, OptLevel::Oz];

#[test]
fn lua() {
    suspends_at_every_write("lua", EVERY_LEVEL);
}

/// Its `setjmp` is made of legacy exceptions, so the original runs on Node.
#[test]
fn lua_with_errors_across_suspensions() {
    let input = fs::read(tools::corpus("lua-errors")).unwrap();
    let expected = Wasi::new().run_on_node(&input).unwrap().outcome.success();
    for line in ["nested\t20", "false\thandled", "false\tagain", "false\tround 4", "false\tspent", "uncaught"] {
        assert!(expected.stdout.lines().any(|printed| printed == line), "no {line:?} in {}", expected.stdout);
    }
    for level in [OptLevel::O0, OptLevel::O3, OptLevel::Oz] {
        let output = transform(&input, &Options::new().emit_exnref(true).level(level)).unwrap();
        let run = Wasi::new().run_suspending(&compile(output.wasm), Suspend::At(&["fd_write"])).unwrap();
        assert_eq!(run.outcome, expected, "at {level:?}");
        assert!(run.suspensions >= expected.stdout.lines().count() as u64);
    }
}

#[test]
fn cxx() {
    suspends_at_every_write("cxx", EVERY_LEVEL);
}

#[test]
fn sqlite() {
    suspends_at_every_write("sqlite", &[OptLevel::O0, OptLevel::Oz]);
}

#[test]
fn quickjs() {
    suspends_at_every_write("quickjs", &[OptLevel::O3]);
}

#[test]
fn zstd() {
    suspends_at_every_write("zstd", &[OptLevel::O0, OptLevel::O2]);
}

#[test]
fn nextpnr_which_uses_exceptions() {
    let help = Wasi::new().args(["--help"]);
    for run in same_under_suspension("nextpnr", &help, Suspend::Everywhere, &[OptLevel::O0]) {
        assert!(run.outcome.stderr.contains("--json"));
        assert!(run.suspensions > 0);
    }
}

//! C programs from `tests/programs`, as clang compiles them.

use std::sync::LazyLock;

use fermata_testkit::wasmtime::Module;
use fermata_testkit::{Clang, Suspend, Wasi, quick_engine, tools};
use wasm_fermata::Options;

use crate::transform::machine::{in_each_configuration, transform};

fn build(name: &str, level: &str) -> Vec<u8> {
    Clang::c().args([level, "-Wl,--strip-debug"]).arg(tools::repository("tests/programs").join(name)).build()
}

fn compile(wasm: &[u8]) -> Module {
    Module::new(quick_engine(), wasm).unwrap()
}

/// A program with a good part of libc in it.
pub fn sorter() -> &'static [u8] {
    static WASM: LazyLock<Vec<u8>> = LazyLock::new(|| build("sorter.c", "-O0"));
    &WASM
}

#[test]
fn libc_suspends_at_every_import_on_both_engines() {
    let original = Wasi::new().run(&compile(sorter())).unwrap().outcome;
    let lines = (original.stdout.lines().count() + original.stderr.lines().count()) as u64;
    assert!(lines > 30);
    in_each_configuration(|options| {
        let output = transform(sorter(), &options).wasm;
        let on_wasmtime = Wasi::new().run_suspending(&compile(&output), Suspend::Everywhere);
        for run in [on_wasmtime, Wasi::new().run_suspending_on_node(&output, Suspend::Everywhere)] {
            let run = run.unwrap();
            assert_eq!(run.outcome, original);
            assert!(run.suspensions >= lines);
        }
    });
}

#[test]
fn a_generator_with_its_own_runtime_runs_on_a_plain_host() {
    let wasm = build("generator.c", "-O2");
    in_each_configuration(|options| {
        let output = transform(&wasm, &options.ignore_imports(true)).wasm;
        assert_eq!(Wasi::new().run(&compile(&output)).unwrap().outcome.success().stdout, "sum 385\n");
    });
}

#[test]
fn five_million_switches_through_eight_frames_keep_their_values() {
    fn descend(levels: u32, a: u32, b: u32) -> u32 {
        match levels {
            1 => (0..5_000_000).fold(a, |a, i| a.wrapping_mul(31).wrapping_add(i)).wrapping_add(b),
            _ => (descend(levels - 1, a * 3 + 1, b ^ a) ^ a).wrapping_mul(b).wrapping_add(levels),
        }
    }
    let output = transform(build("switch.c", "-O2"), &Options::new().ignore_imports(true)).wasm;
    let outcome = Wasi::new().run(&compile(&output)).unwrap().outcome.success();
    assert_eq!(outcome.stdout, format!("checksum {:08x}\n", descend(8, 13, 15)));
}

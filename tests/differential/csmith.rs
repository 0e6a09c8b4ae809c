//! C programs from csmith, at each of clang's levels, print the same checksum after each of ours.

use std::process::Command;

use fermata_testkit::wasmtime::Module;
use fermata_testkit::{Clang, Suspend, Wasi, quick_engine, run, tempdir};
use rayon::prelude::*;
use wasm_fermata::{KeepNames, OptLevel, Options};

use crate::differential::campaign;

const CLANG_LEVELS: [&str; 5] = ["-O0", "-O1", "-O2", "-O3", "-Oz"];

#[test]
fn csmith_programs() {
    let seeds = campaign::seeds(10);
    let problems: Vec<_> = seeds.clone().into_par_iter().flat_map_iter(problems).collect();
    println!("csmith: {} programs, each at three levels", seeds.count());
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

fn problems(seed: u64) -> Vec<String> {
    let clang_level = CLANG_LEVELS[seed as usize % CLANG_LEVELS.len()];
    // The C library's DWARF would pin the locals of its functions.
    let clang =
        Clang::c().args([clang_level, "-w", "-I/usr/include/csmith", "-Wl,--strip-debug,-z,stack-size=1048576"]);
    let input = clang.source("random.c", &generate(seed)).build();
    let compile = |wasm: &[u8]| Module::new(quick_engine(), wasm).unwrap();
    // With this argument, it prints the checksum after each global.
    let wasi = Wasi::new().args(["1"]);
    let expected = wasi.run(&compile(&input)).unwrap().outcome.success();
    assert!(expected.stdout.contains("checksum"), "seed {seed}: {expected:?}");

    let differs = |(position, level): (u64, OptLevel)| {
        let instrument = (seed + position).is_multiple_of(3);
        let options = Options::new().level(level).instrument(instrument).names(KeepNames::Never);
        let output = compile(&wasm_fermata::transform(&input, &options).unwrap().wasm);
        let run = if instrument { wasi.run_suspending(&output, Suspend::Everywhere) } else { wasi.run(&output) };
        (!run.is_ok_and(|run| run.outcome == expected)).then(|| format!("seed {seed}, clang {clang_level}, {level:?}"))
    };
    (0..).zip([OptLevel::O2, OptLevel::O3, OptLevel::Oz]).filter_map(differs).collect()
}

/// Some of csmith's programs never end. Here each block takes fuel, and the last of it prints the checksum.
fn generate(seed: u64) -> String {
    let scratch = tempdir().unwrap();
    let arguments = ["--max-funcs", "6", "--seed", &seed.to_string()];
    let source = run(Command::new("csmith").current_dir(&scratch).args(arguments)).success().stdout;
    let metered = source.replace("{ /* block id:", "{ SPEND; /* block id:").replace("goto ", "if (SPEND, 1) goto ");
    let (functions, main) = metered.split_once("int main (").expect("csmith writes a main function");
    let main = main.replacen("func_1();", "if (fuel) func_1();", 1);
    format!(
        "#include <stdlib.h>
        static int fuel = 100000, finish(int, char **);
        #define SPEND (--fuel ? (void)0 : exit(finish(0, 0)))
        {functions} int finish ({main}
        int main(int count, char **arguments) {{ return finish(count, arguments); }}"
    )
}

//! How many allocations move to the stack, and what that gains in a program that makes many.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use fermata_testkit::{Clang, tools};

use crate::race;
use crate::setup::Bench;
use crate::subject::Subject;
use crate::table::{Table, milliseconds, ratio};

pub fn run(bench: &Bench) -> Result<()> {
    let mut table = Table::new("Calls of allocators at -O3", ["", "In all", "Moved to the stack"]);
    for program in bench.programs.iter().map(String::as_str).chain(crate::optimiser::RUST_PROGRAMS) {
        let mut explain = Command::new(&bench.fermata);
        explain.args(["explain", "-O3", "--ignore-imports", "--format", "json"]).arg(bench.corpus(program)?);
        let summary: serde_json::Value = serde_json::from_str(&fermata_testkit::run(&mut explain).success().stdout)?;
        let all = summary["allocations"].as_array().context("the summary has no allocations")?;
        let moved = all.iter().filter(|allocation| allocation["moved"] == true).count();
        table.row([program.to_owned(), all.len().to_string(), moved.to_string()]);
    }
    table.print();

    let input = bench.scratch_file();
    fs::write(
        &input,
        Clang::c().args(["-O2", "-fno-builtin"]).arg(tools::repository("bench/programs/vectors.c")).build(),
    )?;
    let build = |extra: &[&str]| Subject::new(bench.transform(&[&["opt", "-O3"], extra].concat(), &input)?);
    let subjects = [build(&["--skip-pass", "heap-to-stack"])?, build(&[])?];
    let (times, _) = race::run(bench, "vectors", &subjects)?;
    let mut table = Table::new("A program that allocates its temporaries", ["On the heap", "On the stack", "Speed-up"]);
    table.row([milliseconds(times[0]), milliseconds(times[1]), ratio(times[0] / times[1])]);
    table.print();
    Ok(())
}

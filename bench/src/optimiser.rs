//! The optimiser without instrumentation, beside Binaryen's at the same level.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::race;
use crate::setup::{Bench, Level};
use crate::subject::Subject;
use crate::table::{Table, geometric_mean, milliseconds, ratio};

pub const RUST_PROGRAMS: [&str; 2] = ["json", "regex"];

pub fn run(bench: &Bench) -> Result<()> {
    bench.levels.iter().filter(|&&level| level != Level::Default).try_for_each(|&level| at_level(bench, level))
}

fn at_level(bench: &Bench, level: Level) -> Result<()> {
    let (flag, targets) = (level.flags()[0], &bench.targets);
    let header = ["", "Size", "Gzipped", "Run time", "CPU", "Binaryen's CPU over this"];
    let mut table = Table::new(&format!("{flag} without instrumentation, over Binaryen's"), header);
    let mut columns = [const { Vec::new() }; 4];
    for program in bench.programs.iter().map(String::as_str).chain(RUST_PROGRAMS) {
        // With DWARF, both tools would hold back.
        let (input, arguments) = (bench.corpus(program)?, ["--strip-debug", flag]);
        let (theirs, their_cost) = bench.binaryen(&arguments, &input, &format!("{program}{flag}"))?;
        let (ours, our_cost) = bench.measure_transform(&[&["opt"], &arguments[..]].concat(), &input)?;
        let subjects = [Subject::new(theirs)?.cached(bench.reuse), Subject::new(ours)?];
        let (times, _) = race::run(bench, program, &subjects)?;
        let [theirs, ours] = [subjects[0].stripped()?, subjects[1].stripped()?];
        let (size, gzipped) =
            (ours.len() as f64 / theirs.len() as f64, gzipped(bench, &ours)? / gzipped(bench, &theirs)?);
        let (time, saving) = (times[1] / times[0], their_cost.cpu / our_cost.cpu);
        columns.iter_mut().zip([size, gzipped, time, saving]).for_each(|(column, figure)| column.push(figure));
        let [size, gzipped] = [size, gzipped].map(|size| targets.at_most(size, 1.04, ratio));
        table.row([program.to_owned(), size, gzipped, ratio(time), milliseconds(our_cost.cpu), ratio(saving)]);
    }
    let [size, gzipped, time, saving] = columns.map(|column| geometric_mean(&column));
    let [size, gzipped] = [size, gzipped].map(|size| targets.at_most(size, 1.01, ratio));
    let time = if level == Level::Oz { ratio(time) } else { targets.at_most(time, 1.02, ratio) };
    table.row(["Mean".to_owned(), size, gzipped, time, String::new(), targets.at_least(saving, 30.0, ratio)]);
    table.print();
    Ok(())
}

pub fn gzipped(bench: &Bench, wasm: &[u8]) -> Result<f64> {
    let path = bench.scratch_file();
    fs::write(&path, wasm)?;
    let output = Command::new("gzip").args(["-9", "--no-name", "--stdout"]).arg(path).output()?;
    ensure!(output.status.success(), "gzip failed");
    Ok(output.stdout.len() as f64)
}

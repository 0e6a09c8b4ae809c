//! `-O2` without instrumentation, which clang runs on every program, must neither grow nor slow one.

use anyhow::Result;

use crate::setup::Bench;
use crate::subject::{SameOutcome, Subject};
use crate::table::{Table, ratio};

/// Two runs of the same machine code differ by about this much.
const NOISE: f64 = 0.03;

pub fn run(bench: &Bench) -> Result<()> {
    let mut table = Table::new("Plain -O2, over the input", ["", "Code size", "File size", "Run time on wasmtime"]);
    for program in &bench.programs {
        let input = bench.corpus(program)?;
        let optimised = Subject::new(bench.transform(&["opt", "-O2", "-g"], &input)?)?;
        let subjects = [Subject::new(input)?.cached(bench.reuse), optimised];
        let mut same = SameOutcome::default();
        let times = bench.median_times(&subjects, |subject| Ok(same.check(program, subject.run()?)?.cpu_time))?;
        let [before, after] = &subjects;
        table.row([
            program.clone(),
            bench.targets.at_most(after.code_size()? / before.code_size()?, 1.0, ratio),
            bench.targets.at_most(after.wasm.len() as f64 / before.wasm.len() as f64, 1.0, ratio),
            bench.targets.at_most(times[1] / times[0], 1.0 + NOISE, ratio),
        ]);
    }
    table.print();
    Ok(())
}

//! The cost of one suspension and resumption through eight frames, with no host involved.

use anyhow::Result;

use crate::race;
use crate::setup::{Bench, Level};
use crate::subject::Subject;
use crate::table::{Table, ratio};

/// As in `tests/programs/switch.c`.
const SWITCHES: f64 = 5e6;

pub fn run(bench: &Bench) -> Result<()> {
    let input = bench.corpus("switch")?;
    let mut subjects = vec![Subject::new(bench.binaryen(&["--asyncify", "-O3"], &input, "switch")?.0)?];
    for level in &bench.levels {
        let arguments = [&["opt", "--asyncify"], level.flags()].concat();
        subjects.push(Subject::new(bench.transform(&arguments, &input)?)?);
    }
    let (times, _) = race::run(bench, "switch", &subjects)?;

    let each = |time: f64| format!("{:.1} ns", time / SWITCHES * 1e9);
    let mut table = Table::new("A switch through eight frames", ["", "Each", "Speed, over Binaryen's"]);
    table.row(["Binaryen -O3".to_owned(), each(times[0])]);
    for (&level, &time) in bench.levels.iter().zip(&times[1..]) {
        let speed = times[0] / time;
        let speed = match level {
            Level::O3 => bench.targets.at_least(speed, 2.5, ratio),
            Level::O2 => bench.targets.at_least(speed, 1.5, ratio),
            Level::Default | Level::Oz => ratio(speed),
        };
        table.row([level.label(), each(time), speed]);
    }
    table.print();
    Ok(())
}

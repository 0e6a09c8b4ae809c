//! What the tool itself costs.

use std::path::Path;

use anyhow::Result;

use crate::cost::{self, Cost};
use crate::setup::Bench;
use crate::table::{Table, megabytes, milliseconds, ratio};

const INSTRUMENT: &[&str] = &["instrument"];
const ASYNCIFY: &[&str] = &["opt", "--asyncify", "-O2"];
const COLUMNS: [&str; 3] = ["", "CPU", "Memory"];

pub fn run(bench: &Bench) -> Result<()> {
    against_binaryen(bench)?;
    with_dwarf(bench)?;
    against_validation(bench)
}

fn against_binaryen(bench: &Bench) -> Result<()> {
    let input = bench.corpus("sqlite")?;
    let mut table = table("SQLite", &input, &["Binaryen's CPU over this"])?;
    let (_, binaryen) = bench.binaryen(&ASYNCIFY[1..], &input, "sqlite-asyncify")?;
    table.row(cells("wasm-opt --asyncify -O2", binaryen));
    for (arguments, least) in [(ASYNCIFY, 100.0), (INSTRUMENT, 200.0)] {
        let (_, cost) = bench.measure_transform(arguments, &input)?;
        let saving = bench.targets.at_least(binaryen.cpu / cost.cpu, least, ratio);
        table.row(cells(&label(arguments), cost).chain([saving]));
    }
    table.print();
    Ok(())
}

fn with_dwarf(bench: &Bench) -> Result<()> {
    let input = bench.corpus("sqlite-g")?;
    let mut table = table("SQLite built with -g", &input, &["Output"])?;
    for arguments in [ASYNCIFY, INSTRUMENT, &["opt", "--asyncify", "-O2", "--strip-dwarf"]] {
        let (output, cost) = bench.measure_transform(arguments, &input)?;
        table.row(cells(&label(arguments), cost).chain([megabytes(file_size(&output)?)]));
    }
    table.print();
    Ok(())
}

fn against_validation(bench: &Bench) -> Result<()> {
    let input = bench.corpus("yosys")?;
    let mut table = table("Yosys", &input, &["CPU over validation's", "Memory over the input's size"])?;
    let commands = [cost::validation(&input)?, bench.command(ASYNCIFY, &input), bench.command(INSTRUMENT, &input)];
    let mut costs = cost::of_each(&commands, bench.runs)?;
    let validation = costs.remove(0);
    table.row(cells("Validation alone", validation));
    for (arguments, cost) in [ASYNCIFY, INSTRUMENT].into_iter().zip(costs) {
        // The optimiser's time is judged against Binaryen's.
        let cpu = cost.cpu / validation.cpu;
        let cpu = if arguments == INSTRUMENT { bench.targets.at_most(cpu, 4.0, ratio) } else { ratio(cpu) };
        let most_memory = if arguments == INSTRUMENT { 5.0 } else { 10.0 };
        let memory = bench.targets.at_most(cost.memory as f64 / file_size(&input)?, most_memory, ratio);
        table.row(cells(&label(arguments), cost).chain([cpu, memory]));
    }
    table.print();
    Ok(())
}

fn table(program: &str, input: &Path, last_columns: &[&str]) -> Result<Table> {
    let title = format!("The tool on {program} ({})", megabytes(file_size(input)?));
    Ok(Table::new(&title, [&COLUMNS, last_columns].concat()))
}

fn label(arguments: &[&str]) -> String {
    format!("fermata {}", arguments.join(" "))
}

fn cells(label: &str, cost: Cost) -> impl Iterator<Item = String> + use<> {
    [label.to_owned(), milliseconds(cost.cpu), megabytes(cost.memory as f64)].into_iter()
}

pub fn file_size(path: &Path) -> Result<f64> {
    Ok(path.metadata()?.len() as f64)
}

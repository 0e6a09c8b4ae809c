//! The scheduler: its size, the cost of a switch, and how it scales with the number of tasks.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use fermata_testkit::{Clang, Wasi, tools};

use crate::cost::with_cpu_time;
use crate::setup::Bench;
use crate::subject::Subject;
use crate::table::{Table, bytes, megabytes, milliseconds, ratio};

const SWITCHES: u32 = 10_000_000;
const PAGE: f64 = 65536.0;

pub fn run(bench: &Bench) -> Result<()> {
    let mut table = Table::new("The scheduler", ["", "Result"]);
    let (plain, linked) = build(bench, "tasks-small.c")?;
    let added = linked.code_size()? - plain.code_size()?;
    table.row([
        "Code added to a program that spawns, yields and joins".into(),
        bench.targets.at_most(added, 2500.0, bytes),
    ]);

    let (_, subject) = build(bench, "tasks.c")?;
    let time = bench.median_times(&[SWITCHES], |&count| Ok(workload(&subject, "switch", count)?.0))?[0];
    let each = bench.targets.at_most(time * 1e9 / f64::from(SWITCHES), 100.0, |time| format!("{time:.1} ns"));
    table.row(["A switch between two shallow tasks".into(), each]);
    table.print();
    scaling(bench, &subject)
}

fn scaling(bench: &Bench, subject: &Subject) -> Result<()> {
    let header = ["", "Tasks", "CPU time", "Over a tenth of the tasks", "Memory", "Over a tenth of the tasks"];
    let mut table = Table::new("Many tasks", header);
    let workloads = [
        ("Alive at once", "live", 10_000),
        ("Asleep at once", "sleep", 10_000),
        ("Parked on a channel", "park", 1_000_000),
        ("Spawned and joined in turn", "churn", 1_000_000),
    ];
    for (label, name, count) in workloads {
        let times = bench.median_times(&[count / 10, count], |&count| Ok(workload(subject, name, count)?.0))?;
        let (few, many) = (workload(subject, name, count / 10)?.1, workload(subject, name, count)?.1);
        let growth = if name == "churn" { bench.targets.at_most(many / few, 1.0, ratio) } else { ratio(many / few) };
        let slowdown = bench.targets.at_most(times[1] / times[0], 15.0, ratio);
        let memory = if name == "park" { bench.targets.at_most(many, 1e9, megabytes) } else { megabytes(many) };
        table.row([label.into(), count.to_string(), milliseconds(times[1]), slowdown, memory, growth]);
    }
    table.print();
    Ok(())
}

/// The program as clang leaves it, and instrumented with the default options.
fn build(bench: &Bench, source: &str) -> Result<(Subject, Subject)> {
    let plain = bench.scratch_file();
    fs::write(&plain, Clang::c().arg("-O2").arg(tools::repository("bench/programs").join(source)).build())?;
    let linked = bench.transform(&["instrument"], &plain)?;
    Ok((Subject::new(plain)?, Subject::new(linked)?))
}

/// The CPU time of one run, and the bytes of linear memory at its end.
fn workload(subject: &Subject, name: &str, count: u32) -> Result<(Duration, f64)> {
    let module = subject.module()?;
    let (run, time) = with_cpu_time(|| Wasi::new().args([name, &count.to_string()]).run(module));
    let outcome = run?.outcome;
    ensure!(outcome.code == 0, "the workload `{name}` ended with exit code {}:\n{}", outcome.code, outcome.stderr);
    Ok((time, outcome.stdout.trim().parse::<f64>()? * PAGE))
}

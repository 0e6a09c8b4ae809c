//! Green threads beside real ones.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use fermata_testkit::{Clang, Outcome, Wasi, tools};

use crate::cost::with_cpu_time;
use crate::setup::Bench;
use crate::subject::Subject;
use crate::table::{Table, megabytes, milliseconds, ratio};

const GREEN: [&str; 2] = ["instrument", "--green-threads"];
const PAGE: f64 = 65536.0;

pub fn run(bench: &Bench) -> Result<()> {
    computation(bench)?;
    switches(bench)
}

/// Each module runs on wasmtime. CPU time counts all real threads, so it is that of one which did all the work.
fn computation(bench: &Bench) -> Result<()> {
    let mut table = Table::new("Green threads, computing", ["", "On real threads", "CPU time over that", "Code size"]);
    for program in ["lua-threads", "zstd-threads"] {
        let input = bench.corpus(program)?;
        let subjects = [Subject::new(input.clone())?, Subject::new(bench.transform(&GREEN, &input)?)?];
        let (real, green) = (subjects[0].module()?, subjects[1].module()?);
        let expected = Wasi::new().run_on_wasmtime_threads(real)?;
        let times = bench.median_times(&[false, true], |&is_green| {
            let (stdout, time) = with_cpu_time(|| match is_green {
                true => Ok(Wasi::new().run(green)?.outcome.stdout),
                false => Wasi::new().run_on_wasmtime_threads(real),
            });
            ensure!(stdout? == expected && expected.contains("checksum"), "{program} printed something else");
            Ok(time)
        })?;
        let (time, size) = (times[1] / times[0], subjects[1].code_size()? / subjects[0].code_size()?);
        table.row([program.into(), milliseconds(times[0]), bench.targets.at_most(time, 1.15, ratio), ratio(size)]);
    }
    table.print();
    Ok(())
}

fn switches(bench: &Bench) -> Result<()> {
    let path = bench.scratch_file();
    let source = tools::repository("bench/programs/threads.c");
    fs::write(&path, Clang::threads().args(["-O2", "-Wl,--max-memory=4294967296"]).arg(source).build())?;
    let (real, green) = (Subject::new(path.clone())?, Subject::new(bench.transform(&GREEN, &path)?)?);

    let hand_overs = |count: u32, run: &dyn Fn(Wasi) -> Result<Outcome>| {
        Ok(figures(run(Wasi::new().args(["hand-over", &count.to_string()]))?)?.0 * (1_000_000 / count))
    };
    let times = bench.median_times(&["real", "Node", "wasmtime"], |&host| match host {
        "real" => hand_overs(50_000, &|wasi| wasi.run_on_real_threads(&real.wasm)),
        "Node" => hand_overs(1_000_000, &|wasi| Ok(wasi.run_on_node(&green.wasm)?.outcome)),
        _ => hand_overs(1_000_000, &|wasi| Ok(wasi.run(green.module()?)?.outcome)),
    })?;
    let each = |seconds: f64| format!("{:.0} ns", seconds * 1e3);
    let speed =
        |seconds: f64| format!("{}, {}", each(seconds), bench.targets.at_least(times[0] / seconds, 10.0, ratio));
    let (time, memory) = figures(Wasi::new().args(["alive", "10000"]).run(green.module()?)?.outcome)?;

    let mut table = Table::new("Green threads, switching", ["", "Result"]);
    table.row(["Handing over a condition variable: real threads on Node".into(), each(times[0])]);
    table.row(["Green threads on Node, and their speed over that".into(), speed(times[1])]);
    table.row(["Green threads on wasmtime".into(), speed(times[2])]);
    let alive = format!("{}, {}", milliseconds(time.as_secs_f64()), megabytes(memory));
    table.row(["10,000 pthreads alive at once".into(), alive]);
    table.print();
    Ok(())
}

/// The time that the guest measured, and its bytes of memory.
fn figures(outcome: Outcome) -> Result<(Duration, f64)> {
    ensure!(outcome.code == 0, "a workload ended with exit code {}:\n{}", outcome.code, outcome.stderr);
    let numbers: Vec<u64> = outcome.stdout.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    Ok((Duration::from_nanos(numbers[0]), numbers[1] as f64 * PAGE))
}

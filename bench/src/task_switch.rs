//! A switch between two tasks, shallow and deep, beside the engines' own ways of switching stacks.

use std::fs;
use std::pin::pin;
use std::process::Command;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use fermata_testkit::wasmtime::{Linker, Module, Store};
use fermata_testkit::{Clang, Wasi, tools};

use crate::cost::with_cpu_time;
use crate::setup::Bench;
use crate::subject::Subject;
use crate::table::{Table, ratio};

/// The depth, how often each task goes down, and how often it yields there.
type Workload = (u32, u32, u32);

const TURNS: u32 = 1_000_000;
const WORKLOADS: [Workload; 3] = [(1, 1, TURNS), (64, 1, TURNS), (64, TURNS, 1)];
/// The scheduler makes no cuts in a fixed buffer of less than a kilobyte.
const TOO_SMALL_TO_CUT: u32 = 1000;

#[derive(Clone, Copy)]
enum Way {
    Tasks { buffer: u32 },
    Fibers,
    TasksOnNode,
    Jspi,
}

const WAYS: [(&str, Way); 5] = [
    ("Tasks on wasmtime", Way::Tasks { buffer: 0 }),
    ("The same, rewinding whole stacks", Way::Tasks { buffer: TOO_SMALL_TO_CUT }),
    ("Wasmtime's fibers", Way::Fibers),
    ("Tasks on Node 26", Way::TasksOnNode),
    ("JSPI on Node 26", Way::Jspi),
];

pub fn run(bench: &Bench) -> Result<()> {
    ensure!(Command::new(tools::repository("scripts/tools.sh")).arg("node26").status()?.success(), "no Node 26");
    let build = |flags: &[&str]| {
        let (path, source) = (bench.scratch_file(), tools::repository("bench/programs/depths.c"));
        fs::write(&path, Clang::c().arg("-O2").args(flags).arg(source).build()).map(|()| path)
    };
    let tasks = Subject::new(bench.transform(&["instrument"], &build(&[])?)?)?;
    let hosted = Subject::new(build(&["-DHOSTED", "-nostdlib", "-Wl,--no-entry"])?)?;

    let cases = Vec::from_iter(WAYS.iter().flat_map(|&(_, way)| WORKLOADS.map(|workload| (way, workload))));
    let times = bench.median_times(&cases, |&(way, workload)| {
        let numbers = <[u32; 3]>::from(workload).map(|number| number.to_string());
        let mut node = Command::new(tools::installed("node26/bin/node"));
        let nanoseconds = match way {
            Way::Tasks { buffer } => {
                let run = Wasi::new().args(numbers).args([buffer.to_string()]).run(tasks.module()?)?;
                run.outcome.success();
                return Ok(run.cpu_time);
            }
            Way::Fibers => return on_fibers(hosted.module()?, workload),
            Way::TasksOnNode => {
                let figures = bench.scratch_file();
                node.arg(tools::repository("tests/kit/src/wasi/node.mjs")).args([&tasks.path, &figures]);
                fermata_testkit::run(node.args(numbers).arg("0")).success();
                fs::read_to_string(figures)?
            }
            Way::Jspi => {
                node.arg(tools::repository("bench/src/jspi.mjs")).arg(&hosted.path);
                fermata_testkit::run(node.args(numbers)).success().stdout
            }
        };
        Ok(Duration::from_nanos(nanoseconds.split_whitespace().next().unwrap_or_default().parse()?))
    })?;

    let header = ["", "1 call deep", "64 deep", "64 over 1", "Returning from 64 each time", "Over whole stacks"];
    let mut table = Table::new("A switch between two tasks", header);
    let each = |time: f64| format!("{:.0} ns", time / f64::from(2 * TURNS) * 1e9);
    for (index, ((label, _), row)) in WAYS.iter().zip(times.chunks(WORKLOADS.len())).enumerate() {
        let (slope, loss) = match index {
            0 => (
                bench.targets.at_most(row[1] / row[0], 3.0, ratio),
                bench.targets.at_most(row[2] / times[5], 1.2, ratio),
            ),
            _ => (ratio(row[1] / row[0]), String::new()),
        };
        table.row([label.to_string(), each(row[0]), each(row[1]), slope, each(row[2]), loss]);
    }
    table.print();
    Ok(())
}

fn on_fibers(module: &Module, workload: Workload) -> Result<Duration> {
    let mut linker = Linker::new(module.engine());
    linker.func_wrap_async("env", "yield", |_, (): ()| {
        let mut is_first = true;
        Box::new(std::future::poll_fn(
            move |_| if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) },
        ))
    })?;
    let call = || async {
        let mut store = Store::new(module.engine(), ());
        let work =
            linker.instantiate_async(&mut store, module).await?.get_typed_func::<Workload, u32>(&mut store, "work")?;
        work.call_async(&mut store, workload).await
    };
    let (mut calls, context) = ([pin!(call()), pin!(call())], &mut Context::from_waker(Waker::noop()));
    let (results, time) = with_cpu_time(|| {
        loop {
            if let [Poll::Ready(first), Poll::Ready(second)] = calls.each_mut().map(|call| call.as_mut().poll(context))
            {
                break (first, second);
            }
        }
    });
    ensure!(results.0? == results.1?, "the fibers disagree");
    Ok(time)
}

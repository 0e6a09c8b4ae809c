//! Times modules on wasmtime by running them at once, on one core.
//!
//! A shared machine's speed changes from one second to the next. Modules that take turns every few milliseconds get the
//! same share of each slow spell, which modules that run one after another do not.

use std::thread;

use anyhow::Result;
use fermata_testkit::Run;

use crate::cost;
use crate::setup::Bench;
use crate::subject::{SameOutcome, Subject};

/// Returns the typical CPU seconds of each, and its last run. All have to print the same.
pub fn run(bench: &Bench, program: &str, subjects: &[Subject]) -> Result<(Vec<f64>, Vec<Run>)> {
    let runners = subjects.iter().map(Subject::runner).collect::<Result<Vec<_>>>()?;
    let (mut same, mut runs, mut rounds) = (SameOutcome::default(), Vec::new(), Vec::new());
    for _ in 0..bench.runs {
        let ended = thread::scope(|scope| scope.spawn(|| at_once(&runners)).join().expect("a run has panicked"))?;
        let check = |(variant, run)| same.check(&format!("variant {variant} of {program}"), run);
        runs = ended.into_iter().enumerate().map(check).collect::<Result<_>>()?;
        rounds.push(runs.iter().map(|run: &Run| run.cpu_time.as_secs_f64()).collect());
    }
    Ok((cost::typical(&rounds), runs))
}

/// Threads inherit the calling thread's core, to which this confines it for good.
fn at_once(runners: &[impl Fn() -> Result<Run> + Sync]) -> Result<Vec<Run>> {
    #[cfg(target_os = "linux")]
    {
        let mut cores = rustix::thread::CpuSet::new();
        cores.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &cores)?;
    }
    thread::scope(|scope| {
        let threads = Vec::from_iter(runners.iter().map(|runner| scope.spawn(runner)));
        threads.into_iter().map(|thread| thread.join().expect("a run has panicked")).collect()
    })
}

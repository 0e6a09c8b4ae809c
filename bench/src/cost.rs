//! CPU time and peak memory.
//!
//! A child's peak memory starts at that of its parent, and this process holds compiled programs.
//! So a command is measured by a fresh copy of this program, which is small.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt, fs, io};

use anyhow::{Context, Result, ensure};
use fermata_testkit::run;

const MEASURE: &str = "--helper-measure";
const TALLY: &str = "--helper-tally";
const VALIDATE: &str = "--helper-validate";

#[derive(Clone, Copy)]
pub struct Cost {
    /// Seconds, of all threads, in user and system mode.
    pub cpu: f64,
    /// Peak resident bytes.
    pub memory: u64,
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.cpu, self.memory)
    }
}

impl FromStr for Cost {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (cpu, memory) = text.trim().split_once(' ').context("a cost has two figures")?;
        Ok(Self { cpu: cpu.parse()?, memory: memory.parse()? })
    }
}

/// Runs a command, which has to succeed.
pub fn of(command_line: &[OsString]) -> Result<Cost> {
    let outcome = run(Command::new(env::current_exe()?).arg(MEASURE).args(command_line));
    ensure!(outcome.code == 0, "{command_line:?} failed:\n{}", outcome.stderr);
    outcome.stdout.parse()
}

/// The typical CPU time of each command, with its greatest memory.
pub fn of_each(command_lines: &[Vec<OsString>], runs: u32) -> Result<Vec<Cost>> {
    let mut peaks = vec![0; command_lines.len()];
    let times = medians(&Vec::from_iter(0..command_lines.len()), runs, |&index| {
        let cost = of(&command_lines[index])?;
        peaks[index] = cost.memory.max(peaks[index]);
        Ok(cost.cpu)
    })?;
    Ok(times.into_iter().zip(peaks).map(|(cpu, memory)| Cost { cpu, memory }).collect())
}

/// Times the items one after another, in rounds.
pub fn medians<T>(items: &[T], runs: u32, mut seconds: impl FnMut(&T) -> Result<f64>) -> Result<Vec<f64>> {
    let rounds: Vec<Vec<f64>> = (0..runs).map(|_| items.iter().map(&mut seconds).collect()).collect::<Result<_>>()?;
    Ok(typical(&rounds))
}

/// The first item gets its median time, and each other its median ratio to the first of its round.
///
/// A shared machine has fast and slow spells. Plain medians may fall in different spells, and the least time would
/// flatter a short run beside a long one, since only it fits into a fast spell.
pub fn typical(rounds: &[Vec<f64>]) -> Vec<f64> {
    let first = median(rounds.iter().map(|round| round[0]));
    (0..rounds[0].len()).map(|item| first * median(rounds.iter().map(|round| round[item] / round[0]))).collect()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// A command that only reads and validates a module.
pub fn validation(module: &Path) -> Result<Vec<OsString>> {
    Ok(vec![env::current_exe()?.into(), VALIDATE.into(), module.into()])
}

/// A shell script that runs a program with its arguments, and appends the cost of that to a file.
pub fn tallying_script(program: &Path, costs: &Path) -> Result<String> {
    let [this, costs, program] = [&env::current_exe()?, costs, program].map(|path| path.display().to_string());
    Ok(format!("#!/bin/sh\nexec '{this}' {TALLY} '{costs}' '{program}' \"$@\"\n"))
}

/// Does the work of a helper, if this process was started as one.
pub fn serve_as_helper() -> Option<Result<()>> {
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [mode, program, arguments @ ..] if mode == MEASURE => {
            Some(measure(Command::new(program).args(arguments).stdout(Stdio::null()), io::stdout()))
        }
        [mode, costs, program, arguments @ ..] if mode == TALLY => {
            let costs = fs::OpenOptions::new().append(true).open(costs).map_err(Into::into);
            Some(costs.and_then(|costs| measure(Command::new(program).args(arguments), costs)))
        }
        [mode, module] if mode == VALIDATE => Some(validate(module.as_ref())),
        _ => None,
    }
}

fn measure(command: &mut Command, mut record: impl Write) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{status}");
    Ok(writeln!(record, "{}", usage(libc::RUSAGE_CHILDREN))?)
}

pub fn validate(module: &Path) -> Result<()> {
    wasmparser::validate(&fs::read(module)?)?;
    Ok(())
}

/// Returns what `work` returns, and the CPU time that all threads of this process spent meanwhile.
pub fn with_cpu_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let before = usage(libc::RUSAGE_SELF).cpu;
    let result = work();
    (result, Duration::from_secs_f64(usage(libc::RUSAGE_SELF).cpu - before))
}

fn usage(who: libc::c_int) -> Cost {
    // SAFETY: `rusage` is plain integers, and `getrusage` writes nothing else.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(who, &mut usage), 0);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Cost { cpu: seconds(usage.ru_utime) + seconds(usage.ru_stime), memory: usage.ru_maxrss as u64 * unit }
}

//! CPU time and peak memory.
//!
//! A child's peak memory starts at that of its parent, and this process holds compiled programs.
//! So a command is measured by a fresh copy of this program, which is small.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use fermata_testkit::run;

const MEASURE: &str = "--helper-measure";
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

/// The median cost of each command.
pub fn of_each(command_lines: &[Vec<OsString>], runs: u32) -> Result<Vec<Cost>> {
    medians(command_lines, runs, |command_line| of(command_line), |cost| cost.cpu)
}

/// Measures the items in turns, so that a slow spell of the machine hits all alike.
///
/// The least time would flatter a short run beside a long one, since only it fits into a quiet spell.
pub fn medians<T, M: Copy>(
    items: &[T],
    runs: u32,
    mut measure: impl FnMut(&T) -> Result<M>,
    seconds: impl Fn(&M) -> f64,
) -> Result<Vec<M>> {
    let mut samples = vec![Vec::new(); items.len()];
    for _ in 0..runs {
        for (samples, item) in samples.iter_mut().zip(items) {
            samples.push(measure(item)?);
        }
    }
    let by_time = |a: &M, b: &M| seconds(a).total_cmp(&seconds(b));
    Ok(samples.iter_mut().map(|samples| *samples.select_nth_unstable_by(runs as usize / 2, by_time).1).collect())
}

/// A command that only reads and validates a module.
pub fn validation(module: &Path) -> Result<Vec<OsString>> {
    Ok(vec![env::current_exe()?.into(), VALIDATE.into(), module.into()])
}

/// Does the work of a helper, if this process was started as one.
pub fn serve_as_helper() -> Option<Result<()>> {
    match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [mode, program, arguments @ ..] if mode == MEASURE => Some(measure(Command::new(program).args(arguments))),
        [mode, module] if mode == VALIDATE => Some(validate(module.as_ref())),
        _ => None,
    }
}

fn measure(command: &mut Command) -> Result<()> {
    let status = command.stdout(Stdio::null()).status()?;
    ensure!(status.success(), "{status}");
    println!("{}", usage(libc::RUSAGE_CHILDREN));
    Ok(())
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

//! `--seeds`: runs a program on one schedule after another, until it fails.

use std::io::Read;
use std::ops::RangeInclusive;
use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use super::timeout;
use crate::terminal;

/// Reads `FIRST..LAST`, both included.
pub fn parse(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once("..").unwrap_or_default();
    let range = || Some(first.parse().ok()?..=last.trim_start_matches('=').parse().ok()?);
    range().filter(|range| !range.is_empty()).ok_or("write the first seed and the last, such as 1..100")
}

/// All of stdin, if that is a file, so that each run can be given it. Anything else may never end.
pub fn repeatable_input() -> std::io::Result<Option<Vec<u8>>> {
    let (stdin, mut bytes) = (same_file::Handle::stdin()?, Vec::new());
    stdin.as_file().metadata()?.is_file().then(|| stdin.as_file().read_to_end(&mut bytes).map(|_| bytes)).transpose()
}

/// The limit applies to each run.
pub fn try_each(
    seeds: RangeInclusive<u64>,
    limit: Option<Duration>,
    run: impl Fn(u64) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    for seed in seeds.clone() {
        let (_running, ended) = channel::<()>();
        if let Some(limit) = limit {
            thread::spawn(move || {
                if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                    name(seed);
                    timeout::expire(limit);
                }
            });
        }
        let code = run(seed)?;
        if code != ExitCode::SUCCESS {
            name(seed);
            return Ok(code);
        }
    }
    terminal::line(&format!("note: seeds {} to {} passed", seeds.start(), seeds.end()));
    Ok(ExitCode::SUCCESS)
}

fn name(seed: u64) {
    terminal::line(&format!("error: seed {seed} failed; repeat it with --seed {seed}"));
}

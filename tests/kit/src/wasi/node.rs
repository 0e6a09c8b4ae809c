//! Runs a WASI guest on Node, through `node.mjs`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{BUFFER_SIZE, Run, Suspend, Wasi};
use crate::{run_with_input, tools};

pub(super) fn run(wasi: &Wasi, wasm: &[u8], suspend: Suspend) -> Result<Run> {
    let scratch = tempfile::tempdir()?;
    let (module, figures) = (scratch.path().join("guest.wasm"), scratch.path().join("figures"));
    fs::write(&module, wasm)?;

    let mut command = tools::node();
    // In kilobytes. Binaryen's build of QuickJS exhausts Node's default.
    command.arg("--stack-size=4096");
    command.arg(tools::repository("tests/kit/src/wasi/node.mjs")).arg(module).arg(&figures);
    command.arg(format!("--buffer={BUFFER_SIZE}"));
    match suspend {
        Suspend::At(names) => command.args(names.iter().map(|name| format!("--suspend={name}"))),
        Suspend::Everywhere => command.arg("--suspend=*"),
    };
    command.args(wasi.env.iter().map(|(name, value)| format!("--env={name}={value}")));
    command.args(wasi.dirs.iter().map(|(host, guest)| format!("--dir={guest}={}", host.display())));
    let outcome = run_with_input(command.arg("--").args(&wasi.args), &wasi.stdin);

    let figures = fs::read_to_string(figures).with_context(|| format!("Node failed: {}", outcome.stderr))?;
    let figures: Vec<u64> = figures.split(' ').map(str::parse).collect::<Result<_, _>>()?;
    let [nanoseconds, suspensions, peak_buffer] = figures.try_into().ok().context("node.mjs writes three figures")?;
    let time = Duration::from_nanos(nanoseconds);
    Ok(Run { outcome, time, cpu_time: time, suspensions, peak_buffer: peak_buffer as usize })
}

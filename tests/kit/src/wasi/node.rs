//! Runs a WASI guest on Node, through `node.mjs` or `threads.mjs`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use wasmparser::Validator;

use super::{BUFFER_SIZE, Run, Suspend, Wasi};
use crate::{Outcome, run_with_input, tools};

/// Without this, Node 20 can crash in a WASI call of a guest that has tens of megabytes of memory.
const SLOW_CALLS: &str = "--no-turbo-fast-api-calls";

pub(super) fn run(wasi: &Wasi, wasm: &[u8], suspend: Suspend) -> Result<Run> {
    let scratch = tempfile::tempdir()?;
    let (module, figures) = (scratch.path().join("guest.wasm"), scratch.path().join("figures"));
    fs::write(&module, wasm)?;

    let mut command = tools::node();
    // In kilobytes. Binaryen's build of QuickJS exhausts Node's default.
    command.args(["--stack-size=4096", SLOW_CALLS]);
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

pub(super) fn run_threads(wasi: &Wasi, wasm: &[u8]) -> Result<Outcome> {
    let scratch = tempfile::tempdir()?;
    let module = scratch.path().join("guest.wasm");
    fs::write(&module, wasm)?;
    let memory = Validator::new().validate_all(wasm)?.as_ref().memory_at(0);
    let pages = [memory.initial, memory.maximum.context("a shared memory has a maximum")?];

    let mut command = tools::node();
    command.arg(SLOW_CALLS).arg(tools::repository("tests/kit/src/wasi/threads.mjs")).arg(module);
    Ok(crate::run(command.args(pages.map(|pages| pages.to_string())).args(&wasi.args)))
}

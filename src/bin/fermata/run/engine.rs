//! `--engine-stack`.

use std::thread;

use anyhow::Context;
use wasmtime::Engine;

/// What the host's own frames may take, above the program's.
const HOST_STACK: usize = 8 << 20;
const LARGEST: usize = 1 << 30;

#[derive(clap::Args)]
pub struct EngineArgs {
    /// How deep the program's calls may go: bytes, or a number with K, M or G
    #[arg(long, value_name = "SIZE", default_value = "512K", value_parser = parse)]
    engine_stack: usize,
}

impl EngineArgs {
    /// Does the work on a thread whose own stack is large enough for the engine's.
    pub fn run<T: Send>(&self, work: impl FnOnce(&Engine) -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
        let size = self.engine_stack + HOST_STACK;
        let engine =
            Engine::new(wasm_fermata::wasi::config().max_wasm_stack(self.engine_stack).async_stack_size(size))?;
        thread::scope(|scope| {
            let worker = thread::Builder::new().stack_size(size).spawn_scoped(scope, || work(&engine));
            worker
                .context("cannot make a stack of that size")?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn parse(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let shift = ["", "K", "M", "G"].iter().position(|known| known.eq_ignore_ascii_case(unit));
    let size = || number.parse::<usize>().ok()?.checked_mul(1 << (10 * shift?));
    size().filter(|size| (1..=LARGEST).contains(size)).ok_or("write a size of up to 1G, such as 512K or 8M")
}

//! `fermata header`.

use std::process::ExitCode;

use crate::files;

/// Print fermata.h, which gives C and C++ programs tasks and channels
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fermata header > fermata.h\n  fermata header --js > fermata.mjs")]
pub struct Args {
    /// Print fermata.mjs instead, a host for browsers and Node whose imports may return promises
    #[arg(long)]
    js: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    files::print(if args.js { wasm_fermata::JAVASCRIPT_HOST } else { wasm_fermata::C_HEADER }.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

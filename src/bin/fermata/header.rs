//! `fermata header`.

use std::process::ExitCode;

use crate::files;

/// Print fermata.h, which gives C and C++ programs tasks and channels
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fermata header > fermata.h")]
pub struct Args {}

pub fn main(_args: Args) -> anyhow::Result<ExitCode> {
    files::print(wasm_fermata::C_HEADER.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

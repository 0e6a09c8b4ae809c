//! `fermata verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::verify::Verifier;

use crate::instrument::TransformArgs;
use crate::wasi::WasiArgs;
use crate::{files, terminal};

const AFTER_HELP: &str = "\
The program's output appears once, and the verdict follows on stderr. The exit code is 0 if the
program suspended and behaved the same, and 1 otherwise.

Examples:
  fermata verify app.wasm
  fermata verify app.wasm --remove @never-suspends.txt --dir . -- input.txt";

/// Check that a WASI program behaves the same when it suspends at every blocking call
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, args_override_self = true)]
pub struct Args {
    /// The program before instrumentation, as .wasm or .wat
    module: PathBuf,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    wasi: WasiArgs,
    #[command(flatten)]
    transform: TransformArgs,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let in_module = || args.module.display().to_string();
    let input = files::read(&args.module, files::MODULE)?;
    let verifier = Verifier::new(&input, args.transform.options()?).with_context(in_module)?;
    terminal::warnings(verifier.warnings());
    let finding = verifier.run(args.wasi.context(&args.module, &args.arguments)?).with_context(in_module)?;
    finding.lines().iter().for_each(|line| terminal::line(line));
    Ok(if finding.is_sound() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! `fermata instrument`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::Options;

use crate::{files, terminal};

/// Make a module able to suspend and resume
#[derive(clap::Args)]
pub struct Args {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// Where to write the result
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    transform: TransformArgs,
}

/// The options that `instrument`, `run`, `explain` and `verify` share.
#[derive(clap::Args)]
pub struct TransformArgs {
    /// Only imports whose `module.name` matches block
    #[arg(long, value_name = "PATTERN")]
    blocking: Vec<String>,
    /// Instrument this function too, and its callers
    #[arg(long, value_name = "FUNCTION")]
    add: Vec<String>,
    /// Never instrument this function
    #[arg(long, value_name = "FUNCTION")]
    remove: Vec<String>,
    /// Instrument exactly these functions
    #[arg(long, value_name = "FUNCTION")]
    only: Vec<String>,
}

impl TransformArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        let options = Options::new().blocking(&self.blocking);
        Ok(options.add_functions(&self.add).remove_functions(&self.remove).only_functions(&self.only))
    }
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let input = files::read(&args.input)?;
    let output = wasm_fermata::transform(&input, &args.transform.options()?)
        .with_context(|| args.input.display().to_string())?;
    terminal::warnings(&output.report.warnings);
    files::write(&args.output, &output.wasm)?;
    Ok(ExitCode::SUCCESS)
}

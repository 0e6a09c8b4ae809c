//! `fermata explain`: why one function can suspend, or what makes a whole module grow.

mod dot;
mod json;
mod summary;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::{Explanation, FunctionInfo};

use crate::instrument::TransformArgs;
use crate::{files, progress, terminal};
use summary::Summary;

const EXAMPLES: &str = "\
Examples:
  fermata explain app.wasm
  fermata explain app.wasm printf --blocking 'wasi_snapshot_preview1.fd_*'
  fermata explain app.wasm 'parse_*' --format json
  fermata explain app.wasm main --format dot | dot -Tsvg > main.svg";

/// Say why a function can suspend, or what causes the most instrumentation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// The module before instrumentation, as .wasm or .wat
    module: PathBuf,
    /// A name, which may have * wildcards, an export or an index; without it, summarise the module
    function: Option<String>,
    /// How to write the answer
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// How many rows each table of the summary has
    #[arg(long, value_name = "ROWS", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    transform: TransformArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// A graph for Graphviz
    Dot,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let input = files::read(&args.module, files::MODULE)?;
    let options = args.transform.options()?;
    let module = || args.module.display().to_string();
    let explanation = wasm_fermata::explain(&input, &options).with_context(module)?;
    terminal::warnings(explanation.warnings());

    let summary = || {
        let output = progress::during(options.clone(), |options| wasm_fermata::transform(&input, options));
        output.map(|output| Summary::new(&explanation, &output.report, args.top)).with_context(module)
    };
    let functions = args.function.as_deref().map(|query| find(&explanation, query)).transpose()?;
    let answer = match (functions, args.format) {
        (Some(functions), Format::Text) => text::functions(&explanation, &functions),
        (Some(functions), Format::Json) => json::functions(&explanation, &functions),
        (Some(functions), Format::Dot) => dot::chains(&explanation, &functions),
        (None, Format::Text) => text::summary(&summary()?),
        (None, Format::Json) => json::summary(&summary()?),
        (None, Format::Dot) => dot::module(&explanation),
    };
    files::print(answer.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn find<'e>(explanation: &'e Explanation, query: &str) -> anyhow::Result<Vec<&'e FunctionInfo>> {
    let functions = explanation.find(query);
    if functions.is_empty() {
        let help =
            "it may have been inlined, or its name stripped; try a wildcard such as '*parse*', an export or an index";
        return Err(terminal::mistake(format!("the module has no function `{query}`"), help));
    }
    Ok(functions)
}

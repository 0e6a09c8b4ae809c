//! Stands between emcc and Binaryen's `wasm2js`, which cannot take the multi-value that instrumentation adds.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::Options;

use crate::binaryen::Binaryen;
use crate::files::{self, MODULE};
use crate::{setup, terminal};

pub struct Args {
    wasm2js: PathBuf,
    arguments: Vec<OsString>,
}

pub fn parse(program: &Path, arguments: &[OsString]) -> anyhow::Result<Args> {
    let binaryen = setup::binaryen_behind(program)?.ok_or_else(|| {
        let help = "run Binaryen's wasm2js, or give emcc a directory from `fermata setup emscripten`";
        terminal::mistake("fermata stands in for wasm2js only when emcc calls it", help)
    })?;
    Ok(Args {
        wasm2js: binaryen.wasm_opt.with_file_name(format!("wasm2js{EXE_SUFFIX}")),
        arguments: arguments.to_vec(),
    })
}

pub fn main(Args { wasm2js, mut arguments }: Args) -> anyhow::Result<ExitCode> {
    let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
    // emcc joins each value to its flag.
    if let Some(input) = arguments.iter_mut().find(|argument| !argument.as_encoded_bytes().starts_with(b"-")) {
        let options = Options::new().instrument(false).strip_debug(true).for_wasm2js(true);
        let output = wasm_fermata::transform(&files::read(input.as_ref(), MODULE)?, &options);
        let output = output.with_context(|| input.display().to_string())?;
        *input = directory.path().join("module.wasm").into();
        fs::write(input, output.wasm).context("cannot write a temporary file")?;
    }
    let status = Binaryen::command(&wasm2js).args(arguments).status();
    let status = status.with_context(|| format!("cannot run {}", wasm2js.display()))?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

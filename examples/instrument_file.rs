//! Instruments a file as a build tool would, and says why each function needed it.
//!
//!     cargo run --example instrument_file -- app.wasm out.wasm env.sleep

use std::error::Error;

use wasm_fermata::{OptLevel, Options};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, input, output, blocking @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: instrument_file INPUT OUTPUT [BLOCKING_IMPORT]...".into());
    };
    let options = Options::new().blocking(blocking).level(OptLevel::O2);
    let transformed = wasm_fermata::transform(&std::fs::read(input)?, &options)
        .map_err(|error| format!("{error}; {}", error.help()))?;

    // Names come from the module, so they are escaped before they reach a terminal.
    for warning in &transformed.report.warnings {
        eprintln!("warning: {}", warning.to_string().escape_debug());
    }
    for function in &transformed.report.instrumented {
        println!("{}", format!("{}: {}", function.name, function.cause).escape_debug());
    }
    Ok(std::fs::write(output, transformed.wasm)?)
}

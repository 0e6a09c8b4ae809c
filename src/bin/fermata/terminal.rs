//! Messages on stderr. Names from a module pass through here, so control characters are escaped.

use std::io::Write;

use wasm_fermata::Warning;

/// A mistake in how the command was called, and its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    message: String,
    help: &'static str,
}

pub fn mistake(message: impl Into<String>, help: &'static str) -> anyhow::Error {
    Mistake { message: message.into(), help }.into()
}

/// Text that cannot move the cursor, change colours or start a line of its own.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Prints one line. If stderr is closed, there is nowhere to say so.
pub fn line(text: &str) {
    _ = writeln!(std::io::stderr(), "{}", printable(text));
}

pub fn error(error: &anyhow::Error) {
    let message = format!("error: {error:#}");
    let cause = error.downcast_ref::<wasm_fermata::Error>();
    match cause {
        // This one quotes the line of the mistake, and points at it from below.
        Some(wasm_fermata::Error::Text { .. }) => message.lines().for_each(line),
        _ => line(&message),
    }
    let of_mistake = || error.downcast_ref::<Mistake>().map(|mistake| mistake.help.to_owned());
    if let Some(help) = cause.map(wasm_fermata::Error::help).or_else(of_mistake) {
        line(&format!("help: {help}"));
    }
}

pub fn warnings(warnings: &[Warning]) {
    for warning in warnings {
        let label = if warning.is_note() { "note" } else { "warning" };
        line(&format!("{label}: {warning}"));
    }
}

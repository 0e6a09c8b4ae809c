//! Messages on stderr. Names from a module pass through here, so control characters are escaped.

use std::io::Write;

use wasm_fermata::{Mistake, Warning};

pub fn mistake(message: impl Into<String>, help: &'static str) -> anyhow::Error {
    Mistake::new(message, help).into()
}

/// Whether a character can move the cursor, change colours, start a line or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    let directs_text =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || directs_text
}

pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Prints one line. If stderr is closed, there is nowhere to say so.
pub fn line(text: &str) {
    _ = writeln!(std::io::stderr(), "{}", printable(text));
}

pub fn error(error: &anyhow::Error) {
    let message = format!("error: {error:#}");
    let origin = origin(error);
    let cause = origin.downcast_ref::<wasm_fermata::Error>();
    // A mistake in the text format ends with an excerpt, of several lines.
    let excerpt = message.rfind("\n     --> ").filter(|_| matches!(cause, Some(wasm_fermata::Error::Text { .. })));
    let (headline, excerpt) = message.split_at(excerpt.unwrap_or(message.len()));
    line(headline);
    excerpt.lines().skip(1).for_each(line);
    let of_mistake = || origin.downcast_ref::<Mistake>().map(|mistake| mistake.help.to_owned());
    if let Some(help) = cause.map(wasm_fermata::Error::help).or_else(of_mistake) {
        line(&format!("help: {help}"));
    }
}

/// The error that knows the remedy, which the driver may have wrapped.
fn origin(error: &anyhow::Error) -> &(dyn std::error::Error + 'static) {
    #[cfg(feature = "run")]
    match error.downcast_ref() {
        Some(wasm_fermata::host::Error::Transform(cause)) => return cause,
        Some(wasm_fermata::host::Error::Mistake(mistake)) => return mistake,
        _ => {}
    }
    error.chain().find(|cause| cause.is::<wasm_fermata::Error>() || cause.is::<Mistake>()).unwrap_or(error.as_ref())
}

pub fn warnings(warnings: &[Warning]) {
    for warning in warnings {
        let label = if warning.is_note() { "note" } else { "warning" };
        line(&format!("{label}: {warning}"));
    }
}

//! Messages on stderr. Names from a module pass through here, so control characters are escaped.

use wasm_fermata::Warning;

/// Text that cannot move the cursor, change colours or start a line of its own.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn error(error: &anyhow::Error) {
    eprintln!("error: {}", printable(&format!("{error:#}")));
    if let Some(cause) = error.downcast_ref::<wasm_fermata::Error>() {
        eprintln!("help: {}", printable(&cause.help()));
    }
}

pub fn warnings(warnings: &[Warning]) {
    for warning in warnings {
        let label = if warning.is_note() { "note" } else { "warning" };
        eprintln!("{label}: {}", printable(&warning.to_string()));
    }
}

//! Lists of names, as they are written in an argument or in a file.

use std::io;
use std::path::Path;

use crate::Mistake;

/// C++ operators whose brackets do not pair up, the longer ones first.
const OPERATORS: [&str; 7] = ["<=>", "<<", ">>", "<", ">", "->*", "->"];

/// The entries of a list, or of the file that `@FILE` names, which `read` fetches.
pub fn list_entries(list: &str, read: impl FnOnce(&Path) -> io::Result<String>) -> Result<Vec<String>, Mistake> {
    let Some(path) = list.strip_prefix('@') else { return Ok(split(list)) };
    let help = "give the path of a text file, saved as UTF-8";
    let text = read(path.as_ref())
        .map_err(|error| Mistake::new(format!("cannot read the list file {path}: {error}"), help))?;
    Ok(split(text.trim_start_matches('\u{feff}')))
}

fn split(list: &str) -> Vec<String> {
    let entries = list.split(['\n', '\r']).flat_map(split_line).map(str::trim);
    entries.filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}

/// Splits on the commas outside brackets, since those inside are part of a C++ or Rust name.
fn split_line(line: &str) -> Vec<&str> {
    let mut entries = Vec::new();
    let (mut start, mut depth, mut operator_end) = (0, 0usize, 0);
    for (at, character) in line.char_indices() {
        let (before, rest) = line.split_at(at);
        if before.ends_with("operator") {
            operator_end = at + OPERATORS.iter().find(|symbol| rest.starts_with(**symbol)).map_or(0, |s| s.len());
        }
        match character {
            _ if at < operator_end => {}
            '>' if before.ends_with('-') => {}
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => {
                entries.push(&line[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    entries.push(&line[start..]);
    entries
}

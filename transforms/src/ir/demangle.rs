//! Turns the symbols of Rust and C++ into the names that their authors wrote.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// Symbols refer back to their own parts, so a name can double in length with every few bytes.
const MOST_GROWTH: usize = 200;

/// A symbol whose name would be out of proportion is left as it is.
pub fn demangle(symbol: &str) -> String {
    let mut name = Bounded { text: String::new(), limit: symbol.len() * MOST_GROWTH };
    let written = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => write!(name, "{rust:#}").ok(),
        // Without the prefix, a C function named `f` would be read as the type `float`.
        Err(_) if !symbol.starts_with("_Z") => None,
        Err(_) => {
            Symbol::new(symbol).ok().and_then(|cpp| cpp.structured_demangle(&mut name, &DemangleOptions::new()).ok())
        }
    };
    written.map_or_else(|| symbol.to_owned(), |()| name.text)
}

struct Bounded {
    text: String,
    limit: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.text.push_str(more);
        if self.text.len() > self.limit { Err(fmt::Error) } else { Ok(()) }
    }
}

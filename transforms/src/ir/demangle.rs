//! Turns the symbols of Rust and C++ into the names that their authors wrote.

use cpp_demangle::{DemangleOptions, Symbol};

pub fn demangle(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C function named `f` would be read as the type `float`.
    let cpp = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    cpp.and_then(|cpp| cpp.demangle_with_options(&DemangleOptions::new()).ok()).unwrap_or_else(|| symbol.to_owned())
}

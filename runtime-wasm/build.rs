//! Assembles the files of core/ into one module.
//!
//! The text format has no constants, so `@name` stands for an offset or a number from `core/layout.txt`.

use std::collections::HashMap;
use std::path::Path;
use std::{env, fs};

const PARTS: [&str; 8] = ["imports", "tasks", "waits", "timers", "descriptors", "libc", "stack", "stop"];

fn main() {
    println!("cargo::rerun-if-changed=core");
    let read = |name: &str| fs::read_to_string(Path::new("core").join(name)).expect("a file of the core");
    let layout = read("layout.txt");
    let entries = layout.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace);
    let constants: HashMap<_, _> = entries.filter_map(|mut words| words.next().zip(words.next())).collect();

    let source = PARTS.map(|part| read(&format!("{part}.wat"))).concat();
    let mut pieces = source.split('@');
    let mut text = format!("(module {}", pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '.');
        let name = &piece[..piece.len() - rest.len()];
        text += constants.get(name).unwrap_or_else(|| panic!("core/layout.txt does not define `{name}`"));
        text += rest;
    }
    let binary = wat::parse_str(text + ")").unwrap_or_else(|error| panic!("{error}"));
    let directory = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&directory).join("core.wasm"), binary).expect("a writable OUT_DIR");
}

//! Assembles the files of core/ into one module, and each of side-table/ into one of its own.
//!
//! The text format has no constants, so `@name` stands for an offset or a number from `core/layout.txt`.

use std::collections::HashMap;
use std::path::Path;
use std::{env, fs};

const CORE: &str =
    "imports tasks dispatch buffers cuts waits timers descriptors libc output host threads heap seeds stack stop";

fn main() {
    println!("cargo::rerun-if-changed=core");
    println!("cargo::rerun-if-changed=side-table");
    let read = |path: &str| fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let write = |name: &str, contents: &[u8]| {
        let directory = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
        fs::write(Path::new(&directory).join(name), contents).expect("a writable OUT_DIR");
    };
    let layout = read("core/layout.txt");
    let entries = layout.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace);
    let constants: HashMap<_, _> = entries.filter_map(|mut words| words.next().zip(words.next())).collect();

    write(
        "core.wasm",
        &assemble(&String::from_iter(CORE.split(' ').map(|part| read(&format!("core/{part}.wat")))), &constants),
    );
    for name in ["slots", "references"] {
        write(&format!("{name}.wasm"), &assemble(&read(&format!("side-table/{name}.wat")), &constants));
    }
    write("stack_reserve.rs", constants["STACK_RESERVE"].as_bytes());
}

fn assemble(source: &str, constants: &HashMap<&str, &str>) -> Vec<u8> {
    let mut pieces = source.split('@');
    let mut text = format!("(module {}", pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '.');
        let name = &piece[..piece.len() - rest.len()];
        text += constants.get(name).unwrap_or_else(|| panic!("core/layout.txt does not define `{name}`"));
        text += rest;
    }
    wat::parse_str(text + ")").unwrap_or_else(|error| panic!("{error}"))
}

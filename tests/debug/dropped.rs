//! What cannot be rewritten is dropped with a warning, and never left stale.

use std::env;

use fermata_testkit::{Clang, tempdir};
use wasm_encoder::Encode;
use wasm_fermata::{OptLevel, Options, Output, transform};

use crate::debug::guests;
use crate::debug::sections::{custom, dwarf, with_custom};

#[track_caller]
fn assert_warns(output: &Output, text: &str) {
    let warnings: Vec<_> = output.report.warnings.iter().map(ToString::to_string).collect();
    assert!(matches!(&warnings[..], [warning] if warning.contains(text)), "{warnings:?}");
}

#[track_caller]
fn assert_loses_dwarf(input: &[u8], reason: &str) {
    let output = transform(input, &Options::new()).unwrap();
    assert_warns(&output, reason);
    assert_eq!(dwarf(&output.wasm), []);
}

/// A small module that owes nothing to libc.
fn small(flags: &[&str]) -> Vec<u8> {
    let source = r#"
        struct Pair { int first, second; } pair;
        __attribute__((import_name("pause"))) int pause(int);
        __attribute__((noinline)) static int scaled(int x) { return x * pair.second; }
        __attribute__((export_name("run"))) int run(int n) {
          for (int i = 1; i < n; i++) { int step = pause(i); pair.first += scaled(step) + pause(step); }
          return pair.first;
        }"#;
    Clang::cxx().args(["-O2", "-nostdlib", "-Wl,--no-entry"]).args(flags).source("small.cpp", source).build()
}

#[test]
fn truncated_dwarf() {
    let input = guests::c(&["-g"]);
    let info = custom(&input, ".debug_info").unwrap();
    assert_loses_dwarf(&with_custom(&input, ".debug_info", &info[..info.len() - 9]), "malformed");
}

#[test]
fn type_units() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        assert_loses_dwarf(&small(&[version, "-fdebug-types-section"]), "-fdebug-types-section");
    }
}

#[test]
fn split_dwarf() {
    let directory = tempdir().unwrap();
    let prefix = format!("{}/", directory.path().display());
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        assert_loses_dwarf(&small(&[version, "-gsplit-dwarf", "-dumpdir", &prefix]), "-gsplit-dwarf");
    }
}

#[test]
fn entries_nested_beyond_the_limit() {
    let nested = |depth: usize| {
        // A unit and a lexical block, each with children and without attributes.
        let abbreviations = [1, 0x11, 1, 0, 0, 2, 0x0b, 1, 0, 0, 0];
        let unit = [vec![4, 0, 0, 0, 0, 0, 4, 1], vec![2; depth], vec![0; depth + 1]].concat();
        let info = [&(unit.len() as u32).to_le_bytes()[..], &unit].concat();
        with_custom(&with_custom(&small(&[]), ".debug_abbrev", &abbreviations), ".debug_info", &info)
    };
    assert_eq!(transform(&nested(1000), &Options::new()).unwrap().report.warnings, []);
    assert_loses_dwarf(&nested(100_000), "nested more than 1000 deep");
}

#[test]
fn macros_go_and_the_rest_stays() {
    let output = transform(&small(&["-gdwarf-4", "-fdebug-macro"]), &Options::new()).unwrap();
    assert_warns(&output, ".debug_macinfo");
    assert!(custom(&output.wasm, ".debug_macinfo").is_none() && custom(&output.wasm, ".debug_line").is_some());
}

#[test]
fn links_to_other_files_go_only_if_code_moves() {
    let mut url = Vec::new();
    "module.debug".encode(&mut url);
    for (section, warning) in [("external_debug_info", "DWARF in another file"), ("sourceMappingURL", "source map")] {
        let input = with_custom(&small(&[]), section, &url);
        let moved = transform(&input, &Options::new()).unwrap();
        assert_warns(&moved, warning);
        assert_eq!(custom(&moved.wasm, section), None);

        let first = transform(&small(&[]), &Options::new().instrument(false)).unwrap().wasm;
        let unmoved = transform(&with_custom(&first, section, &url), &Options::new().instrument(false)).unwrap();
        assert_eq!(custom(&unmoved.wasm, section), Some(&url[..]));
    }
}

#[test]
fn stripping_is_silent() {
    let input = with_custom(&small(&["-g"]), "sourceMappingURL", b"\x01a");
    let output = transform(&input, &Options::new().strip_debug(true)).unwrap();
    assert_eq!(output.report.warnings, []);
    assert!(dwarf(&output.wasm).is_empty() && custom(&output.wasm, "sourceMappingURL").is_none());
    assert!(custom(&output.wasm, "name").is_some());
}

/// `FERMATA_DWARF_CASES` makes it longer.
#[test]
fn corrupt_dwarf_never_stops_the_build() {
    let cases = env::var("FERMATA_DWARF_CASES").map_or(1000, |cases| cases.parse().unwrap());
    let inputs = [small(&["-gdwarf-4"]), small(&["-gdwarf-5"])];
    let mut dropped = 0;
    for seed in 0..cases {
        let mut random = fastrand::Rng::with_seed(seed);
        let input = random.choice(&inputs).unwrap();
        let (name, data) = random.choice(dwarf(input)).unwrap();
        let mut data = data.to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..data.len());
            data[at] = [0, 0xff, random.u8(..32), random.u8(..)][random.usize(..4)];
        }
        let level = random.choice([OptLevel::O0, OptLevel::O3]).unwrap();
        let output = transform(&with_custom(input, name, &data), &Options::new().level(level)).unwrap();
        let is_gone = dwarf(&output.wasm).is_empty();
        assert_eq!(is_gone, !output.report.warnings.is_empty(), "seed {seed}");
        dropped += u64::from(is_gone);
    }
    assert!(0 < dropped && dropped < cases);
}

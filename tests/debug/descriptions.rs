//! Sections that describe the whole module describe the output.

use wasm_fermata::{Options, Output, transform};

use crate::debug::sections::{custom, with_custom};

const MODULE: &str = r#"(module
    (import "env" "pause" (func $pause))
    (memory 1)
    (func (export "run") (param externref) (result externref) (call $pause) (local.get 0)))"#;

fn transformed(section: &str, data: &[u8], options: &Options) -> Output {
    transform(&with_custom(&wat::parse_str(MODULE).unwrap(), section, data), options).unwrap()
}

#[test]
fn target_features_gain_what_is_added() {
    let output = transformed("target_features", b"\x01+\x08sign-ext", &Options::new().secondary_memory(1));
    let features = String::from_utf8_lossy(custom(&output.wasm, "target_features").unwrap());
    for feature in ["sign-ext", "multimemory", "reference-types"] {
        assert!(features.contains(feature), "{features:?}");
    }
}

#[test]
fn the_build_id_follows_the_output() {
    let old = b"\x08previous";
    let id = |options| custom(&transformed("build_id", old, &options).wasm, "build_id").unwrap().to_vec();
    let new = id(Options::new());
    assert!(new != old && new == id(Options::new()) && new != id(Options::new().secondary_memory(1)));
}

#[test]
fn unknown_code_metadata_is_dropped_with_a_warning() {
    let output = transformed("metadata.code.heat", &[1, 1, 1, 1, 1, 9], &Options::new());
    assert_eq!(custom(&output.wasm, "metadata.code.heat"), None);
    assert!(output.report.warnings.iter().any(|warning| warning.to_string().contains("metadata.code.heat")));
}

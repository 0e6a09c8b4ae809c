//! Source maps, as Node reads them.

use std::fs;
use std::process::Command;

use fermata_testkit::{run, run_with_input, tempdir, tools};
use wasm_fermata::{Options, transform};
use wasmparser::Operator;

use crate::debug::every_way;
use crate::debug::sections::{bodies, custom};

/// Each constant from 7000 on is mapped to the line that it names, and so is what follows it.
const MODULE: &str = r#"(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory 1)
  (func $unused (result i32) (i32.const 7001))
  (func $thin (param i32) (result i32) (call $pause (i32.xor (local.get 0) (i32.const 7002))))
  (func (export "unmapped") (param i32) (result i32) (i32.div_s (local.get 0) (local.get 0)))
  (func (export "run") (param $n i32) (result i32)
    (loop $again
      (local.set $n (call $thin (i32.mul (local.get $n) (i32.const 7003))))
      (if (i32.mul (local.get $n) (i32.const 7004))
        (then (local.set $n (call $pause (i32.mul (local.get $n) (i32.const 7005))))))
      (br_if $again (i32.mul (local.get $n) (i32.const 7006))))
    (i32.mul (local.get $n) (i32.const 7007))))"#;

/// The offset and value of each constant that names a line.
fn marks(wasm: &[u8]) -> Vec<(usize, i32)> {
    let mark = |(operator, offset)| match operator {
        Operator::I32Const { value: line @ 7000..8000 } => Some((offset, line)),
        _ => None,
    };
    bodies(wasm).into_iter().flat_map(|body| body.instructions).filter_map(mark).collect()
}

fn vlq(value: i32) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut rest, mut text) = ((value.unsigned_abs() << 1 | u32::from(value < 0)) as usize, String::new());
    while rest >= 32 {
        text.push(DIGITS[rest % 32 + 32].into());
        rest /= 32;
    }
    text.push(DIGITS[rest].into());
    text
}

fn input() -> (Vec<u8>, String) {
    let wasm = wat::parse_str(MODULE).unwrap();
    let mut previous = (0, 0);
    let segment = |(offset, line): (usize, i32)| {
        let (last_offset, last_line) = std::mem::replace(&mut previous, (offset, line));
        [(offset - last_offset) as i32, 0, line - last_line, 0].map(vlq).concat()
    };
    let mappings = marks(&wasm).into_iter().map(segment).collect::<Vec<_>>().join(",");
    let fields = r#""version": 3, "sourceRoot": "src", "sources": ["a.c"], "sourcesContent": ["text"], "names": []"#;
    (wasm, format!("{{\r\n{fields},\r\n\"mappings\": \"{mappings}\"}}\r\n"))
}

/// The source and line at each offset, or `undefined`.
fn look_up(map: &[u8], offsets: impl IntoIterator<Item = usize>) -> Vec<String> {
    let script = r#"
        const json = JSON.parse(fs.readFileSync(0, "utf8"));
        // Node only sees that a segment has no source if a separator follows it.
        const map = new (require("module").SourceMap)({ ...json, mappings: `${json.mappings};` });
        for (const offset of process.argv.slice(1)) {
          const { originalSource, originalLine } = map.findEntry(0, Number(offset));
          console.log(originalSource && `${originalSource}:${originalLine}`);
        }"#;
    let offsets = offsets.into_iter().map(|offset| offset.to_string());
    let answers = run_with_input(tools::node().args(["--eval", script]).args(offsets), map).success();
    answers.stdout.lines().map(str::to_owned).collect()
}

fn assert_describes(map: &[u8], wasm: &[u8], way: &str) {
    let marks = marks(wasm);
    assert!(marks.len() >= 6, "{way}");
    let expected: Vec<_> = marks.iter().map(|(_, line)| format!("a.c:{line}")).collect();
    assert_eq!(look_up(map, marks.iter().map(|&(offset, _)| offset)), expected, "{way}");
}

#[test]
fn each_instruction_keeps_its_line() {
    let (wasm, map) = input();
    for (way, options) in every_way() {
        let output = transform(&wasm, &options.source_map(&*map)).unwrap();
        assert_describes(&output.source_map.unwrap(), &output.wasm, &way);
    }
}

#[test]
fn added_and_unmapped_functions_have_no_line() {
    let (wasm, map) = input();
    let output = transform(&wasm, &Options::new().source_map(map)).unwrap();
    let bodies = bodies(&output.wasm);
    let last_bytes = [&bodies[2]].into_iter().chain(&bodies[4..]).map(|body| body.range.end - 1);
    let lines = look_up(&output.source_map.unwrap(), last_bytes);
    assert!(lines.len() > 5 && lines.iter().all(|line| line == "undefined"), "{lines:?}");
}

#[test]
fn the_rest_of_the_map_stays_and_a_byte_order_mark_changes_nothing() {
    let (wasm, map) = input();
    let rewrite = |map: String| transform(&wasm, &Options::new().source_map(map)).unwrap().source_map.unwrap();
    let marked = String::from_utf8(rewrite(format!("\u{feff}{map}"))).unwrap();
    assert_eq!(marked.as_bytes(), rewrite(map));
    for field in [r#""sourceRoot":"src""#, r#""sources":["a.c"]"#, r#""sourcesContent":["text"]"#] {
        assert!(marked.contains(field), "{marked}");
    }
}

#[test]
fn what_is_not_a_map_of_a_binary_is_an_error() {
    let (wasm, _) = input();
    let of_text = r#"{"version": 3, "sources": ["a.js"], "names": [], "mappings": "AAAA;AACA"}"#;
    for map in ["", "not json", r#"{"version": 3, "sources": [], "mappings": "AAAA"}"#, of_text] {
        let error = transform(&wasm, &Options::new().source_map(map)).err().unwrap_or_else(|| panic!("{map} passed"));
        assert!(error.to_string().contains("source map cannot be read"), "{error}");
    }
}

#[test]
fn a_map_of_something_else_gets_a_warning() {
    let (wasm, _) = input();
    for map in ["{}", r#"{"version": 3, "sources": ["a.js"], "names": [], "mappings": "AAAA"}"#] {
        let warnings = transform(&wasm, &Options::new().source_map(map)).unwrap().report.warnings;
        assert!(warnings[0].to_string().contains("describes none of"), "{warnings:?}");
    }
}

#[test]
fn through_the_command_line() {
    let (wasm, map) = input();
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("in.wasm"), wasm).unwrap();
    fs::write(directory.path().join("in.map"), map).unwrap();
    let line = "opt in.wasm --asyncify -O2 -o out.wasm \
        --input-source-map in.map --output-source-map out.map --output-source-map-url maps/out.map";
    run(Command::new(env!("CARGO_BIN_EXE_fermata")).args(line.split(' ')).current_dir(&directory)).success();
    let [wasm, map] = ["out.wasm", "out.map"].map(|name| fs::read(directory.path().join(name)).unwrap());
    assert_describes(&map, &wasm, "opt");
    assert_eq!(custom(&wasm, "sourceMappingURL"), Some(&b"\x0cmaps/out.map"[..]));
}

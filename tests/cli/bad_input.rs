//! Each kind of bad input gets its cause and a remedy, exit code 1, and no change to the output.

use fermata_testkit::Clang;

use crate::cli::sandbox::{APP, Sandbox, assert_lacks, assert_mentions};

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, expected: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("bad.wasm", input);
    sandbox.write("out.wasm", "the old output");
    let files = sandbox.file_count();
    for command in ["fermata instrument", "wasm-opt --asyncify --no-validation"] {
        let message = sandbox.fails(&format!("{command} bad.wasm -o out.wasm"));
        assert_mentions(&message, &["bad.wasm", "\nhelp: "]);
        assert_mentions(&message, expected);
        assert_eq!(sandbox.read("out.wasm"), b"the old output");
        assert_eq!(sandbox.file_count(), files);
    }
}

#[test]
fn an_empty_file() {
    assert_refused("", &["empty"]);
}

#[test]
fn a_truncated_file() {
    let binary = wat::parse_str(APP).unwrap();
    for length in [2, 6, 40] {
        assert_refused(&binary[..length], &["unexpected end", "offset 0x"]);
    }
}

#[test]
fn an_invalid_function() {
    let binary = wat::parse_str("(module (func (result i32) i64.const 1))").unwrap();
    assert_refused(&binary, &["type mismatch", &format!("offset {:#x}", binary.len() - 1)]);
    assert_refused("(module (func $wrong (result i32) i64.const 1))", &["in `wrong`: type mismatch"]);
}

#[test]
fn a_mistake_in_the_text_format() {
    assert_refused("(module\n  (func i32.frobnicate))", &[":2:9", "\n    2 |   (func i32.frobnicate))"]);
}

#[test]
fn a_file_of_another_kind() {
    assert_refused(b"\x7fELF\x02\x01\x01\xff", &["not WebAssembly"]);
}

#[test]
fn a_component() {
    assert_refused(b"\0asm\x0d\0\x01\0", &["component"]);
}

#[test]
fn an_object_file() {
    assert_refused(Clang::c().arg("-c").source("unit.c", "int one(void) { return 1; }").build(), &["relocatable"]);
}

#[test]
fn an_instrumented_module() {
    let sandbox = Sandbox::new();
    sandbox.sh("fermata instrument app.wat -o once.wasm").success();
    assert_refused(sandbox.read("once.wasm"), &["already instrumented"]);
}

#[test]
fn a_result_beyond_the_limits_of_engines() {
    // The function needs all the locals that it may have, and one more for the value under the call.
    let each = |code: &str| (0..50_000).map(|local| code.replace('#', &local.to_string())).collect::<String>();
    let module = format!(
        r#"(module
            (import "env" "next" (func $next (result f64)))
            (func $crowded (export "run") (result f64) (local {}) {} (f64.add (call $next) (call $next)) {}))"#,
        "f32 ".repeat(50_000),
        each("(local.set # (f32.const 1))"),
        each("(drop (local.get #))"),
    );
    assert_refused(module, &["`crowded`", "locals", "50000"]);
}

#[test]
fn a_missing_file() {
    assert_mentions(&Sandbox::new().fails("fermata instrument absent.wasm -o out.wasm"), &["cannot read absent.wasm"]);
}

#[test]
fn names_cannot_control_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("sly.wat", r#"(module (import "a" "b" (func)) (func (@name "\1b[2J\0aerror: forged") call 0))"#);
    for command in ["fermata instrument -v", "wasm-opt --asyncify -pa asyncify-verbose"] {
        let said = sandbox.sh(&format!("{command} sly.wat -o out.wasm 2>&1")).success().stdout;
        assert_mentions(&said, &["forged"]);
        assert_lacks(&said, &["\x1b", "\nerror"]);
    }
    sandbox.write("slyer.wat", r#"(module (func (call $"\0aerror: forged")))"#);
    assert_lacks(&sandbox.fails("fermata instrument slyer.wat -o out.wasm"), &["\nerror"]);
    sandbox.write("wide.wat", r#"(module (func (@name "\u{9b}2J\u{202e}")))"#);
    for format in ["text", "json", "dot"] {
        let said = sandbox.sh(&format!("fermata explain wide.wat 0 --format {format}")).success().stdout;
        assert_mentions(&said, &["2J"]);
        assert_lacks(&said, &["\u{9b}", "\u{202e}"]);
    }
}

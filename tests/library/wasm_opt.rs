//! wasm-opt's command line, parsed without a process or a file.

use std::io::ErrorKind::NotFound;

use wasm_fermata::wasm_opt::{self, CommandLine, ParseError};
use wasm_fermata::{Mistake, Options, transform};

const APP: &str = r#"(module
    (import "env" "sleep" (func $sleep))
    (import "env" "log" (func $log))
    (memory (export "memory") 1)
    (table funcref (elem $nap))
    (func $nap (call $sleep))
    (func $report (call $log))
    (func $dispatch (export "dispatch") (call_indirect (i32.const 0)))
    (func $main (export "main") (call $nap) (call $report)))"#;

fn parse(line: &str) -> Result<CommandLine, ParseError> {
    wasm_opt::parse("wasm-opt", &line.split(' ').map(Into::into).collect::<Vec<_>>())
}

fn options(keys: &str) -> Result<Options, Mistake> {
    let arguments: String = keys.split(' ').map(|key| format!(" --pass-arg=asyncify-{key}")).collect();
    let command = parse(&format!("absent.wasm --asyncify{arguments}")).unwrap();
    command.options(|file| {
        if file == "list.txt" { Ok("\u{feff}report\r\n\r\n dispatch \r\n".into()) } else { Err(NotFound.into()) }
    })
}

#[test]
fn pass_arguments_choose_the_functions() {
    let instrumented = |keys: &str| -> Vec<_> {
        let report = transform(APP.as_bytes(), &options(keys).unwrap()).unwrap().report;
        report.instrumented.into_iter().map(|function| function.name).collect()
    };
    assert_eq!(instrumented("imports@"), ["nap", "report", "dispatch", "main"]);
    assert_eq!(instrumented("imports@env.sleep imports@env.log"), ["report", "main"]);
    assert_eq!(instrumented("ignore-imports"), [""; 0]);
    assert_eq!(instrumented("ignore-imports imports@env.l*"), ["report", "main"]);
    assert_eq!(instrumented("ignore-indirect"), ["nap", "report", "main"]);
    for key in ["removelist", "blacklist"] {
        assert_eq!(instrumented(&format!("{key}@report,dispatch")), ["nap", "main"]);
    }
    assert_eq!(instrumented("removelist@@list.txt"), ["nap", "main"]);
    for key in ["onlylist", "whitelist"] {
        assert_eq!(instrumented(&format!("{key}@nap")), ["nap"]);
    }
}

#[test]
fn what_is_missing_is_named() {
    for flag in ["--flatten", "--strip-eh", "-O9", "--disable-multivalu"] {
        let Err(ParseError::Unsupported(mistake)) = parse(&format!("app.wat {flag}")) else { panic!("{flag}") };
        assert!(mistake.to_string().contains(&format!("`{flag}`")), "{mistake}");
    }
    for (keys, expected) in [
        ("removlist@main", "`asyncify-removlist`"),
        ("addlist@@absent.txt", "cannot read the list file absent.txt"),
        ("addlist", "needs a value"),
        ("import-globals export-globals", "cannot be combined"),
        ("in-secondary-memory secondary-memory-size@big", "`big`"),
    ] {
        assert!(options(keys).unwrap_err().to_string().contains(expected), "{keys}");
    }
}

#[test]
fn help_and_malformed_lines_come_back_as_values() {
    for (line, code, text) in [("--help", 0, "Usage: wasm-opt"), ("--version", 0, "version 132"), ("-g", 2, "<INPUT>")]
    {
        let Err(ParseError::Usage(usage)) = parse(line) else { panic!("{line}") };
        assert!(usage.exit_code() == code && usage.to_string().contains(text), "{usage}");
    }
}

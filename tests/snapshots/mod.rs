//! What each pass does to a small module, as text that a reviewer can read.
//!
//! Each `NAME.wat` below this folder starts with its command, and `NAME.out` holds what that gives:
//!
//! ```wat
//! ;; fermata opt --asyncify -O2
//! ;; show: $run import
//! ```
//!
//! `show` keeps only the fields with those names or keywords. `FERMATA_BLESS=1` rewrites the expected files.

mod listing;

use std::process::Command;
use std::{env, fs};

use fermata_testkit::anyhow::{Context, Result, ensure};
use fermata_testkit::{files_under, tools};

#[test]
fn generated_code_is_as_recorded() {
    let bless = env::var_os("FERMATA_BLESS").is_some();
    let root = tools::repository("tests/snapshots");
    let inputs = files_under(&root, "wat");
    assert!(!inputs.is_empty());

    let mut problems = Vec::new();
    for input in &inputs {
        let path = input.with_extension("out");
        match (snapshot(&fs::read_to_string(input).unwrap()), fs::read_to_string(&path)) {
            (Err(error), _) => problems.push(format!("{}: {error:#}", input.display())),
            (Ok(actual), Ok(expected)) if actual.lines().eq(expected.lines()) => {}
            (Ok(actual), _) if bless => fs::write(path, actual).unwrap(),
            (Ok(actual), Ok(expected)) => {
                problems.push(format!("{} is stale {}", path.display(), first_difference(&expected, &actual)));
            }
            (Ok(_), Err(error)) => problems.push(format!("{}: {error}", path.display())),
        }
    }
    for orphan in files_under(&root, "out").into_iter().filter(|path| !inputs.contains(&path.with_extension("wat"))) {
        if bless {
            fs::remove_file(orphan).unwrap();
        } else {
            problems.push(format!("{} has no input", orphan.display()));
        }
    }
    assert!(problems.is_empty(), "{}\n\nRun again with FERMATA_BLESS=1, and read `git diff`.", problems.join("\n"));
}

fn snapshot(input: &str) -> Result<String> {
    let header = |prefix| input.lines().find_map(|line| line.strip_prefix(prefix)).map(str::split_whitespace);
    let arguments: Vec<_> = header(";; fermata opt").context("there is no line `;; fermata opt ...`")?.collect();
    let (wasm, warnings) = run(input, &arguments)?;
    wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::all()).validate_all(&wasm)?;
    let shown: Vec<_> = header(";; show:").into_iter().flatten().collect();
    Ok(warnings.iter().map(|warning| format!(";; {warning}\n")).collect::<String>() + &listing::of(&wasm, &shown)?)
}

fn run(input: &str, arguments: &[&str]) -> Result<(Vec<u8>, Vec<String>)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fermata"));
    let scratch = fermata_testkit::tempdir()?;
    fs::write(scratch.path().join("in.wat"), input)?;
    let outcome =
        fermata_testkit::run(command.current_dir(&scratch).args(["opt", "in.wat", "-o", "out"]).args(arguments));
    ensure!(outcome.code == 0, "{}", outcome.stderr);
    Ok((fs::read(scratch.path().join("out"))?, outcome.stderr.lines().map(str::to_owned).collect()))
}

fn first_difference(expected: &str, actual: &str) -> String {
    let same = expected.lines().zip(actual.lines()).take_while(|(old, new)| old == new).count();
    let [old, new] = [expected, actual].map(|text| text.lines().nth(same).unwrap_or("(the end)"));
    format!("at line {}:\n  - {old}\n  + {new}", same + 1)
}

//! `fermata setup`.

use fermata_testkit::tools;

use crate::cli::sandbox::{Sandbox, assert_mentions};

#[test]
fn the_printed_line_puts_fermata_on_the_path() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        let line = r#"eval "$(fermata setup path "it's here")" && command -v wasm-opt && wasm-opt --version"#;
        assert_mentions(&sandbox.sh(line).success().stdout, &["/it's here/wasm-opt\n", "(fermata "]);
    }
}

#[test]
fn a_root_can_be_set_up_again_while_it_is_in_use() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/em-config", "#!/bin/sh\necho \"$EM_BINARYEN_ROOT\"");
    let setup = r#"eval "$(fermata setup emscripten root)""#;
    let line = format!(
        "chmod +x bin/em-config; export EM_BINARYEN_ROOT='{}'; {setup} && {setup} && cd \"$EM_BINARYEN_ROOT/bin\" && \
         ./wasm-opt --version && ./wasm-emscripten-finalize --version",
        tools::installed("binaryen").display()
    );
    let outcome = sandbox.sh(&line).success();
    assert_mentions(&outcome.stdout, &["wasm-opt version 121 (fermata", "wasm-emscripten-finalize version 121"]);
    assert_mentions(&outcome.stderr, &["note: keeping the Binaryen", "unset EM_BINARYEN_ROOT"]);
    assert_eq!(outcome.stderr.lines().count(), 1);

    let said = sandbox.fails("rm -r root; EM_BINARYEN_ROOT=root fermata setup emscripten root");
    assert_mentions(&said, &["unset EM_BINARYEN_ROOT"]);
}

#[test]
fn it_changes_no_directory_that_it_did_not_make() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir -p theirs/bin; echo precious > theirs/wasm-opt; echo precious > theirs/bin/wasm-opt").success();
    let binaryen = tools::installed("binaryen");
    for command in ["path theirs".to_owned(), format!("emscripten theirs --binaryen '{}'", binaryen.display())] {
        assert_mentions(&sandbox.fails(&format!("fermata setup {command}")), &["did not make"]);
    }
    assert_mentions(&sandbox.fails("fermata setup path build/../theirs"), &["no directory build/.."]);
    assert!(!sandbox.path("build").exists());
    assert_mentions(&sandbox.fails("fermata setup path bin/../theirs"), &["did not make"]);
    assert_eq!(sandbox.sh("find theirs -type f -exec cat {} +").stdout, "precious\nprecious\n");
}

#[test]
fn a_missing_binaryen_is_named() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.fails("PATH=bin fermata setup emscripten root"), &["em-config", "--binaryen"]);
    // The sandbox's own bin/wasm-opt is fermata.
    assert_mentions(&sandbox.fails("fermata setup emscripten root --binaryen ."), &["no wasm-opt of Binaryen"]);
    assert!(!sandbox.path("root").exists());

    let link = format!("ln -s '{}' moving", tools::installed("binaryen").display());
    sandbox.sh(&format!("{link} && fermata setup emscripten root --binaryen moving && rm moving")).success();
    assert_mentions(&sandbox.fails("root/bin/wasm-opt --version"), &["is gone", "setup emscripten"]);
}

#[test]
fn a_directory_that_path_cannot_hold_is_refused() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.fails("fermata setup path a:b"), &["cannot be put on PATH"]);
    assert!(!sandbox.path("a:b").exists());
}

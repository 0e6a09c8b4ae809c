//! What replacing the output keeps, and outputs that are not plain files.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use crate::cli::sandbox::{Sandbox, assert_mentions};

/// A sandbox, and what `fermata instrument app.wat` writes.
fn sandbox() -> (Sandbox, Vec<u8>) {
    let sandbox = Sandbox::new();
    sandbox.sh("fermata instrument app.wat -o expected.wasm").success();
    let expected = sandbox.read("expected.wasm");
    (sandbox, expected)
}

#[test]
fn the_output_may_be_the_input() {
    let (sandbox, expected) = sandbox();
    sandbox.sh("fermata instrument app.wat -o app.wat").success();
    assert_eq!(sandbox.read("app.wat"), expected);
}

#[test]
fn an_old_file_keeps_its_permissions_and_a_new_one_follows_the_umask() {
    let sandbox = Sandbox::new();
    let write = |name| format!("fermata instrument app.wat -o {name}");
    sandbox.sh(&format!("touch old; chmod 751 old; umask 027; {} && {}", write("old"), write("new"))).success();
    let mode = |name| fs::metadata(sandbox.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("old"), mode("new")), (0o751, 0o640));
}

#[test]
fn a_link_stays_and_its_target_is_written() {
    let (sandbox, expected) = sandbox();
    sandbox.sh("mkdir build; ln -s real.wasm build/inner; ln -s build/inner outer").success();
    // The first time, the links lead nowhere.
    for _ in 0..2 {
        sandbox.sh("fermata instrument app.wat -o outer").success();
        assert!(sandbox.path("outer").is_symlink() && sandbox.path("build/inner").is_symlink());
        assert_eq!(sandbox.read("build/real.wasm"), expected);
        sandbox.write("build/real.wasm", "stale");
    }
}

#[test]
fn streams_are_written_to_and_not_replaced() {
    let (sandbox, expected) = sandbox();
    for line in [
        "fermata instrument - -o - < app.wat > got",
        "fermata instrument app.wat -o /dev/stdout | cat > got",
        "rm got; fermata instrument app.wat -o /dev/fd/3 3> got",
        "mkfifo pipe; cat pipe > got & fermata instrument app.wat -o pipe; wait",
        "wasm-opt app.wat --asyncify -g -pa asyncify-verbose -o - > got",
    ] {
        sandbox.write("got", "");
        sandbox.sh(line).success();
        assert_eq!(sandbox.read("got"), expected, "{line}");
    }
    assert!(fs::metadata(sandbox.path("pipe")).unwrap().file_type().is_fifo());
}

#[test]
fn a_reader_that_stops_early_is_no_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("big.wat", format!(r#"(module (memory 16) (data (i32.const 0) "{}"))"#, "x".repeat(1 << 20)));
    let outcome = sandbox.sh(r#"(wasm-opt big.wat -S -o -; echo "exit $?" >&2) | head -c 7"#);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("(module", "exit 0\n"));
}

#[test]
fn a_write_that_fails_half_way_leaves_the_old_file() {
    let sandbox = Sandbox::new();
    sandbox.write("big.wat", format!(r#"(module (memory 1) (data (i32.const 0) "{}"))"#, "x".repeat(9000)));
    sandbox.write("out.wasm", "the old output");
    let files = sandbox.file_count();
    let message = sandbox.fails("trap '' XFSZ; ulimit -f 2; fermata instrument big.wat -o out.wasm");
    assert_mentions(&message, &["cannot write out.wasm"]);
    assert_eq!((sandbox.read("out.wasm"), sandbox.file_count()), (b"the old output".to_vec(), files));
}

#[test]
fn a_module_and_its_source_map_are_replaced_together_or_not_at_all() {
    let sandbox = Sandbox::new();
    sandbox.write("in.map", r#"{"version":3,"sources":["a.c"],"names":[],"mappings":""}"#);
    sandbox.write("out.map", "the old map");
    let command = "wasm-opt app.wat --asyncify -ism in.map -osm out.map -osu maps/out.map";
    assert_mentions(&sandbox.fails(&format!("{command} -o absent/out.wasm")), &["cannot write absent/out.wasm"]);
    assert_eq!(sandbox.read("out.map"), b"the old map");

    assert_mentions(&sandbox.text_of(command), &["sourceMappingURL", "maps/out.map"]);
    assert_mentions(&String::from_utf8(sandbox.read("out.map")).unwrap(), &[r#""version":3"#]);
}

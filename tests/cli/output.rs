//! What replacing the output keeps, and outputs that are not plain files.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use crate::cli::sandbox::{APP, Sandbox, assert_mentions};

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
    sandbox.write("in.map", MAP);
    sandbox.write("out.map", "the old map");
    let command = "wasm-opt app.wat --asyncify -ism in.map -osm out.map -osu maps/out.map";
    assert_mentions(&sandbox.fails(&format!("{command} -o absent/out.wasm")), &["cannot write absent/out.wasm"]);
    assert_eq!(sandbox.read("out.map"), b"the old map");

    assert_mentions(&sandbox.text_of(command), &["sourceMappingURL", "maps/out.map"]);
    assert_mentions(&String::from_utf8(sandbox.read("out.map")).unwrap(), &[r#""version":3"#]);
}

const MAP: &str = r#"{"version":3,"sources":["a.c"],"names":[],"mappings":""}"#;

#[test]
fn no_output_takes_the_place_of_another_kind_of_file_under_any_name() {
    let sandbox = Sandbox::new();
    let files = [("app.wat", APP), ("in.map", MAP), ("list", "nap"), ("old", "the old output")];
    files.iter().for_each(|(name, contents)| sandbox.write(name, contents));
    let names = "for f in app.wat in.map list old; do ln -s $f $f.soft; ln $f $f.hard; done; ln -s new new.soft";
    sandbox.sh(&format!("{names}; ln -s . here")).success();
    let count = sandbox.file_count();
    for command in ["fermata instrument app.wat --remove @list", "wasm-opt app.wat -pa asyncify-removelist@@list"] {
        let refuses = |module: &str, map: &str, why: &str| {
            let line = format!("{command} --input-source-map in.map -o {module} --output-source-map {map}");
            assert_mentions(&sandbox.fails(&line), &[why, "help: "]);
            assert!(files.iter().all(|(name, contents)| sandbox.read(name) == contents.as_bytes()), "{line}");
            assert_eq!(sandbox.file_count(), count, "{line}");
        };
        for spelling in ["%", "./%", "$PWD/%", "bin/../%", "here/%", "%.soft", "%.hard"] {
            let spell = |name| spelling.replace('%', name);
            refuses("new", &spell("app.wat"), "would destroy the module");
            refuses("new", &spell("list"), "would destroy the list");
            refuses(&spell("list"), "new", "would destroy the list");
            refuses(&spell("in.map"), "new", "would destroy the source map");
            refuses("old", &spell("old"), "is the output for both");
            if spelling != "%.hard" {
                refuses("new", &spell("new"), "is the output for both");
            }
        }
        refuses("-", "/dev/stdout", "is the output for both");
        refuses("-", "old >> old", "is the output for both");
        refuses("-", "new >> app.wat", "would destroy the module");
        refuses("/dev/fd/3", "new 3<> app.wat", "would destroy the module");
    }
    sandbox.fails("wasm-opt - -ism in.map -osm app.wat -o new < app.wat");
    assert_eq!(sandbox.read("app.wat"), APP.as_bytes());
}

#[test]
fn a_module_and_its_map_may_both_be_rewritten_in_place_or_thrown_away() {
    let sandbox = Sandbox::new();
    sandbox.write("in.map", MAP);
    sandbox.sh("wasm-opt app.wat --asyncify -ism in.map -osm /dev/null -o /dev/null").success();
    sandbox.sh("wasm-opt app.wat --asyncify -ism in.map -osm ./in.map -o ./app.wat").success();
    assert!(sandbox.read("app.wat").starts_with(b"\0asm") && sandbox.read("in.map").starts_with(b"{"));
}

#[test]
fn old_contents_go_however_the_file_is_reached() {
    let (sandbox, expected) = sandbox();
    for output in [
        "/proc/self/cwd/got",
        "/proc/self/root$PWD/got",
        "/dev/fd/3/got 3< .",
        "/dev/fd/3 3<> got",
        "/proc/$$/fd/4",
        "- 1<> got",
    ] {
        sandbox.write("got", "x".repeat(9000));
        sandbox.sh(&format!("exec 4< got; fermata instrument app.wat -o {output}; exit $?")).success();
        assert_eq!(sandbox.read("got"), expected, "{output}");
    }
}

#[test]
fn a_descriptor_that_appends_keeps_what_came_before() {
    let (sandbox, expected) = sandbox();
    for output in ["- >> got", "/dev/fd/3 3>> got"] {
        sandbox.write("got", "before");
        sandbox.sh(&format!("fermata instrument app.wat -o {output}")).success();
        assert_eq!(sandbox.read("got"), [b"before", &expected[..]].concat(), "{output}");
    }
}

#[test]
fn a_signal_during_the_write_ends_the_command_and_leaves_no_file_behind() {
    let sandbox = Sandbox::new();
    sandbox.write("big.wat", format!(r#"(module (memory 1) (data (i32.const 0) "{}"))"#, "x".repeat(9000)));
    sandbox.write("out.wasm", "the old output");
    let files = sandbox.file_count();
    let outcome = sandbox.sh("ulimit -c 0; ulimit -f 2; fermata instrument big.wat -o out.wasm; kill -l $?");
    assert_eq!(outcome.stdout, "XFSZ\n");
    assert_eq!((sandbox.read("out.wasm"), sandbox.file_count()), (b"the old output".to_vec(), files));
}

//! Zig's threads, and a real library's pool.

use std::fs;
use std::process::Command;

use fermata_testkit::{Wasi, run, tempdir, tools};

use super::{Program, green, source};
use crate::tasks::guest::{Guest, expect_output};

#[test]
fn zig_threads_run() {
    let scratch = tempdir().unwrap();
    let mut zig = Command::new(tools::installed("zig/bin/zig"));
    zig.current_dir(&scratch).arg("build-exe").arg(source("workers.zig"));
    zig.args(["--global-cache-dir", concat!(env!("CARGO_TARGET_TMPDIR"), "/zig"), "-O", "ReleaseSmall"]);
    zig.args([
        "-target",
        "wasm32-wasi",
        "-mcpu=generic+atomics+bulk_memory",
        "-fno-single-threaded",
        "--shared-memory",
    ]);
    zig.args(["--import-memory", "--export-memory", "--max-memory=268435456", "--export=wasi_thread_start"]);
    run(&mut zig).success();
    Program::new(fs::read(scratch.path().join("workers.wasm")).unwrap()).prints("", "8999970");
}

#[test]
fn zstd_compresses_with_its_pool() {
    let input = fs::read(tools::corpus("zstd-threads")).unwrap();
    let wasi = Wasi::new().args(["2"]);
    let real = wasi.run_on_real_threads(&input).unwrap().success().stdout;
    assert!(real.contains("checksum"));
    expect_output(&[Guest::new("zstd", &input, &green())], &wasi, real.trim_end());
}

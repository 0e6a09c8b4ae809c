//! C++ beside C, CMake, and Rust, built as users build them.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use fermata_testkit::{Clang, Wasi, compile, run, tempdir, tools};
use wasm_fermata::{OptLevel, Options};

use crate::tasks::guest::{Guest, build_rust, expect_failure, fermata, source};

#[test]
fn c_and_cxx_files_share_one_scheduler_without_warnings() {
    let warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wcast-qual", "-Wshadow", "-Werror"];
    let producer = r#"#include "fermata.h"
        static void *produce(void *chan) { int value = 42; fermata_chan_send(chan, &value); return NULL; }
        fermata_task *start(fermata_chan *chan) { return fermata_spawn(produce, chan); }
"#;
    let consumer = r#"#include <cstdio>
        #include <string>
        #include "fermata.h"
        extern "C" fermata_task *start(fermata_chan *);
        int main() {
          fermata_task *early = fermata_spawn([](void *) -> void * { fermata_yield(); return nullptr; }, nullptr);
          fermata_chan *chan = fermata_chan_new(sizeof(int), 0);
          fermata_yield();
          fermata_detach(start(chan));
          int value = 0;
          fermata_chan_recv(chan, &value);
          fermata_join(early);
          std::puts(std::to_string(value).c_str());
        }
"#;
    let scratch = tempdir().unwrap();
    let (object, linked) = (scratch.path().join("producer.o"), scratch.path().join("app.wasm"));
    fs::write(&object, Clang::c().args(warnings).args(["-std=c99", "-c"]).source("producer.c", producer).build())
        .unwrap();
    fs::write(&linked, Clang::cxx().args(warnings).arg("-O2").source("main.cpp", consumer).arg(object).build())
        .unwrap();
    run(fermata().args(["opt", "--asyncify", "-O2"]).arg(&linked).arg("-o").arg(&linked)).success();
    assert_eq!(run_plainly(&linked), "42\n");
}

fn run_plainly(module: &Path) -> String {
    Wasi::new().run(&compile(fs::read(module).unwrap())).unwrap().outcome.success().stdout
}

/// What wasi-sdk's toolchain file sets, for the system's clang.
const TOOLCHAIN: &str = "
    set(CMAKE_SYSTEM_NAME Generic)
    set(CMAKE_SYSTEM_PROCESSOR wasm32)
    set(CMAKE_C_COMPILER clang-19)
    set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
    set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)";

#[test]
fn the_cmake_example_works_in_each_configuration_with_and_without_wasm_opt() {
    for names in [&["fermata"][..], &["fermata", "wasm-opt"]] {
        let scratch = tempdir().unwrap();
        fs::write(scratch.path().join("wasi.cmake"), TOOLCHAIN).unwrap();
        names.iter().for_each(|name| symlink(fermata().get_program(), scratch.path().join(name)).unwrap());
        let inherited = env::var_os("PATH").unwrap();
        let path = env::join_paths([scratch.path().into()].into_iter().chain(env::split_paths(&inherited))).unwrap();
        let cmake = |arguments: &[&str]| {
            run(Command::new("cmake").current_dir(&scratch).env("PATH", &path).args(arguments)).success()
        };
        let example = tools::repository("examples/cmake");
        for configuration in ["Debug", "Release", "RelWithDebInfo"] {
            let build_type = format!("-DCMAKE_BUILD_TYPE={configuration}");
            cmake(&["-S", example.to_str().unwrap(), "-B", "build", "--toolchain", "../wasi.cmake", &build_type]);
            let log = cmake(&["--build", "build", "--clean-first"]).stderr;
            assert_eq!(log.contains("one more step"), names.len() == 2 && configuration != "Debug", "{log}");
            let output = run_plainly(&scratch.path().join("build/app.wasm"));
            assert_eq!(output, "ping 1\npong 1\nping 2\npong 2\n", "{configuration} with {names:?}");
        }
    }
}

#[test]
fn the_guide_shows_the_cmake_example() {
    let read = |path| fs::read_to_string(tools::repository(path)).unwrap();
    assert!(read("docs/tasks.md").contains(&read("examples/cmake/CMakeLists.txt")));
}

#[test]
fn a_rust_guest_runs_and_its_overflow_is_named() {
    for (profile, level) in [("dev", OptLevel::O0), ("release", OptLevel::O2)] {
        let (_scratch, built) = build_rust(&source("guest.rs"), "cdylib", profile, "");
        let guest = Guest::new(profile, &fs::read(built.join("guest.wasm")).unwrap(), &Options::new().level(level));
        for outcome in [guest.run(""), guest.run_on_node("")] {
            assert_eq!(outcome.stdout, "a0 b0 a1 b1 a2 b2 AB\nsum 45150\nsum 45150\nnow too deep\n", "{outcome:?}");
            expect_failure(&outcome, 122, &["(too deep) has 65536 bytes: stack overflow"]);
        }
    }
}

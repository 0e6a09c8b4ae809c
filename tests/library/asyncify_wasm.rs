//! The npm package `asyncify-wasm`, which was written for Binaryen's output, drives ours.

use fermata_testkit::{Clang, run, tempdir, tools};
use wasm_fermata::{OptLevel, Options, transform};

use crate::library::workers::{KINDS, POLL, SUMMED};

/// It waits inside recursion and inside a callback from libc.
const SOURCE: &str = r#"
    #include <stdlib.h>
    __attribute__((import_module("env"), import_name("rank"))) int rank(int);

    static int by_rank(const void *a, const void *b) { return rank(*(const int *)a) - rank(*(const int *)b); }

    __attribute__((export_name("sorted"))) int sorted(void) {
        int digits[] = {3, 1, 4, 5, 9, 2, 6}, number = 0;
        qsort(digits, 7, sizeof *digits, by_rank);
        for (int i = 0; i < 7; i++) number = number * 10 + digits[i];
        return number;
    }
    __attribute__((export_name("tree"))) double tree(int depth) {
        return depth ? tree(depth - 1) + 0.5 * tree(depth - 1) : rank(-2);
    }
"#;

#[test]
fn awaits_our_exports_on_node() {
    // The package keeps its buffer below address 1024, which this layout leaves free.
    let library = Clang::c().args(["-O2", "-mexec-model=reactor"]).source("library.c", SOURCE).build();
    let directory = tempdir().unwrap();
    for level in [OptLevel::O0, OptLevel::O3, OptLevel::Oz] {
        let module = directory.path().join("library.wasm");
        std::fs::write(&module, transform(&library, &Options::new().level(level)).unwrap().wasm).unwrap();
        let mut node = tools::node();
        node.arg(tools::repository("tests/library/asyncify_wasm.cjs"));
        node.arg(tools::installed("node_modules/asyncify-wasm")).arg(module);
        assert_eq!(run(&mut node).success().stdout, "sorted 9654321\ntree 10.125 after 16 waits\n", "{level:?}");
    }
}

#[test]
fn a_program_with_tasks_or_threads_waits_as_a_whole() {
    let directory = tempdir().unwrap();
    for kind in KINDS {
        let input = kind.build("sum");
        for (level, blocking) in [(OptLevel::O0, &["env.wait"][..]), (OptLevel::O2, &["env.wait", POLL])] {
            let (module, options) =
                (directory.path().join("app.wasm"), kind.options().level(level).blocking(blocking.to_vec()));
            std::fs::write(&module, transform(&input, &options).unwrap().wasm).unwrap();
            let mut node = tools::node();
            node.arg(tools::repository("tests/library/asyncify_wasm_tasks.cjs"));
            node.arg(tools::installed("node_modules/asyncify-wasm")).arg(module).args(&blocking[1..]);
            let idled = blocking.contains(&POLL);
            assert_eq!(run(&mut node).success().stdout, format!("{SUMMED}1 at once, idled: {idled}\n"), "{kind:?}");
        }
    }
}

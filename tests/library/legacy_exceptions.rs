//! Wasmtime has no legacy exceptions, so whatever runs a program on it translates them.

use std::fs;
use std::process::Command;

use fermata_testkit::{Clang, run, tempdir};

use crate::library::checkpoints::{interruptible, run_moving};
use crate::library::sandbox::Sandbox;

/// The inner `setjmp` sees a jump that is not its own, and throws it again.
fn jumper(wait: &str) -> Vec<u8> {
    let source = r#"
        #include <setjmp.h>
        #include <stdio.h>
        #include <unistd.h>
        __attribute__((noinline)) static void leap(jmp_buf to, int value) {
            for (volatile int i = 0; i < 2000000; i++) {}
            WAIT;
            longjmp(to, value);
        }
        __attribute__((noinline)) static void pass(jmp_buf outer, int value) {
            jmp_buf inner;
            if (setjmp(inner)) leap(outer, value);
            leap(inner, 1);
        }
        int main(void) {
            jmp_buf outer;
            int value = setjmp(outer);
            printf("%d ", value);
            if (value < 3) pass(outer, value + 1);
        }"#;
    Clang::c().with_setjmp().arg("-O1").source("main.c", &source.replace("WAIT;", wait)).build()
}

const COUNTED: &str = "0 1 2 3 ";

#[test]
fn under_the_driver_with_checkpoints_between_the_jumps() {
    let mut sandbox = Sandbox::new();
    let moves = run_moving(&interruptible(jumper("")), &mut sandbox, std::iter::repeat(0));
    assert!(moves >= 6, "{moves}");
    assert_eq!(sandbox.output(), COUNTED);
}

#[test]
fn under_run_and_resume() {
    let directory = tempdir().unwrap();
    let fermata =
        |line: &str| run(Command::new(env!("CARGO_BIN_EXE_fermata")).current_dir(&directory).args(line.split(' ')));
    let yields = r#"__attribute__((import_module("fermata"), import_name("yield"))) void yield(void); yield();"#;
    for wait in [yields, "usleep(50000);"] {
        fs::write(directory.path().join("app"), jumper(wait)).unwrap();
        assert_eq!(fermata("run app").success().stdout, COUNTED);
    }
    assert_eq!(fermata("run --timeout 10ms --checkpoint saved app").code, 120);
    assert_eq!(fermata("resume saved").success().stdout, COUNTED);
}

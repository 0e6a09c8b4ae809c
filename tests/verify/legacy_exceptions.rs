//! Programs with clang's `setjmp`, which wasmtime runs only once they are translated.

use fermata_testkit::Clang;
use wasm_fermata::verify::Finding;
use wasm_fermata::{OptLevel, Options};

use crate::verify::{assert_contains, fault, finding, removing, verify};

/// `WAIT` suspends. The inner `setjmp` sees a jump that is not its own, and throws it again.
const JUMPS: &str = r#"
    #include <setjmp.h>
    #include <stdio.h>

    __attribute__((noinline)) static void leap(jmp_buf to, int value) { WAIT; longjmp(to, value); }

    __attribute__((noinline)) static void pass(jmp_buf outer, int value) {
        jmp_buf inner;
        if (setjmp(inner)) leap(outer, value);
        leap(inner, 1);
    }

    static void *count(void *total) {
        jmp_buf outer;
        int value = setjmp(outer);
        *(int *)total += value;
        if (value < 3) pass(outer, value + 1);
        return total;
    }"#;

fn program(wait: &str, main: &str) -> Vec<u8> {
    let source = format!("#include <sched.h>\n#include <fermata.h>\n#define WAIT {wait}\n{JUMPS}\n{main}");
    Clang::c().with_setjmp().arg("-O1").source("jumps.c", &source).build()
}

#[test]
fn under_a_host() {
    let program = program("sched_yield()", r#"int main(void) { int sum = 0; count(&sum); printf("%d\n", sum); }"#);
    for level in ["-O0", "-O2"] {
        let outcome = verify(&program, &[level, "--blocking", "*.sched_yield"]).success();
        assert_eq!(outcome.stdout, "6\n");
        assert_contains(&outcome.stderr, "verified: the same output and exit code 0, with 6 suspensions");
    }
    assert_contains(&fault(&program, removing("pass")), "`pass` was on the stack at a suspension");
}

#[test]
fn in_tasks() {
    let main = "int main(void) {
        int sum = 0;
        fermata_task *other = fermata_spawn(count, &sum);
        count(&sum);
        fermata_join(other);
        return sum;
    }";
    let program = program("fermata_yield()", main);
    for level in [OptLevel::O0, OptLevel::O2] {
        assert_eq!(finding(&program, Options::new().level(level)), Finding::Checked { exit_code: 12 });
    }
}

//! Allocations move to the stack only when nothing can tell.

use fermata_testkit::Clang;
use wasm_fermata::{OptLevel, Options, Pass, Placement, Report};

use crate::optimise::inspect::{printed, result, survivors, transform};

const PRELUDE: &str = r#"
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #define OPAQUE __attribute__((noinline))
    char *volatile kept;
    volatile int five = 5;
    OPAQUE char *put(char *at, int byte) { *at = byte; return at + 1; }
    OPAQUE char *filled(char *at, int byte) { *at = byte; return at; }
    OPAQUE char *either(char *one, char *other) { if (five) return one; kept = 0; return other; }
    OPAQUE int get(char *at) { return *at; }
    OPAQUE void keep(char *at) { kept = at; }
    OPAQUE void release(char *at) { free(at); }
    OPAQUE void scribble(void) { volatile char junk[600]; for (int i = 0; i < 600; i++) junk[i] = 99; }
    int (*volatile indirect)(char *) = get;
"#;

/// Builds a program around `subject`, and checks that its output is the same with the pass.
fn optimised(definitions: &str, options: &Options) -> (Vec<u8>, Report) {
    let main = r#"int main(void) {
        for (int round = 0; round < 3; round++) {
            int result = subject(five);
            scribble();
            printf("%d %d\n", result, kept ? *kept : 0);
        }
    }"#;
    let input =
        Clang::c().args(["-O2", "-fno-builtin"]).source("main.c", &format!("{PRELUDE} {definitions} {main}")).build();
    let output = wasm_fermata::transform(&input, &options.clone().instrument(false)).unwrap();
    assert_eq!(printed(&output.wasm), printed(&input), "{definitions}");
    (output.wasm, output.report)
}

fn placements(body: &str) -> Vec<Placement> {
    let (_, report) =
        optimised(&format!("OPAQUE int subject(int n) {{ {body} }}"), &Options::new().pass(Pass::HeapToStack));
    report.allocations.iter().filter(|each| each.function == "subject").map(|each| each.placement).collect()
}

#[test]
fn a_pointer_is_followed_through_a_callee_that_returns_it() {
    let subject = "OPAQUE int subject(int n) {
        char *text = calloc(8, 3), *end = text;
        while (n) end = put(end, n--);
        int sum = 0;
        for (int i = 0; i < 24; i++) sum += get(text + i);
        put(text + 23, 77);
        free(text);
        return sum;
    }";
    let (wasm, _) = optimised(subject, &Options::new().level(OptLevel::O3));
    assert_eq!(survivors(&wasm, &["calloc"]), [""; 0]);
}

#[test]
fn what_may_be_seen_later_stays_on_the_heap() {
    for (body, expected) in [
        ("char *p = malloc(9); put(p, n); n = get(p); free(p); return n;", Placement::Moved),
        ("char *p = filled(malloc(9), n); n = get(p); free(p); return n;", Placement::Moved),
        ("char *p = either(malloc(9), 0); put(p, n); n = get(p); free(p); return n;", Placement::FreedElsewhere),
        ("char *p = malloc(9); put(p, n); keep(p); return n;", Placement::PassedOn),
        ("char *p = malloc(9); kept = put(p, n) - 1; return n;", Placement::Stored),
        ("char *p = malloc(9); put(p, n); n = get(p); release(p); return n;", Placement::FreedElsewhere),
        ("char *p = malloc(9); put(p, n); return indirect(p);", Placement::LiveAtSuspension),
        ("char *p = malloc(9); put(p, n); p = realloc(p, 900); return get(p);", Placement::PassedOn),
        ("char *p = malloc(n); put(p, n); return get(p);", Placement::VariableSize),
        ("char *p = malloc(9000); put(p, n); return get(p);", Placement::TooLarge),
        ("char *p = malloc(9); put(p, n); return (n ? subject(n - 1) : 0) * 3 + get(p);", Placement::Recursive),
        (
            "char *old = 0; int sum = 0;
            _Pragma(\"nounroll\") while (n--) { char *new = malloc(9); put(new, n); sum = sum * 7 + (old ? get(old) : 0); old = new; }
            return sum;",
            Placement::LiveInLoop,
        ),
    ] {
        assert_eq!(placements(body), [expected], "{body}");
    }
}

#[test]
fn a_free_of_one_of_two_allocations_keeps_both() {
    let body =
        "char *a = malloc(9), *b = malloc(n); put(a, 1), put(b, 2); n = get(a) + get(b); free(five ? a : b); return n;";
    assert!(!placements(body).contains(&Placement::Moved));
}

#[test]
fn a_named_zeroing_allocator_needs_no_free() {
    let definitions = "
        static char arena[4096]; static int used;
        OPAQUE char *collected(int size) { return arena + (used += size); }
        OPAQUE int subject(int n) { char *p = collected(40); put(p + 39, get(p + 39) + n); return get(p + 39); }";
    let (_, report) = optimised(definitions, &Options::new().level(OptLevel::O3).allocator("collected", true));
    assert!(report.allocations.iter().any(|each| each.allocator == "collected" && each.placement == Placement::Moved));
}

/// `run` returns the stack pointer after a call of a function that allocates, frees, and then does this.
fn pointer_after(last_act: &str) -> i32 {
    let module = format!(
        r#"(module (memory 1) (tag $failure)
        (global $__stack_pointer (mut i32) (i32.const 2048))
        (func $malloc (param i32) (result i32) (i32.const 4000))
        (func $free (param i32))
        (func $fail (throw $failure))
        (func $switch_stacks (global.set $__stack_pointer (i32.const 9000)))
        (func $subject (local $cell i32)
          (i32.store (local.tee $cell (call $malloc (i32.const 4))) (i32.const 1))
          (call $free (local.get $cell))
          {last_act})
        (func (export "run") (result i32)
          (block (try_table (catch_all 0) (call $subject)))
          (global.get $__stack_pointer)))"#
    );
    result(transform(module, &Options::new().instrument(false).pass(Pass::HeapToStack)))
}

#[test]
fn an_added_frame_neither_outlasts_an_exception_nor_undoes_a_switch_of_stacks() {
    let acts =
        ["(throw $failure)", "(call $fail)", "(call $switch_stacks)", "(global.set $__stack_pointer (i32.const 77))"];
    assert_eq!(acts.map(pointer_after), [2048, 2048, 9000, 77]);
}

#[test]
fn nothing_moves_in_a_module_that_is_instrumented_already() {
    let source = format!("{PRELUDE} int main(void) {{ char *p = malloc(4); put(p, five); return get(p); }}");
    let linked = Clang::c().args(["-O2", "-fno-builtin"]).source("main.c", &source).build();
    let moves = |wasm: &[u8]| {
        let report =
            wasm_fermata::transform(wasm, &Options::new().instrument(false).pass(Pass::HeapToStack)).unwrap().report;
        report.allocations.iter().any(|allocation| allocation.placement == Placement::Moved)
    };
    assert!(moves(&linked) && !moves(&transform(&linked, &Options::new())));
}

#[test]
fn a_path_without_a_frame_has_none_at_a_call_that_can_suspend() {
    let module = r#"(module
        (import "env" "sleep" (func $sleep))
        (memory 1)
        (global $__stack_pointer (mut i32) (i32.const 2048))
        (func $malloc (param i32) (result i32) (i32.const 4000))
        (func (export "run") (param i32)
          (i32.store (call $malloc (i32.const 4)) (i32.const 1))
          (if (local.get 0) (then
            (global.set $__stack_pointer (i32.sub (global.get $__stack_pointer) (i32.const 16)))
            (global.set $__stack_pointer (i32.add (global.get $__stack_pointer) (i32.const 16)))))
          (call $sleep)))"#;
    let report = wasm_fermata::transform(module.as_bytes(), &Options::new().pass(Pass::HeapToStack)).unwrap().report;
    assert_eq!(report.allocations[0].placement, Placement::NoFrame);
}

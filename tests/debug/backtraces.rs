//! A trap after a resume shows the right files and lines in wasmtime's backtrace.

use fermata_testkit::wasmtime::{Engine, Module, WasmBacktraceDetails};
use fermata_testkit::{Clang, Suspend, Wasi, config};
use wasm_fermata::{InlineLimits, OptLevel, Options, transform};

use crate::debug::every_way;
use crate::debug::guests::{self, MAIN, RATIO, line_of};
use crate::debug::llvm::Described;

fn check(flags: &[&str]) {
    let engine = Engine::new(config().wasm_backtrace_details(WasmBacktraceDetails::Enable)).unwrap();
    let input = guests::c(flags);
    let expected = [
        format!("ratio.c:{}:", line_of(RATIO, "the trap")),
        format!("main.c:{}:", line_of(MAIN, "the call that traps")),
        format!("main.c:{}:", line_of(MAIN, "the outermost call")),
    ];
    for (way, options) in every_way() {
        let module = Module::new(&engine, transform(&input, &options).unwrap().wasm).unwrap();
        let run = Wasi::new().run_suspending(&module, Suspend::At(&["fd_write"])).unwrap();
        let trace = &run.outcome.stderr;
        assert!(run.suspensions > 3 && trace.contains("divide by zero"), "{way}: {trace}");
        let positions: Vec<_> = trace.lines().filter(|line| line.trim_start().starts_with("at ")).collect();
        for (frame, expected) in expected.iter().enumerate() {
            assert!(positions.get(frame).is_some_and(|line| line.contains(expected)), "{way}: {expected}\n{trace}");
        }
    }
}

#[test]
fn in_unoptimised_code() {
    check(&["-O0", "-g"]);
}

#[test]
fn in_optimised_code() {
    check(&["-O2", "-g"]);
}

#[test]
fn with_dwarf_5() {
    check(&["-O2", "-gdwarf-5"]);
}

/// A function with DWARF is inlined only on request.
fn inlining() -> Options {
    Options::new().level(OptLevel::O3).inline_limits(InlineLimits { one_caller: Some(20), ..InlineLimits::default() })
}

#[test]
fn an_inlined_function_keeps_its_frame() {
    let output = transform(&guests::c(&["-O2", "-g"]), &inlining()).unwrap();
    let described = Described::new(&output.wasm);
    let division = described.landmarks.values().find(|mark| mark.frames[0].0 == "ratio").unwrap();
    let (caller, position) = division.frames.get(1).expect("`ratio` is inlined");
    assert_eq!(caller, "count_down");
    assert!(position.contains(&format!("main.c:{}:", line_of(MAIN, "the call that traps"))), "{position}");
}

#[test]
fn an_inlined_call_without_arguments_keeps_its_own_line() {
    let main = "void first(void), second(void);\nint main(void) {\n  first();\n  second();\n  return 1;\n}";
    let leaves = "volatile int a, b;\nvoid first(void) { a = 1; }\nvoid second(void) { a = 7 / b; }";
    let input = Clang::c().args(["-O2", "-g"]).source("main.c", main).source("leaves.c", leaves).build();
    let engine = Engine::new(config().wasm_backtrace_details(WasmBacktraceDetails::Enable)).unwrap();
    let module = Module::new(&engine, transform(&input, &inlining()).unwrap().wasm).unwrap();
    let trace = Wasi::new().run(&module).unwrap().outcome.stderr;
    assert!(trace.contains("leaves.c:3:") && trace.contains("main.c:4:"), "{trace}");
}

#[test]
fn with_dwarf_3() {
    check(&["-O2", "-gdwarf-3"]);
}

/// For gdb and lldb, wasmtime translates all of the DWARF to describe its machine code.
#[test]
fn wasmtime_can_prepare_the_output_for_a_native_debugger() {
    let engine = Engine::new(config().debug_info(true)).unwrap();
    let input = guests::c(&["-O2", "-g"]);
    for level in [OptLevel::O0, OptLevel::O3] {
        let wasm = transform(&input, &Options::new().level(level)).unwrap().wasm;
        let machine_code = engine.precompile_module(&wasm).unwrap();
        assert!(machine_code.windows(b"dividend".len()).any(|name| name == b"dividend"));
    }
}

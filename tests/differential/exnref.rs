//! Legacy exceptions, translated and run on wasmtime, do what the original does on Node.

use fermata_testkit::pause::{Schedule, Trace};
use fermata_testkit::wasmtime::{Engine, Module, WasmBacktraceDetails};
use fermata_testkit::{Clang, Configuration, Suspend, Wasi, config, files_under, quick_engine, tools};
use rayon::prelude::*;
use wasm_fermata::{Error, OptLevel, Options, transform};

fn translated(module: impl AsRef<[u8]>) -> Result<Vec<u8>, Error> {
    transform(module.as_ref(), &Options::new().instrument(false).emit_exnref(true)).map(|output| output.wasm)
}

fn translated_text(module: &str) -> String {
    wasmprinter::print_bytes(translated(module).unwrap()).unwrap()
}

/// The cases whose names start so.
fn cases(prefix: &str) -> Vec<(String, Vec<u8>)> {
    let paths = files_under(&tools::repository("tests/cases"), "wat");
    let named = paths.iter().map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path));
    let chosen = named.filter(|(name, _)| name.starts_with(prefix));
    let cases: Vec<_> = chosen.map(|(name, path)| (name, wat::parse_file(path).unwrap())).collect();
    assert!(cases.len() > 5);
    cases
}

/// A module in the form of a case, with a tag `$oops` that carries an `i32`.
fn case(body: &str) -> String {
    format!(
        r#"(module
            (import "env" "pause" (func $pause (param i32) (result i32)))
            (memory (export "memory") 1)
            (tag $oops (param i32))
            (func (export "run") (result i32) {body}))"#
    )
}

/// Runs a case in each configuration, with and without instrumentation.
fn traces(module: &[u8]) -> Vec<(String, Trace)> {
    let ways = [(false, Schedule::Never), (true, Schedule::Every(1)), (true, Schedule::Every(2))];
    let configurations = Configuration::all().into_iter().flat_map(|each| ways.map(|way| (each.clone(), way)));
    let trace = |(Configuration { name, options, .. }, (instruments, schedule))| {
        let output = transform(module, &options.instrument(instruments).emit_exnref(true)).unwrap();
        let trace = Trace::on_wasmtime(&Module::new(quick_engine(), output.wasm).unwrap(), schedule).unwrap();
        assert_eq!(trace.suspensions > 0, instruments);
        (format!("{name}, {schedule:?}"), trace)
    };
    configurations.map(trace).collect()
}

#[test]
fn the_legacy_cases_behave_as_before() {
    let cases = cases("legacy-");
    let originals = Trace::on_node(&Vec::from_iter(cases.iter().map(|(_, wasm)| (&wasm[..], 0))));
    cases.par_iter().zip(originals).for_each(|((name, wasm), original)| {
        for (way, trace) in traces(wasm) {
            assert_eq!(trace.difference(&original), None, "{name}, {way}");
        }
    });
}

#[test]
fn a_module_without_them_is_unchanged() {
    for (name, wasm) in cases("eh-") {
        assert!(
            translated(&wasm).unwrap() == transform(&wasm, &Options::new().instrument(false)).unwrap().wasm,
            "{name}"
        );
    }
}

/// No engine here runs the original.
#[test]
fn a_delegate_skips_one_try_table_and_reaches_another() {
    let module = case(
        "block $right (result i32)
            i32.const 5
            try_table (param i32) (catch $oops $right)
                loop $target (param i32)
                    block $wrong (param i32)
                        try_table (param i32) (catch_all $wrong)
                            try (param i32) call $pause throw $oops delegate $target
                        end
                    end
                end
            end
            i32.const -1
        end
        call $pause",
    );
    for (way, trace) in traces(module.as_bytes()) {
        assert_eq!(trace.result, Ok(49), "{way}");
    }
}

#[test]
fn only_a_handler_that_rethrows_takes_a_reference() {
    let with_features = |body: &str| {
        translated_text(&case(body).replacen(
            "(tag",
            r#"(@custom "target_features" "\01+\12exception-handling") (tag"#,
            1,
        ))
    };
    let plain =
        with_features("try (result i32) try (throw $oops (i32.const 1)) delegate 0 i32.const 2 catch $oops end");
    assert!(plain.contains("(catch $oops") && plain.contains("exception-handling"), "{plain}");
    assert!(!["_ref", "exnref", "reference-types", "multivalue"].iter().any(|word| plain.contains(word)), "{plain}");

    let rethrowing = with_features("try (throw $oops (i32.const 1)) catch $oops rethrow 0 catch_all end i32.const 2");
    for word in ["(catch_ref $oops", "(catch_all ", "exception-handling", "reference-types", "multivalue"] {
        assert!(rethrowing.contains(word), "no {word} in {rethrowing}");
    }
}

#[test]
fn nesting_may_be_deep() {
    const DEPTH: usize = 60_000;
    let bodies = format!("{} {}", "try ".repeat(DEPTH), "catch_all rethrow 0 end ".repeat(DEPTH));
    let handlers = format!("{} {}", "try catch_all ".repeat(DEPTH), "end ".repeat(DEPTH));
    let delegates: String = (0..DEPTH).rev().map(|outer| format!("delegate {outer} catch_all end ")).collect();
    for body in [bodies, handlers, "try try ".repeat(DEPTH) + &delegates] {
        wasmparser::validate(&translated(case(&format!("{body} i32.const 0"))).unwrap()).unwrap();
    }
}

#[test]
fn what_engines_would_refuse_is_an_error() {
    let handlers = |count| case(&format!("try {} end i32.const 0", "catch $oops drop ".repeat(count)));
    let values = |count| format!("(module (tag (param {})) (func try catch 0 rethrow 0 end))", "i32 ".repeat(count));
    for (largest, too_large) in [(handlers(10_000), handlers(10_001)), (values(999), values(1000))] {
        wasmparser::validate(&translated(largest).unwrap()).unwrap();
        assert!(matches!(translated(too_large), Err(Error::FunctionLimit { .. })));
    }
}

#[test]
fn hints_stay_on_their_branches() {
    let branch = |hint| format!(r#"(call $pause (i32.const {hint})) (@metadata.code.branch_hint "\0{hint}") br_if 0"#);
    let text = translated_text(&case(&format!("try {} catch_all {} rethrow 0 end i32.const 0", branch(0), branch(1))));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for hint in 0..2 {
        let expected = format!(r#"i32.const {hint} call $pause (@metadata.code.branch_hint "\0{hint}") br_if"#);
        assert!(words.contains(&expected), "{text}");
    }
}

#[test]
fn a_backtrace_keeps_its_lines() {
    let source = "#include <setjmp.h>\n#include <stdio.h>
        jmp_buf back; volatile int zero;
        __attribute__((noinline)) void leap(void) { puts(\"leaping\"); fflush(stdout); longjmp(back, 7); }
        __attribute__((noinline)) int divide(int value) { return value / zero; }
        int main(void) {
            int value = setjmp(back);
            if (!value) leap();
            return divide(value) + 1;
        }";
    let input = Clang::c().with_setjmp().args(["-O1", "-g"]).source("main.c", source).build();
    let engine = Engine::new(config().wasm_backtrace_details(WasmBacktraceDetails::Enable)).unwrap();
    for level in [OptLevel::O0, OptLevel::O2] {
        let output = transform(&input, &Options::new().emit_exnref(true).level(level)).unwrap();
        assert_eq!(output.report.warnings, []);
        let run = Wasi::new().run_suspending(&Module::new(&engine, output.wasm).unwrap(), Suspend::Everywhere).unwrap();
        let trace = run.outcome.stderr;
        assert!(trace.contains("main.c:5:") && trace.contains("main.c:9:"), "{level:?}: {trace}");
    }
}

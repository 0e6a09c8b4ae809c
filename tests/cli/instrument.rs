//! `fermata instrument`, and what surrounds every command.

use fermata_testkit::Clang;

use crate::cli::sandbox::{APP, Sandbox, assert_lacks, assert_mentions};

#[test]
fn the_summary_is_one_line_with_counts_and_sizes() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.sh("fermata instrument app.wat -o out.wasm").success();
    let sizes = format!("{} -> {} bytes", wat::parse_str(APP).unwrap().len(), sandbox.read("out.wasm").len());
    assert_mentions(&outcome.stderr, &["instrumented 4 of 5 functions", &sizes]);
    assert_eq!((outcome.stderr.lines().count(), &*outcome.stdout), (1, ""));
    assert_eq!(sandbox.sh("fermata instrument app.wat -q -o out.wasm").success().stderr, "");
}

#[test]
fn names_and_custom_sections_stay_unless_stripped() {
    let sandbox = Sandbox::new();
    let kept = sandbox.text_of("fermata instrument app.wat -Oz");
    assert_mentions(&kept, &["$compute", r#"(@custom "notes""#, "asyncify_start_unwind"]);
    assert_lacks(&sandbox.text_of("fermata instrument app.wat --strip-debug"), &["$compute"]);
}

#[test]
fn options_choose_the_functions() {
    let sandbox = Sandbox::new();
    let instrumented = |options| sandbox.instrumented_by(&format!("fermata instrument -v app.wat {options}"));
    assert_eq!(instrumented(""), ["nap", "report", "dispatch", "main"]);
    assert_eq!(instrumented("--blocking env.log"), ["report", "main"]);
    assert_eq!(instrumented("--blocking 'env.s*' --ignore-indirect"), ["nap", "main"]);
    assert_eq!(instrumented("--ignore-imports"), [""; 0]);
    assert_eq!(instrumented("--remove nap --remove report,dispatch"), [""; 0]);
    assert_eq!(instrumented("--only nap,main"), ["nap", "main"]);
    assert_eq!(instrumented("--ignore-imports --add dispatch"), ["dispatch"]);
}

#[test]
fn both_spellings_of_an_option_give_the_same_module() {
    let sandbox = Sandbox::new();
    let plain = sandbox.text_of("fermata instrument app.wat");
    for (native, borrowed) in [
        ("--blocking env.log", "-pa asyncify-imports@env.log"),
        ("--asserts --remove main", "-pa asyncify-asserts -pa asyncify-removelist@main"),
        ("--import-globals", "-pa asyncify-import-globals"),
        ("--export-globals", "-pa asyncify-export-globals"),
        ("--secondary-memory 3", "-pa asyncify-in-secondary-memory -pa asyncify-secondary-memory-size@3"),
        ("-O1 -O2", "-O2"),
        ("-O z", "-Oz"),
        ("-O -q", "-Os"),
        ("-O3 --no-inline report", "-O4 --no-inline=report"),
    ] {
        let text = sandbox.text_of(&format!("fermata instrument app.wat {native}"));
        assert_ne!(text, plain, "{native}");
        assert_eq!(text, sandbox.text_of(&format!("fermata opt app.wat --asyncify -g {borrowed}")), "{native}");
    }
}

#[test]
fn stack_checks_can_be_left_out() {
    let sandbox = Sandbox::new();
    let source = "#include <fermata.h>
        static void *task(void *argument) { fermata_yield(); return argument; }
        int main(void) { fermata_join(fermata_spawn(task, 0)); }";
    sandbox.write("app.wasm", Clang::c().source("main.c", source).build());
    let size = |flag| {
        let said = sandbox.sh(&format!("fermata instrument app.wasm -O1 --strip-debug {flag} -o out.wasm")).success();
        assert_mentions(&said.stderr, &["linked the scheduler"]);
        sandbox.read("out.wasm").len()
    };
    assert!(size("--no-stack-checks") < size(""));
}

#[test]
fn a_module_without_a_memory_gets_an_exported_one() {
    let sandbox = Sandbox::new();
    sandbox.write("bare.wat", r#"(module (import "env" "sleep" (func)) (func (export "run") call 0))"#);
    assert_mentions(&sandbox.text_of("fermata instrument bare.wat"), &[r#"(export "memory" (memory"#]);
}

#[test]
fn a_long_run_shows_progress_on_a_terminal_only() {
    let sandbox = Sandbox::new();
    // The input does not arrive until progress has been shown, or half a minute has passed.
    let wait = "for _ in $(seq 300); do grep -q 'fermata: reading' screen && break; sleep 0.1; done";
    sandbox.write("slow.sh", format!("({wait}; cat app.wat) | fermata instrument - -o out.wasm"));
    let screen = sandbox.sh("TERM=xterm script -qfec 'sh slow.sh' screen").success().stdout;
    assert_mentions(&screen, &["fermata: reading", "\r\x1b[Kinstrumented 4 of 5"]);

    let piped = sandbox.sh("(sleep 1.5; cat app.wat) | fermata instrument - -o out.wasm").success();
    assert!(piped.stderr.starts_with("instrumented"), "{}", piped.stderr);
}

#[test]
fn help_has_examples() {
    let sandbox = Sandbox::new();
    for command in ["fermata", "fermata instrument", "fermata opt", "wasm-opt", "fermata completions"] {
        assert_mentions(&sandbox.sh(&format!("{command} --help")).success().stdout, &["Examples:", "Usage: "]);
    }
}

#[test]
fn bash_completes_an_option() {
    let sandbox = Sandbox::new();
    let script = r#"source <(fermata completions bash)
        COMP_WORDS=(fermata instrument --blo); COMP_CWORD=2
        _fermata fermata --blo instrument; echo "${COMPREPLY[@]}""#;
    sandbox.write("complete.bash", script);
    assert_eq!(sandbox.sh("bash complete.bash").success().stdout, "--blocking\n");
}

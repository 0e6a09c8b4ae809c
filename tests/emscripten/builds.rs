//! Real builds, run on Node. The ignored ones compile emcc's libraries, for minutes: scripts/toolchains.sh runs them.

use fermata_testkit::{Outcome, tools};

use crate::cli::sandbox::{Sandbox, assert_lacks, assert_mentions};

const SLEEP: &str = "1245 1001001001167 9 19\n";
const SUM: &str = "sum 385\n";
const LEVELS: [&str; 6] = ["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"];

/// The libraries that come compiled with Emscripten, which only `-O0` chooses by itself.
const READY_LIBRARIES: &str = "-nodefaultlibs -lc-debug -ldlmalloc-debug -lcompiler_rt -lnoexit -lstubs-debug";

/// A sandbox with the programs, and a root from `fermata setup`.
struct Project(Sandbox);

impl Project {
    fn new() -> Self {
        let project = Self(Sandbox::new());
        let (programs, binaryen) = (tools::repository("tests/emscripten/programs"), tools::installed("binaryen"));
        let setup = format!("EM_BINARYEN_ROOT='{}' fermata setup emscripten root", binaryen.display());
        project.sh(&format!("cp '{}'/* . && {setup} > exports", programs.display())).success();
        project
    }

    fn sh(&self, line: &str) -> Outcome {
        self.0.sh(&format!("PATH=\"{}:$PATH\"; {line}", tools::installed("emscripten/bin").display()))
    }

    /// Returns what it printed. Only emcc may say anything on stderr.
    #[track_caller]
    fn emcc(&self, arguments: &str) -> String {
        let outcome = self.sh(&format!(". ./exports; emcc {arguments}")).success();
        let starts = ["emcc: ", "cache:", "system_libs:", "shared:", "wrote symbol map"];
        let is_emccs = |line: &&str| starts.iter().any(|start| line.starts_with(start));
        assert_eq!(Vec::from_iter(outcome.stderr.lines().filter(|line| !is_emccs(line))), [""; 0], "{arguments}");
        outcome.stdout
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Outcome {
        self.emcc(&format!("{arguments} -o app.js"));
        self.sh("timeout 60 node app.js")
    }

    fn text(&self) -> String {
        wasmprinter::print_bytes(self.0.read("app.wasm")).unwrap()
    }
}

/// Builds a program with each set of flags.
fn assert_prints(expected: &str, common: &str, variants: &[&str]) {
    for flags in variants {
        let outcome = Project::new().run(&format!("{common} {flags}"));
        assert_eq!((outcome.code, &*outcome.stdout), (0, expected), "{common} {flags}: {}", outcome.stderr);
    }
}

#[test]
fn a_release_build_is_pruned_and_minified() {
    let project = Project::new();
    assert_eq!(project.run(&format!("sleep.c -Oz -sASYNCIFY {READY_LIBRARIES}")).success().stdout, SLEEP);
    let text = project.text();
    assert_mentions(&text, &[r#"(import "a" "a""#]);
    assert_lacks(&text, &["asyncify_", "text of EM_ASM", "Promise"]);
}

#[test]
fn a_debug_build_explains_a_full_buffer() {
    let outcome = Project::new().run("crash.c -DDEPTH=2000 -sASYNCIFY");
    assert_mentions(&outcome.stderr, &["may be due to ASYNCIFY_STACK_SIZE"]);
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn every_level() {
    assert_prints(SLEEP, "sleep.c -sASYNCIFY", &LEVELS);
    assert_prints(SLEEP, "sleep.c -DSYNC", &LEVELS);
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn settings_that_change_the_link() {
    let variants = [
        "-O2 -sASSERTIONS",
        "-Oz -sASSERTIONS=2",
        "-O2 -sSUPPORT_LONGJMP=wasm",
        "-Oz -sSUPPORT_LONGJMP=wasm -sWASM_LEGACY_EXCEPTIONS=0",
        "-O0 -sWASM=0",
        "-O2 -sWASM=0",
        "-Oz -sWASM=0 --emit-symbol-map",
        "-O3 -sWASM=2",
        "-O2 -sMEMORY64",
        "-Oz -sMEMORY64",
        "-Oz -sWASM_BIGINT=0",
        "-Oz -sIMPORTED_MEMORY -sALLOW_MEMORY_GROWTH -sALLOW_TABLE_GROWTH",
        "-Oz --profiling-funcs",
        "-O3 -sBINARYEN_IGNORE_IMPLICIT_TRAPS",
    ];
    assert_prints(SLEEP, "sleep.c -sASYNCIFY", &variants);
    assert_prints(SLEEP, "sleep.c -Oz", &["-sJSPI -sSUPPORT_LONGJMP=wasm"]);
    // The evaluator talks about its work.
    let evaluated = ". ./exports; emcc sleep.c -Oz -DSYNC -sEVAL_CTORS -o app.js && node app.js";
    assert_eq!(Project::new().sh(evaluated).success().stdout, SLEEP);
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn passes_that_stay_binaryens() {
    let variants = [
        "-O2 -sSAFE_HEAP",
        "-O2 -sEMULATE_FUNCTION_POINTER_CASTS",
        "-Oz -sMEMORY64=2",
        "-O2 -sMEMORY64=2 -gsource-map",
        "-Oz -sBINARYEN_EXTRA_PASSES=licm,code-pushing",
        "-O2 -sSAFE_HEAP -sASYNCIFY_REMOVE=square",
    ];
    assert_prints(SLEEP, "sleep.c -sASYNCIFY", &variants);
    assert_prints(SLEEP, "sleep.c -DSYNC", &variants[..3]);
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn old_engines_get_no_new_feature() {
    use wasmparser::{Validator, WasmFeatures};
    let original = WasmFeatures::WASM1 | WasmFeatures::CALL_INDIRECT_OVERLONG;
    for (flags, features) in [
        ("-sMIN_CHROME_VERSION=73", original),
        ("-sBINARYEN_EXTRA_PASSES=--disable-multivalue", WasmFeatures::WASM2 - WasmFeatures::MULTI_VALUE),
    ] {
        let project = Project::new();
        assert_eq!(project.run(&format!("sleep.c -sASYNCIFY -O2 -sPOLYFILL=0 {flags}")).success().stdout, SLEEP);
        Validator::new_with_features(features).validate_all(&project.0.read("app.wasm")).unwrap();
    }
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn lists() {
    let only = "-sASYNCIFY_ONLY='main,*_main,sort,compare,descend,jump,leave,dynCall_*'";
    let add = "-sASYNCIFY_IGNORE_INDIRECT -sASYNCIFY_ADD='sort,dynCall_*' -sASYNCIFY_IMPORTS='invoke_*'";
    for level in ["-O0", "-O2", "-Oz"] {
        assert_prints(SLEEP, &format!("sleep.c -sASYNCIFY {level}"), &[only, add, "-sASYNCIFY_REMOVE='*printf*'"]);
    }
    let advice = Project::new().emcc("sleep.c -O2 -sASYNCIFY -sASYNCIFY_ADVISE -o app.js");
    assert_mentions(&advice, &["[asyncify] `compare` can suspend: it calls `env.emscripten_sleep`"]);
    assert_lacks(&advice, &["`square`"]);

    let outcome = Project::new().run("sleep.c -O1 -sASYNCIFY -sASSERTIONS -sASYNCIFY_REMOVE=sort");
    assert_mentions(&outcome.stderr, &["unreachable"]);
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn fibers() {
    assert_prints(SUM, "fibers.c -sASYNCIFY", &["-O0", "-O2", "-O3", "-Oz"]);
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn exceptions() {
    for kind in ["-fexceptions", "-fwasm-exceptions"] {
        let variants = ["-O2 -sASYNCIFY", "-O3 -sASYNCIFY", "-Oz -sASYNCIFY", "-Oz -DSYNC"];
        assert_prints("unwound broken again\n", &format!("exceptions.cpp {kind}"), &variants);
    }
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn main_and_side_modules() {
    for flags in ["-O1 -sASYNCIFY", "-O2 -sASYNCIFY", "-Oz -sASYNCIFY", "-Oz -DSYNC"] {
        let project = Project::new();
        let imports = if flags.contains("ASYNCIFY") { "-sASYNCIFY_IMPORTS=sum_of" } else { "" };
        project.emcc(&format!("side_module.c -sSIDE_MODULE=2 {flags} -o side.wasm"));
        let outcome = project.run(&format!("main_module.c side.wasm -sMAIN_MODULE=2 {flags} {imports}"));
        assert_eq!(outcome.success().stdout, SUM, "{flags}");
    }
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn threads() {
    for flags in ["-O2 -sASYNCIFY", "-Oz -sASYNCIFY", "-O3 -DSYNC"] {
        let project = Project::new();
        let outcome = project.run(&format!("threads.c -pthread -sPTHREAD_POOL_SIZE=2 -sEXIT_RUNTIME {flags}"));
        assert_eq!(outcome.success().stdout, SUM, "{flags}");
        assert_lacks(&project.text(), &["text of EM_ASM"]);
    }
}

/// The index and the offset of each of the top two frames, after a trap.
fn stack_trace(project: &Project, flags: &str) -> Vec<(String, String)> {
    let trace = project.run(&format!("crash.c -DDEPTH=3 -sASYNCIFY {flags}")).stderr;
    let frames = trace.split("wasm-function[").skip(1).filter_map(|frame| {
        let (index, rest) = frame.split_once("]:")?;
        Some((index.to_owned(), rest.split([')', '\n']).next()?.to_owned()))
    });
    let frames: Vec<_> = frames.take(2).collect();
    assert_eq!(frames.len(), 2, "{trace}");
    frames
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn a_stack_trace_leads_to_the_source() {
    let source = include_str!("programs/crash.c");
    let lines = ["the trap", "the call"].map(|mark| 1 + source.lines().position(|line| line.contains(mark)).unwrap());
    let variants = [("-g", "dwarf"), ("-gsource-map", "sourcemap"), ("-gsource-map -sSAFE_HEAP", "sourcemap")];
    for (flags, format) in variants {
        for level in ["-O0", "-O2"] {
            let project = Project::new();
            for ((_, offset), line) in stack_trace(&project, &format!("{level} {flags}")).iter().zip(lines) {
                let place = project.sh(&format!("emsymbolizer -s {format} app.wasm {offset}")).success().stdout;
                assert!(place.contains(&format!("crash.c:{line}:")), "{level} {flags}: {place}");
            }
        }
    }
}

#[test]
#[ignore = "scripts/toolchains.sh runs it"]
fn a_symbol_map_names_the_frames() {
    for level in ["-O2", "-Oz", "-O2 -gsource-map"] {
        let project = Project::new();
        let frames = stack_trace(&project, &format!("{level} --emit-symbol-map"));
        let symbols = String::from_utf8(project.0.read("app.js.symbols")).unwrap();
        for ((index, _), name) in frames.iter().zip(["crash", "descend"]) {
            assert!(symbols.lines().any(|line| line == format!("{index}:{name}")), "{level}: {index} in {symbols}");
        }
        assert!(level.contains("-g") || !project.text().contains("$crash"), "{level}");
    }
}

//! Rewritten DWARF says of each instruction what the input's said.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use fermata_testkit::{Clang, run, tempdir, tools};
use wasm_fermata::{Globals, OptLevel, Options, transform};

use crate::debug::llvm::{Described, Landmark};
use crate::debug::{every_way, guests, sections};

/// Transforms a module, and checks what has to hold under any options.
fn rewritten(input: &[u8], before: &Described, options: &Options, way: &str) -> Described {
    let output = transform(input, options).unwrap();
    assert_eq!(output.report.warnings, [], "{way}");
    assert!(sections::dwarf(&output.wasm) != sections::dwarf(input), "{way}: no code moved");
    let after = Described::new(&output.wasm);

    let old_errors = before.errors();
    for (error, count) in after.errors() {
        assert!(count <= old_errors.get(&error).copied().unwrap_or(0), "{way}: {error}");
    }
    for function in after.entries().iter().filter(|entry| entry.tag == "DW_TAG_subprogram") {
        let is_a_body = |range| after.bodies.contains(range);
        assert!(function.ranges.iter().all(is_a_body), "{way}: {} covers {:?}", function.name, function.ranges);
    }
    let position = |mark: &Landmark| (mark.instruction.clone(), mark.frames[0].1.clone());
    let known: BTreeSet<_> = before.landmarks.values().map(position).collect();
    for mark in after.landmarks.values() {
        assert!(known.contains(&position(mark)), "{way}: {mark:?} is not in the input");
    }
    assert!(after.landmarks.values().any(|mark| !mark.frames[0].1.starts_with("??")), "{way}: no lines");
    after
}

/// Without optimisation, no function comes or goes, so every frame and variable has to be as it was.
fn assert_says_the_same(before: &Described, after: &Described, way: &str) {
    let marks = |described: &Described| described.landmarks.values().cloned().collect::<BTreeSet<_>>();
    assert_eq!(marks(before).symmetric_difference(&marks(after)).next(), None, "{way}");
    assert_eq!(before.variables().symmetric_difference(&after.variables()).next(), None, "{way}");
}

fn check_every_way(input: &[u8]) -> Described {
    let before = Described::new(input);
    for (way, options) in every_way() {
        let after = rewritten(input, &before, &options, &way);
        if !matches!(&*way, "O2" | "O3" | "Oz") {
            assert_says_the_same(&before, &after, &way);
        }
    }
    rewritten(input, &before, &Options::new().instrument(false).level(OptLevel::O2), "only optimised");
    before
}

#[test]
fn optimised_c_in_dwarf_4() {
    let before = check_every_way(&guests::c(&["-O2", "-gdwarf-4"]));
    assert!(before.variables().iter().any(|(mark, ..)| mark.frames[0].1.contains("main.c")));
    assert!(before.landmarks.values().any(|mark| mark.frames.len() > 1 && mark.frames[0].0 == "show"));
}

#[test]
fn optimised_c_in_dwarf_5() {
    let before = check_every_way(&guests::c(&["-O2", "-gdwarf-5"]));
    assert!(before.variables().iter().any(|(mark, ..)| mark.frames[0].1.contains("main.c")));
}

#[test]
fn unoptimised_c() {
    check_every_way(&guests::c(&["-O0", "-g"]));
}

#[test]
fn dwarf_2_with_indexes() {
    check_every_way(&guests::c(&["-O2", "-gdwarf-2", "-gdwarf-aranges", "-gpubnames"]));
}

#[test]
fn only_libc_has_dwarf() {
    check_every_way(&guests::c(&["-O2"]));
}

#[test]
fn a_64_bit_module() {
    let source = "
        __attribute__((import_name(\"pause\"))) int pause(int);
        int dropped(int x) { for (int i = 1; i < x; i++) x = pause(x) / i; return x; }
        __attribute__((export_name(\"run\"))) int run(int n) {
          int total = 1;
          for (int i = 1; i < n; i++) total += pause(total) / i;
          return total * n;
        }";
    let flags = ["--target=wasm64", "-O2", "-g", "-nostdlib", "-Wl,--no-entry"];
    check_every_way(&Clang::c().args(flags).source("wide.c", source).build());
}

#[test]
fn cxx_with_templates_in_two_units() {
    let template = "#include <cstdio>\n#include <vector>\n
        template <class T> __attribute__((noinline)) T product(const std::vector<T> &all) {
          T result = 1;
          for (T each : all) result *= std::printf(\"%d\", int(each)) / each;
          return result;
        }\n";
    let first = format!("{template} int other(); int main() {{ return product<int>({{1, 2}}) + other(); }}");
    let second = format!("{template} int other() {{ return product<int>({{3}}) + product<long>({{4}}); }}");
    let input = Clang::cxx().args(["-O1", "-g"]).source("first.cpp", &first).source("second.cpp", &second).build();
    let before = Described::new(&input);
    assert_says_the_same(&before, &rewritten(&input, &before, &Options::new(), "O0"), "O0");
    rewritten(&input, &before, &Options::new().level(OptLevel::O3), "O3");
}

#[test]
fn rust_with_its_standard_library() {
    let source = r#"
        #[link(wasm_import_module = "env")]
        unsafe extern "C" { safe fn pause(value: i32) -> i32; }
        #[unsafe(no_mangle)]
        pub extern "C" fn run(n: i32) -> usize {
            format!("{:?}", (1..n).map(|i| pause(i) * n / i).collect::<Vec<_>>()).len()
        }"#;
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("guest.rs"), source).unwrap();
    let flags = ["--edition=2024", "--target=wasm32-unknown-unknown", "--crate-type=cdylib", "-O", "-g", "guest.rs"];
    run(Command::new(tools::installed("rust/bin/rustc")).args(flags).current_dir(&directory)).success();
    let input = fs::read(directory.path().join("guest.wasm")).unwrap();
    let before = Described::new(&input);
    assert_says_the_same(&before, &rewritten(&input, &before, &Options::new(), "O0"), "O0");
    rewritten(&input, &before, &Options::new().level(OptLevel::O2), "O2");
}

#[test]
fn a_removed_function_has_no_addresses_and_identical_ones_keep_their_own() {
    let input = guests::c(&["-O2", "-g", "-Wl,--no-gc-sections"]);
    let has_code = |described: &Described, name: &str| {
        let is_it = |entry: &&crate::debug::llvm::Entry| entry.tag == "DW_TAG_subprogram" && entry.name == name;
        described.entries().iter().filter(is_it).any(|entry| !entry.ranges.is_empty())
    };
    let before = Described::new(&input);
    let after = rewritten(&input, &before, &Options::new().level(OptLevel::Oz), "Oz");
    assert!(has_code(&before, "never_called"));
    assert!(!has_code(&after, "never_called"));
    let has_lines = |name| after.landmarks.values().any(|mark| mark.frames[0].0 == name);
    assert!(has_lines("twin") && has_lines("other_twin"));
}

#[test]
fn a_frame_base_follows_its_global() {
    let input = guests::c(&["-O2", "-g"]);
    let uses_of = |described: &Described, global: u32| {
        described
            .dump("--debug-info")
            .matches(&format!("DW_AT_frame_base\t(DW_OP_WASM_location 0x3 {global:#x},"))
            .count()
    };
    let before = Described::new(&input);
    // The two imported globals come before the stack pointer.
    let after = rewritten(&input, &before, &Options::new().globals(Globals::Imported), "imported globals");
    assert!(uses_of(&before, 0) > 0);
    assert_eq!((uses_of(&after, 0), uses_of(&after, 2)), (0, uses_of(&before, 0)));
}

#[test]
fn dwarf_before_the_code_is_rewritten_too() {
    let input = guests::c(&["-O2", "-g"]);
    let early = sections::reordered(&input, |name| Some(!name.is_some_and(|name| name.starts_with(".debug_")) as u32));
    let before = Described::new(&input);
    assert_says_the_same(&before, &rewritten(&early, &before, &Options::new(), "early"), "early");
}

#[test]
fn the_output_can_be_rewritten_again() {
    let once = transform(&guests::c(&["-O2", "-g"]), &Options::new().instrument(false).level(OptLevel::O2)).unwrap();
    let before = Described::new(&once.wasm);
    assert_says_the_same(&before, &rewritten(&once.wasm, &before, &Options::new(), "again"), "again");
}

#[test]
fn dwarf_is_untouched_when_no_code_moves() {
    let input = guests::c(&["-O2", "-g", "-gpubnames"]);
    for options in [Options::new().instrument(false), Options::new().ignore_imports(true)] {
        assert!(sections::dwarf(&transform(&input, &options).unwrap().wasm) == sections::dwarf(&input));
    }
}

/// Its loop is vast, so the exits move inside it and the dispatch takes another form.
#[test]
fn a_large_interpreter() {
    let case = |n: usize| {
        format!(
            "case {n}: {{ int held = pause(sum + {n}) / code[1];
               if (held == {n}) goto failed;
               sum = pause(held * {n}) / (held ^ code[2]) + sum * code[3] + code[4] * code[5];
               break; }}\n"
        )
    };
    let source = format!(
        "__attribute__((import_name(\"pause\"))) int pause(int);
        __attribute__((export_name(\"run\"))) int run(const volatile int *code) {{
          int sum = 0;
          for (;; code += 6) switch (*code) {{\n{} default: return sum; }}
        failed:
          return pause(sum) / sum;
        }}",
        (1..=600).map(case).collect::<String>()
    );
    let flags = ["-O2", "-g", "-nostdlib", "-Wl,--no-entry"];
    let input = Clang::c().args(flags).source("interpreter.c", &source).build();
    let is_decoy = |bytes: &[u8]| matches!(bytes, [0x23, state, 0x23, again, 0x47, 0x0d] if state == again);
    assert!(transform(&input, &Options::new()).unwrap().wasm.windows(6).any(is_decoy), "the loop is not vast");
    check_every_way(&input);
}

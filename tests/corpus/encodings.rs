//! Less usual forms in which a linker writes a program.

use std::fs;
use std::process::Command;

use fermata_testkit::{Clang, Suspend, Wasi, compile, run, tempdir};
use wasm_encoder::{EntityType, ImportCompact, ImportSection, Imports, TypeSection};
use wasm_fermata::{Error, OptLevel, Options, transform};
use wasmparser::{Parser, Payload};

const HELLO: &str = "#include <stdio.h>\n__attribute__((export_name(\"greet\"))) void greet(void) { puts(\"hello\"); }
    int main(void) { greet(); }";

fn hello(flag: &str) -> Clang {
    Clang::c().args(["-O2", "-g", flag]).source("hello.c", HELLO)
}

fn sections_for_linkers(wasm: &[u8]) -> usize {
    let is_for_linker = |name: &str| name == "linking" || name.starts_with("reloc.");
    let payloads = Parser::new(0).parse_all(wasm).map(Result::unwrap);
    payloads.filter(|payload| matches!(payload, Payload::CustomSection(custom) if is_for_linker(custom.name()))).count()
}

#[test]
fn relocations_of_a_linked_module_are_dropped() {
    let input = hello("-Wl,--emit-relocs").build();
    assert!(sections_for_linkers(&input) > 2);
    let output = transform(&input, &Options::new().level(OptLevel::O2)).unwrap();
    assert_eq!(sections_for_linkers(&output.wasm), 0);
    let [warning] = &output.report.warnings[..] else { panic!("{:?}", output.report.warnings) };
    assert!(warning.to_string().contains("relocations were dropped"));
    let run = Wasi::new().run_suspending(&compile(output.wasm), Suspend::Everywhere).unwrap();
    assert_eq!(run.outcome.success().stdout, "hello\n");
}

#[cfg(unix)]
#[test]
fn clang_links_with_relocations_when_we_are_its_wasm_opt() {
    use std::env::{join_paths, split_paths, var_os};

    let bin = tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_fermata"), bin.path().join("wasm-opt")).unwrap();
    let path = join_paths([bin.path().to_owned()].into_iter().chain(split_paths(&var_os("PATH").unwrap()))).unwrap();
    let wasm = hello("-Wl,--emit-relocs").env("PATH", path).build();
    assert_eq!(sections_for_linkers(&wasm), 0);
    assert_eq!(Wasi::new().run(&compile(wasm)).unwrap().outcome.success().stdout, "hello\n");
}

#[test]
fn objects_are_refused_from_the_compiler_and_from_the_linker() {
    let scratch = tempdir().unwrap();
    fs::write(scratch.path().join("compiled.o"), hello("-c").build()).unwrap();
    run(Command::new("wasm-ld-19").args(["-r", "compiled.o", "-o", "linked.o"]).current_dir(&scratch)).success();
    for name in ["compiled.o", "linked.o"] {
        let outcome = transform(&fs::read(scratch.path().join(name)).unwrap(), &Options::new());
        assert!(matches!(outcome, Err(Error::Relocatable)), "{name}");
    }
}

#[test]
fn compact_imports_are_written_in_full() {
    let program = r#"(module
        (import "wasi_snapshot_preview1" (item "args_sizes_get") (item "environ_sizes_get") (func (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1"
            (item "sched_yield" (func $yield (result i32)))
            (item "proc_exit" (func $exit (param i32))))
        (memory (export "memory") 1)
        (func (export "_start")
            (drop (call 0 (i32.const 0) (i32.const 8)))
            (drop (call 1 (i32.const 4) (i32.const 8)))
            (drop (call $yield))
            (call $exit (i32.add (i32.mul (i32.load (i32.const 0)) (i32.const 10)) (i32.load (i32.const 4))))))"#;
    let input = wat::parse_str(program).unwrap();
    assert!(wasmparser::validate(&input).is_err(), "the imports are not compact");
    for level in [OptLevel::O0, OptLevel::Oz] {
        let output = transform(&input, &Options::new().level(level)).unwrap();
        let wasi = Wasi::new().args(["one", "two"]).env("NAME", "value");
        let run = wasi.run_suspending(&compile(output.wasm), Suspend::Everywhere).unwrap();
        assert_eq!((run.outcome.code, run.suspensions), (31, 4));
    }
}

#[test]
fn compact_imports_too_large_to_write_in_full_are_refused() {
    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    types.ty().function([], []);
    let items = vec![ImportCompact { name: "f", ty: EntityType::Function(0) }; 20_000];
    imports.imports(Imports::Compact1 { module: &"m".repeat(90_000), items: items.into() });
    let mut module = wasm_encoder::Module::new();
    module.section(&types).section(&imports);
    assert!(matches!(transform(module.as_slice(), &Options::new()), Err(Error::ModuleLimit { what: "bytes", .. })));
}

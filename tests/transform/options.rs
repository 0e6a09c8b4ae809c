//! What each option does.

use fermata_testkit::wasmtime::Val;
use wasm_fermata::{Error, Globals, Options};

use crate::transform::machine::{
    FRAMES, HEADER, Machine, PAUSE, assert_unreachable, compile, in_each_configuration, instrumented, module, transform,
};

const MODULE: &str = r#"(module
    (import "env" "sleep" (func $sleep))
    (import "net" "read" (func $read))
    (memory 1)
    (table $quiet funcref (elem $idle))
    (table $loud funcref (elem $napper))
    (func $idle)
    (func $napper (call $sleep))
    (func $reader.llvm.1234 (call $read))
    (func $above_napper (call $napper))
    (func $dispatcher (call_indirect $loud (i32.const 0)))
    (func $harmless (call_indirect $quiet (i32.const 0)))
    (func $above_harmless (call $harmless)))"#;

const READER: &str = "reader.llvm.1234";
const SLEEPERS: [&str; 3] = ["napper", "above_napper", "dispatcher"];

fn selected(options: Options) -> Vec<String> {
    instrumented(MODULE, &options)
}

fn refusal(options: Options) -> Error {
    wasm_fermata::transform(MODULE.as_bytes(), &options).unwrap_err()
}

#[test]
fn every_import_blocks_unless_some_are_named() {
    assert_eq!(selected(Options::new()), ["napper", READER, "above_napper", "dispatcher"]);
    assert_eq!(selected(Options::new().blocking([""; 0])), selected(Options::new()));
    assert_eq!(selected(Options::new().blocking(["env.sleep"])), SLEEPERS);
    assert_eq!(selected(Options::new().blocking(["net.*"])), [READER]);
}

#[test]
fn ignoring_imports_spares_those_that_are_named() {
    assert_eq!(selected(Options::new().ignore_imports(true)), [""; 0]);
    assert_eq!(selected(Options::new().ignore_imports(true).blocking(["*.read"])), [READER]);
}

#[test]
fn ignoring_indirect_calls_spares_listed_functions() {
    let options = Options::new().blocking(["env.sleep"]).ignore_indirect(true);
    assert_eq!(selected(options.clone()), ["napper", "above_napper"]);
    assert_eq!(selected(options.add_functions(["dispatcher"])), SLEEPERS);
}

#[test]
fn adding_a_function_adds_its_callers_unless_told_not_to() {
    let options = Options::new().ignore_imports(true).add_functions(["harmless"]);
    assert_eq!(selected(options.clone()), ["harmless", "above_harmless"]);
    assert_eq!(selected(options.propagate_added(false)), ["harmless"]);
}

#[test]
fn removing_a_function_removes_its_direct_callers() {
    assert_eq!(selected(Options::new().remove_functions(["napper", "disp*"])), [READER]);
}

#[test]
fn the_only_list_is_exact() {
    assert_eq!(selected(Options::new().only_functions(["napper", "harmless"])), ["napper", "harmless"]);
}

#[test]
fn an_entry_matches_through_a_linkers_suffix() {
    for entry in ["reader", "reader.llvm.99", "reader.llvm.1234"] {
        assert_eq!(selected(Options::new().only_functions([entry])), [READER]);
    }
}

#[test]
fn an_entry_that_matches_nothing_is_a_warning() {
    for options in [Options::new().remove_functions(["absent"]), Options::new().blocking(["env.absent"])] {
        let warnings = transform(MODULE, &options).report.warnings;
        assert!(matches!(&warnings[..], [warning] if warning.to_string().contains("absent")), "{warnings:?}");
    }
    assert_eq!(transform(MODULE, &Options::new().remove_functions(["*ea*"])).report.warnings, []);
}

#[test]
fn lists_that_cannot_be_meant_are_errors() {
    let only = Options::new().only_functions(["napper"]);
    assert!(matches!(refusal(only.clone().add_functions(["idle"])), Error::OnlyWithOtherList));
    assert!(matches!(refusal(only.remove_functions(["idle"])), Error::OnlyWithOtherList));
    let both = Options::new().add_functions(["nap*"]).remove_functions(["napper"]);
    assert!(matches!(refusal(both), Error::AddedAndRemoved { function } if function == "napper"));
    let import = Options::new().add_functions(["sleep"]);
    assert!(matches!(refusal(import), Error::ImportInList { entry, .. } if entry == "sleep"));
}

#[test]
fn a_list_for_a_stripped_module_is_an_error() {
    let outcome = wasm_fermata::transform(b"(module (func))", &Options::new().remove_functions(["main"]));
    assert!(matches!(outcome, Err(Error::Stripped { .. })));
}

#[test]
fn asserts_trap_where_an_uninstrumented_function_sees_an_unwind() {
    let module = module(
        r#"(func $inner (result i32) (call $pause (i32.const 1)))
        (func $hole (export "hole") (result i32) (i32.store (i32.const 0) (call $inner)) (i32.const 0))
        (func (export "sound") (result i32) (call $inner))"#,
    );
    in_each_configuration(|options| {
        let mut machine = Machine::new(&module, &options.remove_functions(["hole"]).asserts(true));
        machine.suspend("sound", &[]);
        assert_eq!(machine.finish("sound", &[]), 4);
        assert_unreachable(machine.try_call("hole", &[]));
        assert_eq!(machine.word(0), 0, "it traps before the junk is used");
    });
}

#[test]
fn the_globals_are_private_unless_they_are_shared() {
    let names = |globals| {
        let module = compile(MODULE, &Options::new().globals(globals));
        let imports = module.imports().map(|import| format!("{}.{}", import.module(), import.name()));
        let names = imports.chain(module.exports().map(|export| export.name().to_owned()));
        names.filter(|name| name.contains("__asyncify")).collect::<Vec<_>>()
    };
    assert_eq!(names(Globals::Private), [""; 0]);
    assert_eq!(names(Globals::Imported), ["env.__asyncify_state", "env.__asyncify_data"]);
    assert_eq!(names(Globals::Exported), ["__asyncify_state", "__asyncify_data"]);
}

#[test]
fn importing_the_globals_keeps_the_modules_own_apart() {
    let module = module(
        r#"(global $base i32 (i32.const 8))
        (global $count (export "count") (mut i32) (global.get $base))
        (data (global.get $base) "\05")
        (func $bump (global.set $count (i32.add (global.get $count) (i32.load (global.get $base)))))
        (func (export "run") (result i32) (call $bump) (call $pause (global.get $count)) (call $bump))"#,
    );
    let env = r#"(module
        (global (export "__asyncify_state") (mut i32) (i32.const 0))
        (global (export "__asyncify_data") (mut i32) (i32.const 0)))"#;
    in_each_configuration(|options| {
        let mut machine = Machine::linked(&module, &options.globals(Globals::Imported), |store, linker| {
            let env = linker.instantiate(&mut *store, &compile(env, &Options::new().instrument(false))).unwrap();
            linker.instance(store, "env", env).unwrap();
        });
        machine.reset_buffer(HEADER, 256);
        machine.suspend("run", &[]);
        assert_eq!((machine.finish("run", &[]), machine.global("count")), (40, 18));
    });
}

#[test]
fn buffers_go_in_the_memory_that_is_chosen_or_added() {
    let run = r#"(func (export "run") (param i32) (result i32) (i32.add (call $pause (i32.const 1)) (local.get 0)))"#;
    let module = format!(r#"(module {PAUSE} (memory (export "first") 1) (memory (export "second") 2) {run})"#);
    let choices = [
        (Options::new(), "first", 1),
        (Options::new().memory("second"), "second", 2),
        (Options::new().secondary_memory(3), "asyncify_memory", 3),
    ];
    for (options, memory, pages) in choices {
        let mut machine = Machine { memory, ..Machine::linked(&module, &options, |_, _| {}) };
        assert_eq!(machine.memory().size(&machine.store), pages);
        machine.reset_buffer(HEADER, 256);
        machine.try_call_with("run", &[Val::I32(50)]).unwrap();
        assert!(machine.stop_unwind() > 0);
        assert_eq!((machine.finish("run", &[0]), machine.word(HEADER)), (54, FRAMES));
        for other in ["first", "second"].into_iter().filter(|&other| other != memory) {
            machine.memory = other;
            assert_eq!(machine.bytes()[..2048], [0; 2048]);
        }
    }
}

#[test]
fn a_memory_that_cannot_hold_buffers_is_an_error() {
    let absent = wasm_fermata::transform(b"(module (memory 1) (memory 1))", &Options::new().memory("absent"));
    assert!(matches!(absent, Err(Error::NoSuchMemory { name }) if name == "absent"));
    assert!(matches!(refusal(Options::new().secondary_memory(0)), Error::SecondaryMemory { .. }));
    assert!(matches!(refusal(Options::new().secondary_memory(65537)), Error::SecondaryMemory { .. }));
}

#[test]
fn without_instrumentation_there_are_no_controls() {
    assert_eq!(selected(Options::new().instrument(false)), [""; 0]);
    assert_eq!(compile(MODULE, &Options::new().instrument(false)).exports().len(), 0);
}

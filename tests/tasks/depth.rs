//! A task that switches often is resumed in the middle of its stack, and nothing else shows that.

use std::sync::LazyLock;

use fermata_testkit::wasmtime::{Engine, Linker, Module, Store};
use fermata_testkit::{Clang, Suspend, Wasi, config, run};
use wasm_fermata::{OptLevel, Options, transform};
use wasmtime_wasi::{WasiCtxBuilder, p1};

use crate::tasks::guest::{Guest, expect_failure, expect_output, fermata, in_file, source};

static BUILDS: LazyLock<Vec<Guest>> = LazyLock::new(|| Guest::every_build("depth.c", &[]));
static INPUT: LazyLock<Vec<u8>> = LazyLock::new(|| Clang::c().arg("-O2").arg(source("depth.c")).build());
static ALONE: LazyLock<Guest> = LazyLock::new(|| Guest::build("depth.c", &["-DALONE"]));

fn with(arguments: &str) -> Wasi {
    Wasi::new().args(arguments.split(' '))
}

#[test]
fn results_are_those_of_a_program_that_never_switches() {
    for arguments in ["wandering 0 0", "wandering 0 30000", "staying 300 0", "replacing 100 8000"] {
        expect_output(&BUILDS, &with(arguments), &ALONE.run(arguments).success().stdout);
    }
}

#[test]
fn a_deep_switch_executes_about_as_much_as_a_shallow_one() {
    let engine = Engine::new(config().consume_fuel(true)).unwrap();
    let module = Module::new(&engine, &BUILDS[1].wasm).unwrap();
    let mut linker = Linker::new(&engine);
    p1::add_to_linker_sync(&mut linker, |wasi| wasi).unwrap();
    let instructions = |depth| {
        let mut store = Store::new(&engine, WasiCtxBuilder::new().args(&["guest", "staying", depth, "0"]).build_p1());
        store.set_fuel(1 << 40).unwrap();
        let start = linker.instantiate(&mut store, &module).unwrap().get_typed_func::<(), ()>(&mut store, "_start");
        start.unwrap().call(&mut store, ()).unwrap();
        (1 << 40) - store.get_fuel().unwrap()
    };
    // With whole stacks it would be some fifteen times, and the first thousand switches have those.
    let (shallow, deep) = (instructions("1"), instructions("64"));
    assert!(deep < 4 * shallow, "{shallow} and {deep}");
}

#[test]
fn exceptions_cross_frames_that_were_not_resumed() {
    let build =
        |flags: &[&str]| Clang::c().with_setjmp().args(["-O2", "-DTHROWS"]).args(flags).arg(source("depth.c")).build();
    let (input, translated) = (build(&[]), || Options::new().emit_exnref(true));
    let expected = Guest::new("alone", &build(&["-DALONE"]), &translated()).run("wandering 0 0").success();
    for level in [OptLevel::O0, OptLevel::O3, OptLevel::Oz] {
        assert_eq!(Guest::new("throws", &input, &translated().level(level)).run("wandering 0 0"), expected);
    }
    let legacy = transform(&input, &Options::new()).unwrap().wasm;
    assert_eq!(with("wandering 0 0").run_on_node(&legacy).unwrap().outcome, expected);
}

#[test]
fn tail_calls_and_asserts_change_nothing() {
    let input = Clang::c().args(["-O2", "-mtail-call"]).arg(source("depth.c")).build();
    let builds =
        [Guest::new("tail", &input, &Options::new()), Guest::new("asserts", &INPUT, &Options::new().asserts(true))];
    for arguments in ["wandering 0 0", "staying 100 0"] {
        expect_output(&builds, &with(arguments), &ALONE.run(arguments).success().stdout);
    }
}

#[test]
fn the_host_can_suspend_a_task_whose_stack_is_cut() {
    let guest = Guest::new("suspending", &INPUT, &Options::new().blocking(["wasi_snapshot_preview1.fd_write"]));
    for arguments in ["wandering 0 0", "writing 100 0"] {
        let run = with(arguments).run_suspending(&guest.module, Suspend::At(&["fd_write"])).unwrap();
        assert!(run.suspensions > 5);
        assert_eq!(run.outcome, ALONE.run(arguments));
    }
}

#[test]
fn a_buffer_that_cannot_hold_the_callers_is_an_overflow() {
    expect_failure(&BUILDS[1].run("replacing 1000 0"), 122, &["main has 1000 bytes: buffer overflow"]);
}

#[test]
fn a_deadlock_shows_whole_stacks() {
    let (_scratch, module) = in_file(&BUILDS[1].wasm);
    let outcome = run(fermata().arg("run").arg(module).args(["deadlock", "50", "0"]));
    assert_eq!((outcome.code, outcome.stderr.matches("descend").count()), (121, 100), "{outcome:?}");
}

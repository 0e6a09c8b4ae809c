//! What a guest holds of WASI comes back with it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fermata_testkit::{Clang, tools};
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::{self, ResourceLimiter};
use wasm_fermata::host::{Error, Program, Step, Suspended};

use crate::library::guests::*;
use crate::library::sandbox::{Sandbox, store_with, wasi_program};

fn files_program() -> Program<Log> {
    wasi_program(Clang::c().arg("-O1").arg(tools::repository("tests/library/programs/files.c")).build(), Options::new())
}

/// Runs to the guest's next new call of `wait`, and returns that with its argument.
fn next_wait(mut step: Step<Log, ()>, after: Option<i32>) -> Option<(Suspended<Log, ()>, i32)> {
    loop {
        let Step::Suspended(call) = step else { return None };
        match log(call.instance()).last().copied() {
            Some(last) if Some(last) > after => return Some((call, last)),
            _ => step = block_on(call.resume()).unwrap(),
        }
    }
}

fn start(program: &Program<Log>, sandbox: &Sandbox) -> Step<Log, ()> {
    let store = store_with(sandbox.context(&["data", "other"]).args(&["files", "x"]).env("KEPT", "kept"));
    block_on(program.instantiate(store).unwrap().start("_start", ())).unwrap()
}

const SEEN: &str = r#"the clock went on: 1
2 arguments, kept
renumber: 0
held: at 7 of 7, 1 links, read 7 "one TWO"
log: at 2 of 2, 1 links, read -1 ""
other: at 5 of 5, 1 links, read 5 "other"
renumbered: at 1 of 1, 1 links, read 1 "2"
closed: 1
moved: at 6 of 6, 1 links, read 6 "moved!"
beside it: at 0 of 6, 1 links, read 6 "moved!"
same inode: 1 1
reader: at 0 of 13, 0 links, read 13 "scratch space"
writer: at 13 of 13, 0 links, read -1 ""
blind: at 4 of 4, 0 links, read -1 ""
in a removed directory: -1
listed 100, and left none: 1
"#;

#[test]
fn a_guest_that_moves_at_every_wait_sees_what_one_that_stays_does() {
    let (program, staying, mut moving) = (files_program(), Sandbox::new(), Sandbox::new());
    assert!(next_wait(start(&program, &staying), Some(i32::MAX)).is_none());
    assert_eq!(staying.output(), SEEN);

    let (mut waiting, mut moves) = (next_wait(start(&program, &moving), None), 0);
    while let Some((mut call, number)) = waiting {
        let snapshot = block_on(call.save()).unwrap();
        drop(call);
        moving.migrate();
        let store = store_with(moving.context(&["other", "data"]).arg("another").env("KEPT", "lost"));
        waiting = next_wait(Step::Suspended(program.restore::<(), ()>(store, &snapshot).unwrap()), Some(number));
        moves += 1;
    }
    assert_eq!((moving.output().as_str(), moves), (SEEN, 8));
    assert_eq!(moving.files(), staying.files());
}

/// Its time passes only while an instance is being given memory.
#[derive(Clone, Default)]
struct LoadingClock(Arc<AtomicU64>);

impl wasmtime_wasi::HostMonotonicClock for LoadingClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.load(SeqCst)
    }
}

impl ResourceLimiter for LoadingClock {
    fn memory_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.0.fetch_add(1000, SeqCst);
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(true)
    }
}

#[test]
fn the_monotonic_clock_stands_still_during_a_restore() {
    let guest = r#"(import "wasi_snapshot_preview1" "clock_time_get" (func $time (param i32 i64 i32) (result i32)))
        (import "env" "wait" (func $wait (param i32) (result i32)))
        (memory (export "memory") 1)
        (func (export "run") (param i32) (result i32)
            (drop (call $wait (i32.const 0)))
            (drop (call $time (i32.const 1) (i64.const 0) (i32.const 8)))
            (i32.load (i32.const 8)))"#;
    let (program, clock) = (wasi_program(guest, Options::new()), LoadingClock::default());
    let new_store = || store_with(Sandbox::new().context(&[]).monotonic_clock(clock.clone()));
    let snapshot = block_on(suspend(&program.instantiate(new_store()).unwrap(), "run", 0).save()).unwrap();
    let (mut store, limiter) = (new_store(), clock.clone());
    store.limiter(move |_| Box::leak(Box::new(limiter.clone())));
    assert_eq!(block_on(program.restore::<i32, i32>(store, &snapshot).unwrap().finish()).unwrap(), 0);
    assert!(clock.0.load(SeqCst) > 0);
}

#[test]
fn a_file_or_a_directory_that_is_not_as_it_was_is_named() {
    let (program, sandbox) = (files_program(), Sandbox::new());
    let snapshot = block_on(next_wait(start(&program, &sandbox), Some(0)).unwrap().0.save()).unwrap();
    let restore = |store| program.restore::<(), ()>(store, &snapshot);
    let refusal = |store| match restore(store) {
        Err(Error::Mistake(mistake)) => mistake.to_string(),
        _ => panic!("it was not refused"),
    };
    assert!(refusal(store()).contains("saved with WASI"));
    assert!(refusal(store_with(&mut sandbox.context(&["data"]))).contains("had the directory /other"));

    let first = restore(sandbox.store()).unwrap();
    assert!(refusal(sandbox.store()).contains("in use by a program that was resumed before"));
    drop(first);

    fs::write(sandbox.path("data/log"), "b").unwrap();
    assert_eq!(refusal(sandbox.store()), "the open file /data/log has changed since it was saved");
    fs::remove_file(sandbox.path("data/log")).unwrap();
    assert_eq!(refusal(sandbox.store()), "the open file /data/log is missing");
    fs::write(sandbox.path("other/log"), "a").unwrap();
    std::os::unix::fs::symlink("../other/log", sandbox.path("data/log")).unwrap();
    assert!(refusal(sandbox.store()).contains("cannot open /data/log again"), "a link leads out of its directory");

    fs::rename(sandbox.path("other/log"), sandbox.path("data/log")).unwrap();
    block_on(restore(sandbox.store()).unwrap().finish()).unwrap();
    assert!(refusal(sandbox.store()).contains("has changed"), "it has been resumed once");
}

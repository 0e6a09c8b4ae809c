//! Many suspended calls in one process, beside wasmtime's own fibers.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anyhow::{Result, bail, ensure};
use fermata_testkit::{Clang, tools};
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::{self, Engine, Module, Store};
use wasm_fermata::host::{Data, Linker};

use crate::cost;
use crate::setup::Bench;
use crate::table::{Table, megabytes};

const HELPER: &str = "--helper-calls";
const CALLS: u32 = 10_000;

/// A label, and what the helper calls it.
const HOSTS: [(&str, &str); 3] = [
    ("Wasmtime's fibers, which need an instance each", "fibers"),
    ("The driver, with an instance each", "instances"),
    ("The driver, in one instance", "shared"),
];

type Call = Pin<Box<dyn Future<Output = Result<i32>>>>;

pub fn run(bench: &Bench) -> Result<()> {
    let module = bench.scratch_file();
    let clang = Clang::c().args(["-O2", "-mexec-model=reactor", "-Wl,--export=malloc,--export=free"]);
    fs::write(&module, clang.arg(tools::repository("bench/programs/serve.c")).build())?;

    let mut table =
        Table::new(&format!("{CALLS} suspended calls"), ["", "Resident memory", "Each", "CPU time for each"]);
    for (label, host) in HOSTS {
        let helper = |calls: u32| {
            let line = [
                env::current_exe()?.into(),
                HELPER.into(),
                host.into(),
                calls.to_string().into(),
                module.clone().into(),
            ];
            anyhow::Ok(line.to_vec())
        };
        let costs = cost::of_each(&[helper(CALLS + 1)?, helper(1)?], bench.runs)?;
        let (memory, time) = (costs[0].memory as f64 - costs[1].memory as f64, costs[0].cpu - costs[1].cpu);
        let each =
            [format!("{:.1} kB", memory / f64::from(CALLS) / 1e3), format!("{:.0} µs", time / f64::from(CALLS) * 1e6)];
        table.row([label.into(), megabytes(memory)].into_iter().chain(each));
    }
    table.print();
    Ok(())
}

/// Does the work of a helper, if this process was started as one.
pub fn serve_as_helper() -> Option<Result<()>> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let [mode, host, calls, module] = &arguments[..] else { return None };
    (mode == HELPER).then(|| suspend_all(&host.to_string_lossy(), calls.to_string_lossy().parse()?, &fs::read(module)?))
}

fn suspend_all(host: &str, count: i32, module: &[u8]) -> Result<()> {
    let engine = Engine::default();
    let mut calls = match host {
        "fibers" => on_fibers(&engine, module, count)?,
        _ => on_driver(&engine, module, count, host == "shared")?,
    };
    let context = &mut Context::from_waker(Waker::noop());
    ensure!(calls.iter_mut().all(|call| call.as_mut().poll(context).is_pending()), "a call did not suspend");
    for (request, call) in (0..).zip(&mut calls) {
        let Poll::Ready(result) = call.as_mut().poll(context) else { bail!("a call did not end") };
        ensure!(result? == 4 * request, "a call gave the wrong result");
    }
    Ok(())
}

fn on_fibers(engine: &Engine, module: &[u8], count: i32) -> Result<Vec<Call>> {
    let mut linker = wasmtime::Linker::new(engine);
    linker.func_wrap_async("env", "wait", |_, (request,): (i32,)| Box::new(answer_after(1, request)))?;
    let linked = linker.instantiate_pre(&Module::new(engine, module)?)?;
    let call = |request| {
        let (linked, mut store) = (linked.clone(), Store::new(engine, ()));
        Box::pin(async move {
            let instance = linked.instantiate_async(&mut store).await?;
            instance.get_typed_func::<(), ()>(&mut store, "_initialize")?.call_async(&mut store, ()).await?;
            Ok(instance.get_typed_func::<i32, i32>(&mut store, "serve")?.call_async(&mut store, request).await?)
        }) as Call
    };
    Ok((0..count).map(call).collect())
}

fn on_driver(engine: &Engine, module: &[u8], count: i32, shares_instance: bool) -> Result<Vec<Call>> {
    let mut linker = Linker::new(engine);
    // The driver polls once more, before it unwinds.
    linker.blocking("env", "wait", |_, (request,): (i32,)| answer_after(2, request))?;
    let program = linker.compile(module, Options::new())?;
    let instantiate = || program.instantiate(Store::new(engine, Data::new(())));
    let shared = shares_instance.then(instantiate).transpose()?;
    let call = |request| {
        let instance = shared.clone().map_or_else(instantiate, Ok)?;
        Ok(Box::pin(async move { Ok(instance.call::<i32, i32>("serve", request).await?) }) as Call)
    };
    (0..count).map(call).collect()
}

fn answer_after(mut polls: u32, request: i32) -> impl Future<Output = wasmtime::Result<i32>> {
    std::future::poll_fn(move |_| match polls.checked_sub(1) {
        Some(left) => {
            polls = left;
            Poll::Pending
        }
        None => Poll::Ready(Ok(request)),
    })
}

//! Runs a module for wasi-threads on wasmtime, with a real thread and an instance for each of the guest's threads.

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use wasmtime::{Caller, InstancePre, Linker, Module, SharedMemory, Store, WasmParams};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use super::{OUTPUT_LIMIT, Wasi};

struct Process {
    wasi: Wasi,
    stdout: MemoryOutputPipe,
    linked: OnceLock<InstancePre<Thread>>,
    last_id: AtomicI32,
}

type Thread = (WasiP1Ctx, Arc<Process>);

impl Process {
    fn store(self: &Arc<Self>, module: &Module) -> Result<Store<Thread>> {
        let context = self.wasi.context()?.stdout(self.stdout.clone()).build_p1();
        Ok(Store::new(module.engine(), (context, Arc::clone(self))))
    }

    fn call(self: &Arc<Self>, export: &str, arguments: impl WasmParams) -> Result<()> {
        let linked = self.linked.get().context("the module is linked first")?;
        let mut store = self.store(linked.module())?;
        Ok(linked.instantiate(&mut store)?.get_typed_func(&mut store, export)?.call(store, arguments)?)
    }
}

fn spawn(caller: Caller<Thread>, argument: i32) -> i32 {
    let process = Arc::clone(&caller.data().1);
    let id = process.last_id.fetch_add(1, Relaxed) + 1;
    std::thread::spawn(move || {
        // Nothing could wake a thread that waits to join this one.
        if let Err(trap) = process.call("wasi_thread_start", (id, argument)) {
            eprintln!("a thread has trapped: {trap:?}");
            std::process::exit(1);
        }
    });
    id
}

pub(super) fn run(wasi: &Wasi, module: &Module) -> Result<String> {
    let (stdout, linked, last_id) = (MemoryOutputPipe::new(OUTPUT_LIMIT), OnceLock::new(), AtomicI32::new(0));
    let process = Arc::new(Process { wasi: wasi.clone(), stdout, linked, last_id });
    let memory = module.imports().find_map(|import| import.ty().memory().cloned()).context("it imports no memory")?;

    let mut linker = Linker::new(module.engine());
    p1::add_to_linker_sync(&mut linker, |thread: &mut Thread| &mut thread.0)?;
    linker.define(process.store(module)?, "env", "memory", SharedMemory::new(module.engine(), memory)?)?;
    _ = process.linked.set(linker.func_wrap("wasi", "thread-spawn", spawn)?.instantiate_pre(module)?);
    process.call("_start", ())?;
    Ok(String::from_utf8(process.stdout.contents().into())?)
}

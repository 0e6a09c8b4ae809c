//! Runs a command for WASI preview 1 on wasmtime, as `fermata run` does.

use std::num::NonZeroUsize;

use wasmparser::{Operator, Parser, Payload};
use wasmtime::{Caller, Config, Engine, Instance, InstancePre, Linker, Module, Store};
use wasmtime::{WasmBacktrace, WasmBacktraceDetails};
use wasmtime_wasi::p1;
pub use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as abi, WasiSnapshotPreview1};
use wasmtime_wasi::runtime::in_tokio;
pub use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::driver_exports::SUSPENDING_PREFIX;
use crate::host::Error;
use crate::host::wasi::calls::{DEADLOCK_WRITE, proc_exit, with_memory};
pub use crate::host::wasi::inherit_stdio;
use crate::{Mistake, Options};

const SEED: &str = "fermata_seed";

/// A compiled program that needs only WASI.
pub struct Command(InstancePre<WasiP1Ctx>);

impl Command {
    /// Compiles a binary and links it. Only legacy exceptions, which wasmtime lacks, are translated first.
    pub fn load(wasm: &[u8]) -> Result<Self, Error> {
        Self::load_for(&engine()?, wasm, |_| {})
    }

    /// As [`load`](Self::load), on an engine of the caller's. In a deadlock, `show_stack` is given the call stack of
    /// each task, just after the scheduler has printed what that waits for.
    pub fn load_for(engine: &Engine, wasm: &[u8], show_stack: fn(&WasmBacktrace)) -> Result<Self, Error> {
        let translate = || crate::transform(wasm, &Options::new().instrument(false).emit_exnref(true));
        let translated = has_legacy_exceptions(wasm).map_err(crate::Error::from)?.then(translate).transpose()?;
        let wasm = translated.as_ref().map_or(wasm, |output| &output.wasm);
        let module = Module::new(engine, wasm).map_err(Error::Wasmtime)?;
        let mut linker = linker(engine, |context| context)?;
        let write = move |caller: Caller<WasiP1Ctx>, fd, vectors, count, written| {
            if (fd, vectors, count) == DEADLOCK_WRITE {
                show_stack(&WasmBacktrace::capture(&caller));
            }
            fd_write(caller, fd, vectors, count, written)
        };
        linker.func_wrap("wasi_snapshot_preview1", "fd_write", write).map_err(Error::Wasmtime)?;
        link_command(&linker, &module).map(Self)
    }

    /// Whether it has green threads, and was instrumented with a [seed](Options::seed).
    pub fn takes_seeds(&self) -> bool {
        self.0.module().get_export(SEED).is_some()
    }

    /// As [`run`](Self::run), on the schedule that a seed chooses. It fails unless it [takes seeds](Self::takes_seeds).
    pub fn run_with_seed(&self, context: WasiP1Ctx, seed: u64) -> wasmtime::Result<()> {
        let (mut store, instance) = self.instantiate(context)?;
        instance.get_typed_func::<u64, ()>(&mut store, SEED)?.call(&mut store, seed)?;
        start(instance, &mut store)
    }

    /// Runs it to its end, on this thread, which must not be an async runtime's. `proc_exit` gives an [`I32Exit`].
    pub fn run(&self, context: WasiP1Ctx) -> wasmtime::Result<()> {
        let (mut store, instance) = self.instantiate(context)?;
        start(instance, &mut store)
    }

    pub(crate) fn instantiate(&self, context: WasiP1Ctx) -> wasmtime::Result<(Store<WasiP1Ctx>, Instance)> {
        let mut store = Store::new(self.0.module().engine(), context);
        self.0.instantiate(&mut store).map(|instance| (store, instance))
    }
}

/// WASI's own, which a linker's entry cannot pass on to, since it looks for the memory of its caller.
fn fd_write(mut caller: Caller<WasiP1Ctx>, fd: i32, vectors: i32, count: i32, written: i32) -> wasmtime::Result<i32> {
    with_memory(&mut caller, |context, memory, fuel| {
        context.set_hostcall_fuel(fuel);
        in_tokio(abi::fd_write(context, memory, fd, vectors, count, written))
    })
}

fn has_legacy_exceptions(wasm: &[u8]) -> wasmparser::Result<bool> {
    for payload in Parser::new(0).parse_all(wasm) {
        let Payload::CodeSectionEntry(body) = payload? else { continue };
        for operator in body.get_operators_reader()? {
            if matches!(operator?, Operator::Try { .. }) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub(crate) fn start<T>(instance: Instance, store: &mut Store<T>) -> wasmtime::Result<()> {
    instance.get_typed_func::<(), ()>(&mut *store, "_start")?.call(store, ())
}

/// WASI preview 1, for a store from which `context` picks its state.
pub(crate) fn linker<T: Send + 'static>(
    engine: &Engine,
    context: fn(&mut T) -> &mut WasiP1Ctx,
) -> Result<Linker<T>, Error> {
    let mut linker = Linker::new(engine);
    p1::add_to_linker_sync(&mut linker, context).map_err(Error::Wasmtime)?;
    linker
        .allow_shadowing(true)
        .func_wrap("wasi_snapshot_preview1", "proc_exit", proc_exit)
        .map_err(Error::Wasmtime)?;
    Ok(linker)
}

/// Checks that a module is a program that needs only WASI, and links it.
pub(crate) fn link_command<T: 'static>(wasi: &Linker<T>, module: &Module) -> Result<InstancePre<T>, Error> {
    const HELP: &str = "only commands for WASI preview 1 can be run here; call other modules from a host of your own";
    let linked = wasi.instantiate_pre(module).map_err(|error| Mistake::new(format!("{error:#}"), HELP))?;
    let start = module.get_export("_start").or_else(|| module.get_export(&format!("{SUSPENDING_PREFIX}_start")));
    let start = start.and_then(|export| export.func().cloned());
    if start.is_none_or(|ty| ty.params().len() + ty.results().len() > 0) {
        return Err(Mistake::new("it exports no `_start` function without parameters or results", HELP).into());
    }
    Ok(linked)
}

/// An engine with every feature that fermata accepts and wasmtime has.
pub fn engine() -> Result<Engine, Error> {
    Engine::new(&config()).map_err(Error::Wasmtime)
}

/// The settings of [`engine`].
pub fn config() -> Config {
    let mut config = Config::new();
    config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true).wasm_tail_call(true);
    config.wasm_memory64(true).wasm_multi_memory(true).wasm_threads(true).shared_memory(true);
    config.wasm_wide_arithmetic(true).wasm_custom_page_sizes(true).wasm_branch_hinting(true);
    config.wasm_backtrace_details(WasmBacktraceDetails::Enable).wasm_backtrace_max_frames(NonZeroUsize::new(200));
    config
}

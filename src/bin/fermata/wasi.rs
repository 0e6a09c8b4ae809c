//! The engine and the WASI context of a guest, set up as the `wasmtime` command would.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Context;
use wasmtime::{Config, Engine, InstancePre, Linker, Module, WasmBacktraceDetails};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::terminal;

/// The exit code after a trap, as in `wasmtime run`.
pub const TRAP_EXIT_CODE: u8 = 134;

/// What a guest may see of its host.
#[derive(clap::Args)]
#[command(next_help_heading = "WASI")]
pub struct WasiArgs {
    /// Give the program a directory, under the same name or as GUEST
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    directories: Vec<String>,
    /// Set an environment variable, or pass it on if there is no value
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
}

impl WasiArgs {
    /// Each directory's path on the host, and its name in the guest.
    pub fn directories(&self) -> impl Iterator<Item = (&str, &str)> {
        self.directories.iter().map(|entry| entry.split_once("::").unwrap_or((entry, entry)))
    }

    /// A context with the arguments, variables and directories. Standard streams are the caller's to add.
    pub fn context(&self, module: &Path, arguments: &[String]) -> anyhow::Result<WasiCtxBuilder> {
        let mut context = WasiCtxBuilder::new();
        context.allow_blocking_current_thread(true);
        context.arg(module.file_name().unwrap_or_default().to_string_lossy()).args(arguments);
        for entry in &self.variables {
            if let Some((name, value)) = entry.split_once('=') {
                context.env(name, value);
            } else if let Ok(value) = std::env::var(entry) {
                context.env(entry, value);
            }
        }
        for (host, guest) in self.directories() {
            let opened = context.preopened_dir(host, guest, FsPerms::ReadWrite).map_err(anyhow::Error::from);
            opened.with_context(|| format!("cannot open the directory {host}"))?;
        }
        Ok(context)
    }
}

/// WASI preview 1, for a store from which `context` picks its state.
pub fn linker<T: Send + 'static>(engine: &Engine, context: fn(&mut T) -> &mut WasiP1Ctx) -> anyhow::Result<Linker<T>> {
    let mut linker = Linker::new(engine);
    p1::add_to_linker_sync(&mut linker, context)?;
    // wasmtime's own traps on a code above 125, such as that of `return -1`.
    let exit = |code: i32| -> wasmtime::Result<()> { Err(I32Exit(code).into()) };
    linker.allow_shadowing(true).func_wrap("wasi_snapshot_preview1", "proc_exit", exit)?;
    Ok(linker)
}

/// Checks that a module is a program that needs only WASI, and links it.
pub fn link_command<T: 'static>(wasi: &Linker<T>, module: &Module) -> anyhow::Result<InstancePre<T>> {
    const HELP: &str = "only commands for WASI preview 1 can be run here; call other modules from a host of your own";
    let linked = wasi.instantiate_pre(module).map_err(|error| terminal::mistake(format!("{error:#}"), HELP))?;
    let start = module.get_export("_start").and_then(|export| export.func().cloned());
    if start.is_none_or(|ty| ty.params().len() + ty.results().len() > 0) {
        return Err(terminal::mistake("it exports no `_start` function without parameters or results", HELP));
    }
    Ok(linked)
}

/// An engine with every feature that fermata accepts and wasmtime has.
pub fn engine() -> anyhow::Result<Engine> {
    let mut config = Config::new();
    config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true).wasm_tail_call(true);
    config.wasm_memory64(true).wasm_multi_memory(true).wasm_threads(true).shared_memory(true);
    config.wasm_wide_arithmetic(true).wasm_custom_page_sizes(true).wasm_branch_hinting(true);
    config.wasm_backtrace_details(WasmBacktraceDetails::Enable).wasm_backtrace_max_frames(NonZeroUsize::new(200));
    Ok(Engine::new(&config)?)
}

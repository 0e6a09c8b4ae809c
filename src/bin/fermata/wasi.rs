//! The WASI context of a guest, set up as the `wasmtime` command would.

use std::path::Path;

use anyhow::Context;
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

/// What a guest may see of its host.
#[derive(clap::Args)]
#[command(next_help_heading = "WASI")]
pub struct WasiArgs {
    #[command(flatten)]
    directories: DirectoryArgs,
    /// Set an environment variable, or pass it on if there is no value
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
}

#[derive(clap::Args)]
pub struct DirectoryArgs {
    /// Give the program a directory, under the same name or as GUEST
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    directories: Vec<String>,
}

impl WasiArgs {
    /// A context with the arguments, variables and directories, and this process's standard streams.
    pub fn context(&self, module: &Path, arguments: &[String]) -> anyhow::Result<WasiP1Ctx> {
        Ok(self.builder(module, arguments)?.build_p1())
    }

    pub fn builder(&self, module: &Path, arguments: &[String]) -> anyhow::Result<WasiCtxBuilder> {
        let mut context = self.directories.builder()?;
        context.arg(module.file_name().unwrap_or_default().to_string_lossy()).args(arguments);
        for entry in &self.variables {
            if let Some((name, value)) = entry.split_once('=') {
                context.env(name, value);
            } else if let Ok(value) = std::env::var(entry) {
                context.env(entry, value);
            }
        }
        Ok(context)
    }
}

impl DirectoryArgs {
    /// The start of a context, with the directories and this process's standard streams.
    pub fn builder(&self) -> anyhow::Result<WasiCtxBuilder> {
        let mut context = WasiCtxBuilder::new();
        wasm_fermata::wasi::inherit_stdio(&mut context).allow_blocking_current_thread(true);
        for (host, guest) in self.directories.iter().map(|entry| entry.split_once("::").unwrap_or((entry, entry))) {
            let opened = context.preopened_dir(host, guest, FsPerms::ReadWrite).map_err(anyhow::Error::from);
            opened.with_context(|| format!("cannot open the directory {host}"))?;
        }
        Ok(context)
    }
}

//! One module under measurement.

use std::cell::OnceCell;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use fermata_testkit::wasmtime::Module;
use fermata_testkit::{Outcome, Run, Suspend, Wasi, compile, engine};
use wasmparser::{Parser, Payload};

use crate::cost::with_cpu_time;

const WRITES: Suspend = Suspend::At(&["fd_write"]);

pub struct Subject {
    pub path: PathBuf,
    pub wasm: Vec<u8>,
    suspends: bool,
    caches_machine_code: bool,
    compiled: OnceCell<(Module, Duration)>,
    loaded: OnceCell<Module>,
}

impl Subject {
    /// A module that is run as it is.
    pub fn new(path: PathBuf) -> Result<Self> {
        let (wasm, compiled, loaded) = (fs::read(&path)?, OnceCell::new(), OnceCell::new());
        Ok(Self { path, wasm, suspends: false, caches_machine_code: false, compiled, loaded })
    }

    /// A module that is suspended and resumed at every write.
    pub fn suspending(path: PathBuf) -> Result<Self> {
        Ok(Self { suspends: true, ..Self::new(path)? })
    }

    /// Whether to keep wasmtime's machine code in a file beside the module.
    pub fn cached(self, caches_machine_code: bool) -> Self {
        Self { caches_machine_code, ..self }
    }

    /// The contents of the code section.
    pub fn code(&self) -> Result<&[u8]> {
        for payload in Parser::new(0).parse_all(&self.wasm) {
            if let Payload::CodeSectionStart { range, .. } = payload? {
                return Ok(&self.wasm[range]);
            }
        }
        Ok(&[])
    }

    pub fn code_size(&self) -> Result<f64> {
        Ok(self.code()?.len() as f64)
    }

    /// The module without its custom sections.
    pub fn stripped(&self) -> Result<Vec<u8>> {
        let mut module = wasm_encoder::Module::new();
        for payload in Parser::new(0).parse_all(&self.wasm) {
            if let Some((id @ 1.., range)) = payload?.as_section() {
                module.section(&wasm_encoder::RawSection { id, data: &self.wasm[range] });
            }
        }
        Ok(module.finish())
    }

    /// The CPU time that wasmtime takes to compile it.
    pub fn compile_time(&self) -> Duration {
        self.compiled().1
    }

    fn compiled(&self) -> &(Module, Duration) {
        self.compiled.get_or_init(|| with_cpu_time(|| compile(&self.wasm)))
    }

    pub fn module(&self) -> Result<&Module> {
        if !self.caches_machine_code {
            return Ok(&self.compiled().0);
        }
        if let Some(module) = self.loaded.get() {
            return Ok(module);
        }
        let mut hasher = DefaultHasher::new();
        (&self.wasm, engine().precompile_compatibility_hash()).hash(&mut hasher);
        let file = self.path.with_extension(format!("{:016x}.cwasm", hasher.finish()));
        if !file.exists() {
            fs::write(&file, self.compiled().0.serialize()?)?;
        }
        // SAFETY: the file is what `serialize` gave for this module and these settings.
        let module = unsafe { Module::deserialize(engine(), fs::read(file)?)? };
        Ok(self.loaded.get_or_init(|| module))
    }

    /// Compiles it, and returns what runs it on any thread.
    pub fn runner(&self) -> Result<impl Fn() -> Result<Run> + Sync> {
        let (module, suspends) = (self.module()?, self.suspends);
        Ok(move || if suspends { Wasi::new().run_suspending(module, WRITES) } else { Wasi::new().run(module) })
    }

    pub fn run_on_node(&self) -> Result<Run> {
        let wasi = Wasi::new();
        if self.suspends { wasi.run_suspending_on_node(&self.wasm, WRITES) } else { wasi.run_on_node(&self.wasm) }
    }
}

/// Holds every run of a program to the outcome of its first.
#[derive(Default)]
pub struct SameOutcome(Option<Outcome>);

impl SameOutcome {
    pub fn check(&mut self, what: &str, run: Run) -> Result<Run> {
        let Outcome { code, stderr, .. } = &run.outcome;
        ensure!(*code == 0, "{what} ended with exit code {code}:\n{stderr}");
        let first = self.0.get_or_insert_with(|| run.outcome.clone());
        ensure!(*first == run.outcome, "{what} printed something else than the first run did");
        Ok(run)
    }
}

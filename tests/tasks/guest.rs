//! Builds the programs of guests/, and runs their scenarios.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fermata_testkit::wasmtime::{Caller, Linker, Memory, Module, Store};
use fermata_testkit::{Clang, Outcome, TempDir, Wasi, compile, engine, run, tempdir, tools};
use wasm_fermata::{OptLevel, Options, transform};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

/// clang's flags, and fermata's level.
const BUILDS: [(&[&str], OptLevel); 4] = [
    (&["-O0"], OptLevel::O0),
    (&["-O2"], OptLevel::O0),
    (&["-O2", "-s"], OptLevel::O3),
    (&["-Oz", "-s"], OptLevel::Oz),
];

pub struct Guest {
    pub label: String,
    pub wasm: Vec<u8>,
    pub module: Module,
}

pub fn source(name: &str) -> PathBuf {
    tools::repository("tests/tasks/guests").join(name)
}

pub fn fermata() -> Command {
    Command::new(env!("CARGO_BIN_EXE_fermata"))
}

/// Builds a crate named `guest` that uses `fermata-guest`, and returns the directory of the result.
pub fn build_rust(source: &Path, crate_type: &str, profile: &str, flags: &str) -> (TempDir, PathBuf) {
    let scratch = tempdir().unwrap();
    let manifest = format!(
        "[package]\nname = 'guest'\nedition = '2024'\n[lib]\ncrate-type = ['{crate_type}']\npath = {source:?}\n\
         [dependencies]\nfermata-guest.path = {:?}\n[profile.release]\nstrip = true\n[workspace]",
        tools::repository("runtime-wasm/guest"),
    );
    fs::write(scratch.path().join("Cargo.toml"), manifest).unwrap();
    let mut cargo = Command::new(tools::installed("rust/bin/cargo"));
    cargo.current_dir(&scratch).env("RUSTC", tools::installed("rust/bin/rustc")).env("RUSTFLAGS", flags);
    cargo.args(["build", "--offline", "--target=wasm32-unknown-unknown", "--target-dir=target", "--profile", profile]);
    run(&mut cargo).success();
    let built = scratch.path().join("target/wasm32-unknown-unknown").join(profile.replace("dev", "debug"));
    (scratch, built)
}

/// Writes a module for a command to run. It lasts as long as the directory.
pub fn in_file(wasm: &[u8]) -> (TempDir, PathBuf) {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("guest.wasm");
    fs::write(&path, wasm).unwrap();
    (scratch, path)
}

impl Guest {
    pub fn new(label: &str, input: &[u8], options: &Options) -> Self {
        let wasm = transform(input, options).unwrap_or_else(|error| panic!("{label}: {error}")).wasm;
        Self { label: label.to_owned(), module: compile(&wasm), wasm }
    }

    /// At -O2, with the default options.
    pub fn build(name: &str, flags: &[&str]) -> Self {
        Self::new(name, &Clang::c().arg("-O2").args(flags).arg(source(name)).build(), &Options::new())
    }

    /// At each level, with and without names.
    pub fn every_build(name: &str, flags: &[&str]) -> Vec<Self> {
        let build = |(level_flags, level): (&[&str], OptLevel)| {
            let input = Clang::c().args(level_flags).args(flags).arg(source(name)).build();
            Self::new(&format!("{name} {level_flags:?}"), &input, &Options::new().level(level))
        };
        BUILDS.map(build).into()
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Wasi::new().args(arguments.split_whitespace()).run(&self.module).unwrap().outcome
    }

    pub fn run_on_node(&self, arguments: &str) -> Outcome {
        Wasi::new().args(arguments.split_whitespace()).run_on_node(&self.wasm).unwrap().outcome
    }
}

/// Runs every build on wasmtime and the last on Node too, and checks what they print.
#[track_caller]
pub fn expect_output(builds: &[Guest], wasi: &Wasi, expected: &str) {
    let on_wasmtime = builds.iter().map(|guest| (&*guest.label, wasi.run(&guest.module)));
    let on_node = builds.last().map(|guest| ("Node", wasi.run_on_node(&guest.wasm)));
    for (label, run) in on_wasmtime.chain(on_node) {
        let Outcome { stdout, stderr, code } = run.unwrap().outcome;
        assert_eq!((code, stdout.trim_end(), &*stderr), (0, expected, ""), "{label}");
    }
}

#[track_caller]
pub fn expect_failure(outcome: &Outcome, code: i32, parts: &[&str]) {
    assert!(outcome.code == code && parts.iter().all(|part| outcome.stderr.contains(part)), "{outcome:?}");
}

/// Plain WASI, for a test that adds imports or looks inside the instance.
pub struct Embedding<T: 'static> {
    pub store: Store<(WasiP1Ctx, T)>,
    pub linker: Linker<(WasiP1Ctx, T)>,
    stdout: MemoryOutputPipe,
    stderr: MemoryOutputPipe,
}

impl<T: Send> Embedding<T> {
    pub fn new(arguments: &str, state: T) -> Self {
        let (stdout, stderr) = (MemoryOutputPipe::new(1 << 20), MemoryOutputPipe::new(1 << 20));
        let arguments: Vec<_> = arguments.split_whitespace().collect();
        let wasi = WasiCtxBuilder::new()
            .arg("guest")
            .args(&arguments)
            .stdout(stdout.clone())
            .stderr(stderr.clone())
            .build_p1();
        let mut linker = Linker::new(engine());
        p1::add_to_linker_sync(&mut linker, |(wasi, _): &mut (WasiP1Ctx, T)| wasi).unwrap();
        linker.allow_shadowing(true);
        Self { store: Store::new(engine(), (wasi, state)), linker, stdout, stderr }
    }

    pub fn start(&mut self, module: &Module) -> (Outcome, Memory) {
        let instance = self.linker.instantiate(&mut self.store, module).unwrap();
        let ended = instance.get_typed_func::<(), ()>(&mut self.store, "_start").unwrap().call(&mut self.store, ());
        (self.outcome(ended), instance.get_memory(&mut self.store, "memory").unwrap())
    }

    pub fn outcome(&self, ended: wasmtime::Result<()>) -> Outcome {
        let exit_code = |error: wasmtime::Error| match error.downcast_ref() {
            Some(&wasmtime_wasi::I32Exit(code)) => code,
            None => panic!("{error:?}"),
        };
        let text = |pipe: &MemoryOutputPipe| String::from_utf8_lossy(&pipe.contents()).into_owned();
        Outcome { stdout: text(&self.stdout), stderr: text(&self.stderr), code: ended.err().map_or(0, exit_code) }
    }
}

pub fn memory_and_state<'a, T>(caller: &'a mut Caller<'_, (WasiP1Ctx, T)>) -> (&'a mut [u8], &'a mut T) {
    let memory = caller.get_export("memory").and_then(|export| export.into_memory()).unwrap();
    let (bytes, (_, state)) = memory.data_and_store_mut(caller);
    (bytes, state)
}

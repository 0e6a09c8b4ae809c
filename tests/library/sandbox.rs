//! A place for a guest of the driver's WASI to run in.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fermata_testkit::{TempDir, tempdir};
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::Store;
use wasm_fermata::host::{Data, Program};
use wasm_fermata::wasi::{FsPerms, WasiCtxBuilder};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use crate::library::guests::{Log, engine, linker};

/// It has WASI beside `env.wait`.
pub fn wasi_program(module: impl AsRef<[u8]>, options: Options) -> Program<Log> {
    linker().wasi().unwrap().compile(module.as_ref(), options).unwrap()
}

pub fn store_with(context: &mut WasiCtxBuilder) -> Store<Data<Log>> {
    Store::new(engine(), Data::new(Log::new()).with_wasi(context.build_p1()))
}

/// The directories `/data` and `/other`, and all the output of the guests that have had them.
pub struct Sandbox {
    directory: TempDir,
    output: MemoryOutputPipe,
}

impl Sandbox {
    pub fn new() -> Self {
        let directory = tempdir().unwrap();
        ["data", "other"].iter().for_each(|name| fs::create_dir(directory.path().join(name)).unwrap());
        Self { directory, output: MemoryOutputPipe::new(1 << 20) }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join(path)
    }

    pub fn context(&self, directories: &[&str]) -> WasiCtxBuilder {
        let mut context = WasiCtxBuilder::new();
        context.allow_blocking_current_thread(true).stdout(self.output.clone()).stderr(self.output.clone());
        for name in directories {
            context.preopened_dir(self.path(name), format!("/{name}"), FsPerms::ReadWrite).unwrap();
        }
        context
    }

    pub fn store(&self) -> Store<Data<Log>> {
        store_with(&mut self.context(&["data", "other"]))
    }

    pub fn output(&self) -> String {
        String::from_utf8(self.output.contents().into()).unwrap()
    }

    /// A directory has no contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let (mut files, mut directories) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(self.directory.path().join(&directory)).unwrap().map(Result::unwrap) {
                let (path, contents) = (directory.join(entry.file_name()), fs::read(entry.path()).ok());
                directories.extend(contents.is_none().then(|| path.clone()));
                files.insert(path, contents);
            }
        }
        files
    }

    /// Leaves only copies of the files, as a move to another machine does.
    pub fn migrate(&mut self) {
        let elsewhere = tempdir().unwrap();
        let copy = |path: &Path, contents: Option<Vec<u8>>| match contents {
            Some(contents) => fs::write(path, contents),
            None => fs::create_dir(path),
        };
        self.files().into_iter().for_each(|(path, contents)| copy(&elsewhere.path().join(path), contents).unwrap());
        self.directory = elsewhere;
    }
}

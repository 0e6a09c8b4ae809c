//! An instrumented module, compiled, with what a snapshot has to know of it.

use std::sync::OnceLock;

use wasmtime::{Engine, Module};

use super::Error;
use super::snapshot::format::{self, Hash};

pub struct Compiled {
    pub module: Module,
    pub hash: Hash,
    pub wasm: Vec<u8>,
    deflated: OnceLock<Vec<u8>>,
}

impl Compiled {
    pub fn new(engine: &Engine, wasm: Vec<u8>) -> Result<Self, Error> {
        let module = Module::from_binary(engine, &wasm).map_err(Error::Wasmtime)?;
        Ok(Self { module, hash: format::hash(&wasm), wasm, deflated: OnceLock::new() })
    }

    pub fn deflated(&self) -> &[u8] {
        self.deflated.get_or_init(|| format::deflate_module(&self.wasm))
    }
}

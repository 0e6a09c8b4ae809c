//! Turns a module of the suite into one that suspends.

use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;
use fermata_testkit::anyhow::{Result, anyhow};
use fermata_testkit::inject::{Injector, Point, inject};
use wasm_encoder::InstructionSink;
use wasm_fermata::{Error, Options};

/// A function this short gets a pause before every instruction, and a longer one about this many.
const PAUSES: usize = 24;

struct Pauses(Rng);

impl Injector for Pauses {
    fn at(&mut self, point: &Point, code: &mut InstructionSink) {
        if point.index == 0 || self.0.usize(..point.length) < PAUSES {
            point.call_pause(code).drop();
        }
    }
}

/// Injects pauses into a valid module, and transforms it.
pub fn suspending(wasm: &[u8], options: &Options) -> Result<Vec<u8>> {
    let injected = inject(wasm, &mut Pauses(Rng::with_seed(wasm.len() as u64)))?;
    Ok(transform(&injected, options)??)
}

/// The outer error is a panic.
pub fn transform(module: &[u8], options: &Options) -> Result<Result<Vec<u8>, Error>> {
    panic::catch_unwind(AssertUnwindSafe(|| wasm_fermata::transform(module, options).map(|output| output.wasm)))
        .map_err(|_| anyhow!("the transformation panicked"))
}

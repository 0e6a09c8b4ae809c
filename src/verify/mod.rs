//! Finds out whether a WASI program still works when it really suspends, as `fermata verify` does.
//!
//! The original runs first, against the real WASI, and every call is recorded. The instrumented
//! program then runs against that record, suspending at each blocking import. It has to make the same
//! calls with the same data, and it gets the same answers, so clocks, randomness and input repeat and
//! no file is touched twice. Buffers live in a memory of their own, so all addresses repeat too.
//!
//! Legacy exceptions, which wasmtime refuses, are translated for both runs.

mod checked;
mod effects;
mod finding;
mod hole;
mod record;
mod replay;

use std::borrow::Cow;

use crate::host::Error;
use crate::wasi::WasiP1Ctx;
use crate::{Explanation, OptLevel, Options, Suspender, Warning};
pub use finding::{Ending, Finding};

/// A program and the options that it is to be instrumented with.
pub struct Verifier<'a> {
    binary: Cow<'a, [u8]>,
    options: Options,
    explanation: Explanation,
}

impl<'a> Verifier<'a> {
    /// Analyses a module, given as the linker wrote it or as text.
    pub fn new(module: &'a [u8], options: Options) -> Result<Self, Error> {
        let (binary, options) = (crate::to_binary(module)?, options.instrument(true).asserts(true).emit_exnref(true));
        Ok(Self { explanation: crate::explain(&binary, &options)?, binary, options })
    }

    /// What a user should hear of, such as a list entry that matches nothing.
    pub fn warnings(&self) -> &[Warning] {
        self.explanation.warnings()
    }

    /// Runs the program, which acts on `context` once. This blocks the thread, which must not be an async runtime's.
    ///
    /// An error says that the program cannot be tested. What a test shows is a [`Finding`].
    pub fn run(&self, context: WasiP1Ctx) -> Result<Finding, Error> {
        let unoptimised = self.options.clone().level(OptLevel::O0);
        if self.explanation.suspender() != Suspender::Host {
            return checked::run(self, unoptimised, context);
        }

        // Whatever would stop the second run should do so before the first has changed any file.
        let runnable = crate::transform(&self.binary, &Options::new().instrument(false).emit_exnref(true))?;
        let original = record::Original::load(&runnable.wasm)?;
        let instrumented = replay::Instrumented::load(self, original.module(), &self.options)?;
        let recording = original.run(context).map_err(Error::Wasmtime)?;
        let finding = instrumented.replay(&recording)?;

        // Inlining blames a caller for its callee's fault. A replay changes nothing, so look again without it.
        let transformed = |options| crate::transform(&self.binary, options).map(|output| output.wasm);
        if !finding.is_sound() && transformed(&self.options)? != transformed(&unoptimised)? {
            let exact = replay::Instrumented::load(self, original.module(), &unoptimised)?.replay(&recording)?;
            if !exact.is_sound() {
                return Ok(exact);
            }
        }
        Ok(finding)
    }
}

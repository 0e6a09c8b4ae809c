//! Runs a program that suspends itself. It has no uninstrumented form, so it runs once, with the checks on.

use wasmtime::{Global, Instance, Store, Val, ValType};

use super::{Ending, Finding, Verifier, hole};
use crate::host::Error;
use crate::wasi::{self, Command, WasiP1Ctx};
use crate::{Globals, Options, Suspender, TaskFailure};

pub fn run(verifier: &Verifier, options: Options, context: WasiP1Ctx) -> Result<Finding, Error> {
    let output = crate::transform(&verifier.binary, &options.globals(Globals::Exported))?;
    let (mut store, instance) = Command::load(&output.wasm)?.instantiate(context).map_err(Error::Trap)?;
    let probe = Probe::attach(instance, &mut store).map_err(Error::Wasmtime)?;
    let ending = match wasi::start(instance, &mut store) {
        Ok(()) if probe.is_suspending(&mut store) => {
            let help = "a WASI host cannot resume it; call `asyncify.stop_unwind` before `_start` returns";
            return Ok(Finding::fault("`_start` returned in the middle of an unwind or a rewind", help));
        }
        Ok(()) => Ending::Exit(0),
        Err(trap) => match Ending::of(&trap) {
            Ending::Trap(_) if probe.is_suspending(&mut store) => {
                return Ok(hole::Backtrace::new(&verifier.explanation, &output, &trap).after_trap(&trap));
            }
            ending => ending,
        },
    };

    let uses_tasks = verifier.explanation.suspender() == Suspender::Scheduler;
    Ok(match ending {
        Ending::Trap(_) => Finding::fault(
            format!("the program ended with {ending} of its own, outside any unwind or rewind"),
            "`fermata run` shows the backtrace",
        ),
        Ending::Exit(code) if uses_tasks && TaskFailure::from_exit_code(code).is_some() => Finding::fault(
            format!("the program ended with {ending}, which is one of the scheduler's failures"),
            "see the scheduler's message above; if there is none, give the program another exit code",
        ),
        _ if !probe.has_unwound(&mut store) => Finding::never_suspended("give it input that makes it switch"),
        Ending::Exit(exit_code) => Finding::Checked { exit_code },
    })
}

/// Watches the two globals of the ABI.
struct Probe {
    state: Global,
    header: Global,
}

impl Probe {
    fn attach(instance: Instance, store: &mut Store<WasiP1Ctx>) -> wasmtime::Result<Self> {
        let mut global = |name| instance.get_global(&mut *store, name).expect("the options export it");
        let probe = Self { state: global("__asyncify_state"), header: global("__asyncify_data") };
        // No header can be at the last address, so any unwind changes this.
        let is_wide = matches!(probe.header.ty(&*store).content(), ValType::I64);
        probe.header.set(store, if is_wide { Val::I64(-1) } else { Val::I32(-1) })?;
        Ok(probe)
    }

    fn is_suspending(&self, store: &mut Store<WasiP1Ctx>) -> bool {
        self.state.get(store).i32() != Some(0)
    }

    fn has_unwound(&self, store: &mut Store<WasiP1Ctx>) -> bool {
        !matches!(self.header.get(store), Val::I32(-1) | Val::I64(-1))
    }
}

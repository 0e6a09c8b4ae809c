//! Runs a program that suspends itself. It has no uninstrumented form, so it runs once, with the checks on.

use wasm_fermata::{Globals, Options, Suspender, TaskFailure};
use wasmtime::{Global, Instance, Module, Store, Val, ValType};
use wasmtime_wasi::p1::WasiP1Ctx;

use super::{Ending, Finding, Subject, hole};
use crate::wasi;

pub fn run(subject: &Subject, options: Options, context: WasiP1Ctx) -> anyhow::Result<Finding> {
    let output = wasm_fermata::transform(subject.binary, &options.globals(Globals::Exported))?;
    let module = Module::new(&subject.engine, &output.wasm)?;
    let linker = wasi::linker(&subject.engine, |context| context)?;
    let linked = wasi::link_command(&linker, &module)?;

    let mut store = Store::new(&subject.engine, context);
    let instance = linked.instantiate(&mut store)?;
    let probe = Probe::attach(instance, &mut store)?;
    let ending = match instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ()) {
        Ok(()) if probe.is_suspending(&mut store) => {
            let help = "a WASI host cannot resume it; call `asyncify.stop_unwind` before `_start` returns";
            return Ok(Finding::fault("`_start` returned in the middle of an unwind or a rewind", help));
        }
        Ok(()) => Ending::Exit(0),
        Err(trap) => match Ending::of(&trap) {
            Ending::Trap(_) if probe.is_suspending(&mut store) => {
                return Ok(hole::Stack::new(&subject.explanation, &output, &trap).after_trap(&trap));
            }
            ending => ending,
        },
    };

    let uses_tasks = subject.explanation.suspender() == Suspender::Scheduler;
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
        _ => Finding::Sound(format!(
            "the program suspended itself and ended with {ending}; every function that an unwind passed is instrumented"
        )),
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

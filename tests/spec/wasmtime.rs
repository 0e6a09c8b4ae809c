//! Executes a script's commands on wasmtime.

use std::collections::HashMap;

use fermata_testkit::anyhow::{Context, Result, bail, ensure};
use fermata_testkit::inject::BUFFER_MEMORY;
use fermata_testkit::pause::{Buffer, Host, Schedule};
use fermata_testkit::quick_engine;
use fermata_testkit::wasmtime::{self, Instance, Module, ThrownException, Trap, Val};
use wast::token::Id;

use crate::spec::script::{Action, Command, Engine, Expectation};
use crate::spec::values;

/// Enough for a native stack that is about to overflow.
const BUFFER_PAGES: usize = 256;

/// What the suite expects of its host.
const SPECTEST: &str = r#"(module
    (func (export "print"))
    (func (export "print_i32") (param i32))
    (func (export "print_i64") (param i64))
    (func (export "print_f32") (param f32))
    (func (export "print_f64") (param f64))
    (func (export "print_i32_f32") (param i32 f32))
    (func (export "print_f64_f64") (param f64 f64))
    (global (export "global_i32") i32 (i32.const 666))
    (global (export "global_i64") i64 (i64.const 666))
    (global (export "global_f32") f32 (f32.const 666.6))
    (global (export "global_f64") f64 (f64.const 666.6))
    (table (export "table") 10 20 funcref)
    (table (export "table64") i64 10 20 funcref)
    (memory (export "memory") 1 2)
    (memory (export "shared_memory") 1 2 shared))"#;

/// Things by their `$name`, and the latest under `None`.
struct Named<T>(HashMap<Option<String>, T>);

impl<T: Clone> Named<T> {
    fn insert(&mut self, id: Option<Id>, value: T) {
        self.0.insert(id.map(|id| id.name().to_owned()), value.clone());
        self.0.insert(None, value);
    }

    fn get(&self, id: Option<Id>) -> Result<T> {
        self.0.get(&id.map(|id| id.name().to_owned())).cloned().context("its module is missing")
    }
}

pub struct Wasmtime {
    host: Host,
    modules: Named<Module>,
    instances: Named<Instance>,
}

impl Wasmtime {
    pub fn new(suspends: bool) -> Self {
        let buffer = Buffer { memory: BUFFER_MEMORY, range: 0..BUFFER_PAGES << 16 };
        let mut host = Host::new(quick_engine(), if suspends { Schedule::Thinning } else { Schedule::Never }, buffer);
        host.store.data_mut().max_pauses = 100_000_000;
        let env = format!(
            r#"(module
                (memory (export "buffers") {BUFFER_PAGES})
                (global (export "__asyncify_state") (mut i32) (i32.const 0))
                (global (export "__asyncify_data") (mut i32) (i32.const 0)))"#
        );
        for (name, text) in [("spectest", SPECTEST), ("env", &env)] {
            let instance = host.instantiate(&compile(&wat::parse_str(text).unwrap()).unwrap()).unwrap();
            host.linker.instance(&mut host.store, name, instance).unwrap();
        }
        Self { host, modules: Named(HashMap::new()), instances: Named(HashMap::new()) }
    }

    /// The inner result is the action's own.
    fn perform(&mut self, action: Action) -> Result<wasmtime::Result<Vec<Val>>> {
        let store = &mut self.host.store;
        Ok(match action {
            Action::Invoke(call) => {
                let args: Result<Vec<_>> = call.args.iter().map(|arg| values::argument(store, arg)).collect();
                self.host.call(self.instances.get(call.module)?, call.name, &args?)
            }
            Action::Get(instance, name) => {
                let global = self.instances.get(instance)?.get_global(&mut *store, name).context("no such global")?;
                Ok(vec![global.get(store)])
            }
            Action::Instantiate(wasm) => self.host.instantiate(&compile(&wasm)?).map(|_| Vec::new()),
        })
    }

    fn check(&mut self, outcome: wasmtime::Result<Vec<Val>>, expectation: Expectation) -> Result<()> {
        let store = &mut self.host.store;
        match (outcome, expectation) {
            (Ok(_), Expectation::Success) => {}
            (Ok(actual), Expectation::Results(expected)) => {
                let same = actual.len() == expected.len()
                    && actual.iter().zip(&expected).all(|(actual, expected)| values::matches(store, actual, expected));
                ensure!(same, "it returned {actual:?}, not {expected:?}");
            }
            (Ok(actual), _) => bail!("it returned {actual:?} instead of failing"),
            (Err(error), Expectation::Trap(message)) if error.downcast_ref().is_some_and(|&trap| is(trap, message)) => {
            }
            (Err(error), Expectation::Exception) if error.is::<ThrownException>() => {
                store.take_pending_exception();
            }
            (Err(error), Expectation::LinkError) if error.to_string().contains("import") => {}
            (Err(error), Expectation::Trap(message)) => bail!("expected the trap `{message}`: {error:#}"),
            (Err(error), _) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Engine for Wasmtime {
    fn execute(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Define(name, wasm) => self.modules.insert(name, compile(&wasm)?),
            Command::Instantiate { instance, module } => {
                self.instances.insert(instance, self.host.instantiate(&self.modules.get(module)?)?);
            }
            Command::Register(name, instance) => {
                self.host.linker.instance(&mut self.host.store, name, self.instances.get(instance)?)?;
            }
            Command::Assert(action, expectation) => {
                let outcome = self.perform(action)?;
                self.check(outcome, expectation)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<usize> {
        Ok(self.host.store.data().suspensions)
    }
}

fn compile(wasm: &[u8]) -> wasmtime::Result<Module> {
    Module::new(quick_engine(), wasm)
}

/// Whether a trap is the one that the suite describes in these words.
fn is(trap: Trap, message: &str) -> bool {
    match trap {
        Trap::IndirectCallToNull => message.starts_with("uninitialized element"),
        Trap::TableOutOfBounds => {
            message.starts_with("undefined element") || message.starts_with("out of bounds table")
        }
        Trap::NullReference => message.starts_with("null "),
        _ => trap.to_string().contains(message),
    }
}

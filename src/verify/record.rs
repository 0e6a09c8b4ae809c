//! Runs the original program against the real WASI, and records every call.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use wasmtime::{Caller, Extern, FuncType, Instance, Linker, Memory, Module, Store, Val, format_err};

use super::Ending;
use super::effects::{self, Watch, Write};
use crate::Mistake;
use crate::host::Error;
use crate::wasi::{self, WasiP1Ctx, link_command};

/// How much of a call's data is kept to be shown.
const EXCERPT: usize = 120;

pub struct Recording {
    pub calls: Arc<[Call]>,
    pub ending: Ending,
}

pub struct Call {
    pub request: Request,
    pub writes: Vec<Write>,
    /// Absent if the call ended the program.
    pub errno: Option<i32>,
}

/// All that a program passes to one call.
#[derive(PartialEq, Eq)]
pub struct Request {
    pub import: Arc<str>,
    pub arguments: Vec<u64>,
    pub excerpt: Vec<u8>,
    /// Of the whole data, so that output takes no room in a recording.
    hash: u64,
}

impl Request {
    pub fn new(import: &Arc<str>, params: &[Val], memory: &[u8]) -> Self {
        let unsigned = |value: &Val| match *value {
            Val::I32(value) => value.cast_unsigned().into(),
            _ => value.unwrap_i64().cast_unsigned(),
        };
        let arguments: Vec<_> = params.iter().map(unsigned).collect();
        let data = effects::input(import, &arguments, memory);
        let mut hasher = DefaultHasher::new();
        data.hash(&mut hasher);
        Self {
            import: import.clone(),
            arguments,
            excerpt: data[..data.len().min(EXCERPT)].to_vec(),
            hash: hasher.finish(),
        }
    }
}

pub fn guest_memory<T>(caller: &mut Caller<'_, T>) -> wasmtime::Result<Memory> {
    caller.get_export("memory").and_then(Extern::into_memory).ok_or_else(|| format_err!("no memory is exported"))
}

/// Each function import's module, name and type.
pub fn imports(module: &Module) -> impl Iterator<Item = (&str, &str, FuncType)> {
    module.imports().filter_map(|import| Some((import.module(), import.name(), import.ty().func()?.clone())))
}

pub struct Original {
    module: Module,
    wasi: Linker<Recorder>,
}

struct Recorder {
    wasi: WasiP1Ctx,
    calls: Vec<Call>,
    forwarder: Option<Instance>,
}

impl Original {
    pub fn load(binary: &[u8]) -> Result<Self, Error> {
        let module = Module::new(&wasi::engine()?, binary).map_err(Error::Wasmtime)?;
        let wasi = wasi::linker(module.engine(), |recorder: &mut Recorder| &mut recorder.wasi)?;
        link_command(&wasi, &module)?;
        let memory = module.get_export("memory");
        if !memory.is_some_and(|memory| memory.memory().is_some_and(|ty| !ty.is_shared() && !ty.is_64())) {
            let help = "`fermata verify` runs programs for wasm32-wasip1, without threads";
            return Err(Mistake::new("it exports no unshared 32-bit memory named `memory`", help).into());
        }
        Ok(Self { module, wasi })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn run(&self, wasi: WasiP1Ctx) -> wasmtime::Result<Recording> {
        let engine = self.module.engine();
        let forwarder = Arc::new(Forwarder { module: forwarder_module(&self.module)?, wasi: self.wasi.clone() });
        let mut linker = Linker::new(engine);
        linker.allow_shadowing(true);
        for (module, name, ty) in imports(&self.module) {
            let (import, forwarder) = (Arc::from(name), forwarder.clone());
            linker.func_new(module, name, ty, move |mut caller, params, results| {
                record(&mut caller, &forwarder, &import, params, results)
            })?;
        }
        let mut store = Store::new(engine, Recorder { wasi, calls: Vec::new(), forwarder: None });
        let outcome =
            linker.instantiate(&mut store, &self.module).and_then(|instance| wasi::start(instance, &mut store));
        let ending = outcome.map_or_else(|error| Ending::of(&error), |()| Ending::Exit(0));
        Ok(Recording { calls: store.into_data().calls.into(), ending })
    }
}

fn record(
    caller: &mut Caller<'_, Recorder>,
    forwarder: &Forwarder,
    import: &Arc<str>,
    params: &[Val],
    results: &mut [Val],
) -> wasmtime::Result<()> {
    let memory = guest_memory(caller)?;
    let request = Request::new(import, params, memory.data(&*caller));
    let watch = Watch::new(import, &request.arguments, memory.data(&*caller));

    let function = forwarder.instance(caller, memory)?.get_func(&mut *caller, import);
    let outcome = function.expect("it exports every import").call(&mut *caller, params, results);

    let errno = outcome.as_ref().ok().and_then(|()| results.first()?.i32());
    let writes = if errno == Some(0) { watch.writes(&request.arguments, memory.data(&*caller)) } else { Vec::new() };
    caller.data_mut().calls.push(Call { request, writes, errno });
    outcome
}

/// Wasmtime's WASI finds the memory among its caller's exports, so it can only be called from a module.
struct Forwarder {
    module: Module,
    wasi: Linker<Recorder>,
}

impl Forwarder {
    fn instance(&self, caller: &mut Caller<'_, Recorder>, memory: Memory) -> wasmtime::Result<Instance> {
        if let Some(instance) = caller.data().forwarder {
            return Ok(instance);
        }
        let mut linker = self.wasi.clone();
        linker.define(&*caller, "guest", "memory", memory)?;
        let instance = linker.instantiate(&mut *caller, &self.module)?;
        Ok(*caller.data_mut().forwarder.insert(instance))
    }
}

/// A module that exports the guest's memory, and a function that calls each of its imports.
fn forwarder_module(guest: &Module) -> wasmtime::Result<Module> {
    // These have been linked against WASI, so their names are plain words.
    let distinct: std::collections::BTreeMap<_, _> =
        imports(guest).map(|(module, name, ty)| (name, (module, ty))).collect();
    let (mut declarations, mut definitions) = (String::new(), String::new());
    for (name, (module, ty)) in distinct {
        let params = ty.params().map(|ty| format!("(param {ty})"));
        let signature: String = params.chain(ty.results().map(|ty| format!("(result {ty})"))).collect();
        let arguments: String = (0..ty.params().len()).map(|index| format!("(local.get {index})")).collect();
        declarations += &format!(r#"(import "{module}" "{name}" (func ${name} {signature}))"#);
        definitions += &format!(r#"(func (export "{name}") {signature} (call ${name} {arguments}))"#);
    }
    let text =
        format!(r#"(module {declarations} (memory (export "memory") (import "guest" "memory") 0) {definitions})"#);
    Module::new(guest.engine(), crate::to_binary(text.as_bytes())?)
}

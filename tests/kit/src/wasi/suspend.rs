//! Suspends a WASI guest on wasmtime.
//!
//! The buffer is the last page of the guest's memory, borrowed: its bytes are set aside before the unwind and put
//! back after the rewind. No guest code runs in between, and the memory does not grow behind its allocator.

use std::collections::BTreeMap;

use wasmtime::error::Context;
use wasmtime::{
    AsContextMut, Caller, FuncType, Instance, Linker, Memory, Module, Result, Store, TypedFunc, Val, ensure,
};

use super::{BUFFER_SIZE, Host, Suspend, Times};

const WASI: &str = "wasi_snapshot_preview1";
const HEADER_SIZE: usize = 8;
const NORMAL: i32 = 0;
const UNWINDING: i32 = 1;
const REWINDING: i32 = 2;

#[derive(Default)]
pub(super) struct Suspender {
    pub suspensions: u64,
    pub peak_buffer: usize,
    pub host_time: Times,
    guest: Option<Guest>,
    /// The name and arguments of the suspended call.
    pending: Option<(String, Vec<i64>)>,
    borrowed: Vec<u8>,
}

#[derive(Clone)]
struct Guest {
    memory: Memory,
    relay: Instance,
    start_unwind: TypedFunc<u32, ()>,
    stop_unwind: TypedFunc<(), ()>,
    start_rewind: TypedFunc<u32, ()>,
    stop_rewind: TypedFunc<(), ()>,
    get_state: TypedFunc<(), i32>,
}

impl Guest {
    fn of(store: &Host) -> Result<Self> {
        store.suspender.guest.clone().context("the start function called an import that suspends")
    }

    fn header(&self, store: impl AsContextMut) -> usize {
        self.memory.data_size(store) - BUFFER_SIZE
    }

    /// The bytes between the header and its `position`.
    fn buffer_use(&self, mut store: impl AsContextMut) -> Result<usize> {
        let (header, mut position) = (self.header(&mut store), [0; 4]);
        self.memory.read(store, header, &mut position)?;
        (u32::from_le_bytes(position) as usize).checked_sub(header + HEADER_SIZE).context("the buffer underflowed")
    }
}

/// Instantiates a module with the chosen imports replaced by ones that suspend.
pub(super) fn instantiate(
    store: &mut Store<Host>,
    wasi: &Linker<Host>,
    module: &Module,
    suspend: Suspend,
) -> Result<Instance> {
    let chosen: BTreeMap<&str, FuncType> = module
        .imports()
        .filter(|import| import.module() == WASI && suspend.includes(import.name()))
        .filter_map(|import| Some((import.name(), import.ty().func()?.clone())))
        .collect();
    let mut linker = wasi.clone();
    linker.allow_shadowing(true);
    for (&name, ty) in &chosen {
        let owned = name.to_owned();
        linker.func_new(WASI, name, ty.clone(), move |caller, args, results| import(caller, &owned, args, results))?;
    }
    let instance = linker.instantiate(&mut *store, module)?;

    let memory = instance.get_memory(&mut *store, "memory").context("the module exports no memory")?;
    let mut linker = wasi.clone();
    linker.define(&*store, "guest", "memory", memory)?;
    let relay = Module::new(store.engine(), wat::parse_str(relay(&chosen))?)?;
    let guest = Guest {
        memory,
        relay: linker.instantiate(&mut *store, &relay)?,
        start_unwind: instance.get_typed_func(&mut *store, "asyncify_start_unwind")?,
        stop_unwind: instance.get_typed_func(&mut *store, "asyncify_stop_unwind")?,
        start_rewind: instance.get_typed_func(&mut *store, "asyncify_start_rewind")?,
        stop_rewind: instance.get_typed_func(&mut *store, "asyncify_stop_rewind")?,
        get_state: instance.get_typed_func(&mut *store, "asyncify_get_state")?,
    };
    store.data_mut().suspender.guest = Some(guest);
    Ok(instance)
}

/// WASI functions find the memory among their caller's exports, so the host calls them through this module.
fn relay(functions: &BTreeMap<&str, FuncType>) -> String {
    let (mut imports, mut bodies) = (String::new(), String::new());
    for (name, ty) in functions {
        let params = ty.params().map(|ty| format!("(param {ty})"));
        let signature: String = params.chain(ty.results().map(|ty| format!("(result {ty})"))).collect();
        let arguments: String = (0..ty.params().len()).map(|index| format!("(local.get {index})")).collect();
        imports += &format!(r#"(import "{WASI}" "{name}" (func ${name} {signature}))"#);
        bodies += &format!(r#"(func (export "{name}") {signature} (call ${name} {arguments}))"#);
    }
    format!(r#"(module {imports} (memory (export "memory") (import "guest" "memory") 0) {bodies})"#)
}

/// Calls `start`, and rewinds into it until it returns for good.
pub(super) fn drive(store: &mut Store<Host>, start: &TypedFunc<(), ()>) -> Result<()> {
    let guest = Guest::of(store.data())?;
    loop {
        start.call(&mut *store, ())?;
        let began = Times::now();
        match guest.get_state.call(&mut *store, ())? {
            NORMAL => return Ok(()),
            state => ensure!(state == UNWINDING, "_start returned while still rewinding"),
        }
        guest.stop_unwind.call(&mut *store, ())?;
        let (used, header) = (guest.buffer_use(&mut *store)?, guest.header(&mut *store));
        guest.start_rewind.call(&mut *store, header as u32)?;

        let suspender = &mut store.data_mut().suspender;
        suspender.suspensions += 1;
        suspender.peak_buffer = suspender.peak_buffer.max(used);
        suspender.host_time += began.elapsed();
    }
}

/// Stands in for a WASI function: it starts an unwind, and makes the real call once the rewind arrives.
fn import(mut caller: Caller<Host>, name: &str, args: &[Val], results: &mut [Val]) -> Result<()> {
    let began = Times::now();
    let guest = Guest::of(caller.data())?;
    let call = (name.to_owned(), args.iter().filter_map(|arg| arg.i64().or(arg.i32().map(i64::from))).collect());
    let state = guest.get_state.call(&mut caller, ())?;

    let Some(suspended) = caller.data_mut().suspender.pending.take() else {
        caller.data_mut().suspender.pending = Some(call);
        start_unwind(&mut caller, &guest)?;
        results.fill(Val::I32(-1));
        caller.data_mut().suspender.host_time += began.elapsed();
        return Ok(());
    };
    ensure!(state == REWINDING, "{name} was called during an unwind");
    ensure!(call == suspended, "{suspended:?} was suspended, and the rewind arrived at {call:?}");
    stop_rewind(&mut caller, &guest)?;
    let real = guest.relay.get_func(&mut caller, name).expect("the relay exports every chosen import");
    caller.data_mut().suspender.host_time += began.elapsed();
    real.call(caller, args, results)
}

fn start_unwind(caller: &mut Caller<Host>, guest: &Guest) -> Result<()> {
    let header = guest.header(&mut *caller);
    let (memory, host) = guest.memory.data_and_store_mut(&mut *caller);
    memory[header..].clone_into(&mut host.suspender.borrowed);
    // Nothing may read the borrowed page before it is given back.
    memory[header..].fill(0xa5);
    let words = [header + HEADER_SIZE, header + BUFFER_SIZE].map(|word| (word as u32).to_le_bytes());
    memory[header..][..HEADER_SIZE].copy_from_slice(words.as_flattened());
    guest.start_unwind.call(caller, header as u32)
}

fn stop_rewind(caller: &mut Caller<Host>, guest: &Guest) -> Result<()> {
    guest.stop_rewind.call(&mut *caller, ())?;
    let left = guest.buffer_use(&mut *caller)?;
    ensure!(left == 0, "the rewind left {left} bytes in the buffer");
    let header = guest.header(&mut *caller);
    let (memory, host) = guest.memory.data_and_store_mut(caller);
    memory[header..].copy_from_slice(&host.suspender.borrowed);
    Ok(())
}

//! Moves a suspended program's state out of an instance, and into another.
//!
//! Frames name sites by number and hold values in an order that the instrumenter chose, so they mean
//! nothing to other code. A snapshot therefore carries the instrumented module, and is resumed on that.

pub mod format;
pub mod wasi;

use std::sync::Arc;

use serde_bytes::Bytes;
use wasmtime::{Extern, Global, Memory, Ref, Store, Val, WasmParams, WasmResults, bail, ensure};

use super::compiled::Compiled;
use super::machine::{Birth, Machine};
use super::stacks::StackPlan;
use super::{Data, Error, Instance, Linker, Program, Suspended};
use crate::Mistake;
use crate::driver_exports::{DROP_AGAIN, GLOBAL_PREFIX, MEMORY_PREFIX, REFERENCE_PREFIX, WAITING_REFERENCES};
use format::{Envelope, Snapshot, Source, Stack, StackPointer, State};

/// Writing only the pieces that differ leaves the rest of a new memory uncommitted.
const PIECE: usize = 1 << 16;

/// What an instance's module was made from, and for.
pub struct Lineage {
    pub source: Option<Source>,
    pub blocking: Vec<String>,
    pub stores_references: bool,
}

/// Why no call of the instance can ever be saved.
pub fn lasting_obstacle<T>(machine: &mut Machine<T>) -> Option<&'static str> {
    if machine.lineage.stores_references {
        return Some("it changes tables, or objects that it was made with, and references have no form as bytes");
    }
    let is_shared = |memory: &Extern| matches!(memory, Extern::SharedMemory(_));
    exports(machine, MEMORY_PREFIX).iter().any(is_shared).then_some("it has a shared memory")
}

/// Why a suspended call cannot be saved just now.
pub fn passing_obstacle<T>(machine: &mut Machine<T>) -> Option<&'static str> {
    let holders = [globals(machine, WAITING_REFERENCES), globals(machine, REFERENCE_PREFIX)].concat();
    let is_empty = |value: Val| value.i32() == Some(0) || value.ref_().is_some_and(|reference| reference.is_null());
    if machine.stacks.in_use() > 1 {
        Some("another call is suspended in the same instance")
    } else if !holders.iter().all(|holder| is_empty(holder.get(&mut wasmtime::RootScope::new(&mut machine.store)))) {
        Some("a frame or a global holds a reference")
    } else if machine.store.data().tasks.as_ref().is_some_and(|tasks| tasks.holds_answers()) {
        Some("a task has yet to take an import's answer")
    } else if machine.store.data().last_words.is_some() {
        Some("the scheduler has reported a failure")
    } else {
        machine.store.data().wasi.as_ref().filter(|wasi| wasi.is_writing()).map(|_| "it is in the middle of a write")
    }
}

pub fn save<T>(machine: &mut Machine<T>, export: &str, stack: Stack, capture: &[u8]) -> Result<Vec<u8>, Error> {
    if let Some(obstacle) = lasting_obstacle(machine).or_else(|| passing_obstacle(machine)) {
        return Err(Error::CannotSave(obstacle));
    }
    let wasi = machine.store.data_mut().wasi.as_mut().map(|wasi| wasi.save()).transpose()?;
    let globals = globals(machine, GLOBAL_PREFIX).iter().map(|global| bits(global.get(&mut machine.store))).collect();
    let memories = memories(machine).iter().map(|memory| Bytes::new(memory.data(&machine.store))).collect();
    let program = Envelope {
        source: machine.lineage.source.clone(),
        stack_pointer: machine.stacks.pointer_index().map_or(StackPointer::Absent, StackPointer::Global),
        module_hash: machine.compiled.hash,
        module: machine.compiled.deflated(),
        state: &State { export, stack, capture, globals, memories }.deflate(),
    };
    let blocking = Some(machine.lineage.blocking.clone());
    let parked = machine.store.data().tasks.as_ref().map(|tasks| tasks.parked()).unwrap_or_default();
    Ok(Snapshot { program, blocking, wasi, parked, is_interrupted: machine.is_interrupted }.encode())
}

/// With a `program`, the snapshot has to come from the same input.
pub fn restore<T, Params, Results>(
    linker: &Linker<T>,
    program: Option<&Program<T>>,
    mut store: Store<Data<T>>,
    bytes: &[u8],
) -> Result<Suspended<T, Results>, Error>
where
    Params: WasmParams + Copy + Default + 'static,
    Results: WasmResults + 'static,
{
    let Snapshot { program: envelope, blocking, wasi, parked, is_interrupted } = Snapshot::decode(bytes)?;
    let (source, blocking) = match program {
        Some(program) => (program.source_after(envelope.source.as_ref())?, blocking.unwrap_or(linker.blocking.clone())),
        None => (envelope.source.clone(), blocking.ok_or(Error::ForeignSnapshot)?),
    };
    if let Some(saved) = &wasi {
        let missing = || Mistake::new("the program was saved with WASI", "give the store one with `Data::with_wasi`");
        store.data_mut().wasi.as_mut().ok_or_else(missing)?.restore(saved)?;
    }
    let (compiled, stacks) = code(linker, program, &envelope)?;
    // The saved code would run on through an unwind that any other import started.
    let is_new = |import: String| linker.blocking.contains(&import) && !blocking.contains(&import);
    if compiled.module.imports().any(|import| is_new(format!("{}.{}", import.module(), import.name()))) {
        return Err(Error::ForeignSnapshot);
    }

    let inflated = format::inflate(envelope.state)?;
    let state = State::decode(&inflated)?;
    let lineage = Arc::new(Lineage { source, blocking, stores_references: false });
    let mut machine = Machine::new(linker, store, compiled, &stacks, lineage, Birth::Snapshot)?;
    fill(&mut machine, &state).map_err(Error::Wasmtime)?;
    machine.stacks.adopt(state.stack);
    machine.is_interrupted = is_interrupted;
    if let Some(tasks) = &machine.store.data().tasks {
        tasks.restore(parked);
    }
    if let (Some(saved), Some(wasi)) = (&wasi, &mut machine.store.data_mut().wasi) {
        wasi.restart_clock(saved)?;
    }
    let entry = machine.entry(state.export, Params::default())?;
    Ok(Suspended::restored(Instance::new(machine), entry, state.stack, state.capture.to_vec()))
}

fn code<T>(
    linker: &Linker<T>,
    program: Option<&Program<T>>,
    envelope: &Envelope,
) -> Result<(Arc<Compiled>, StackPlan), Error> {
    let (compiled, mut stacks) = if let Some(program) = program {
        (program.compiled_for(envelope)?, program.stacks.clone())
    } else {
        let compiled = Compiled::new(linker.engine(), format::inflate(envelope.module)?)?;
        let stacks = StackPlan::new(&compiled.wasm, None).map_err(crate::Error::from)?;
        (Arc::new(compiled), stacks)
    };
    match envelope.stack_pointer {
        StackPointer::Absent => stacks.pointer = None,
        StackPointer::Global(index) => stacks.pointer = Some(index),
        StackPointer::Unrecorded => {}
    }
    stacks.may_have_stack |= stacks.pointer.is_some();
    Ok((compiled, stacks))
}

fn fill<T>(machine: &mut Machine<T>, saved: &State) -> wasmtime::Result<()> {
    if let Some(obstacle) = lasting_obstacle(machine) {
        bail!("cannot restore the program: {obstacle}");
    }
    let (numbers, references) = (globals(machine, GLOBAL_PREFIX), globals(machine, REFERENCE_PREFIX));
    let (memories, store) = (memories(machine), &mut machine.store);
    for (global, &bits) in numbers.iter().zip(&saved.globals) {
        let value = with_bits(global.get(&mut *store), bits);
        global.set(&mut *store, value)?;
    }
    for global in references {
        let null = Ref::null(global.ty(&*store).content().unwrap_ref().heap_type());
        global.set(&mut *store, null.into())?;
    }
    for (memory, contents) in memories.iter().zip(&saved.memories) {
        let Some(missing) = contents.len().checked_sub(memory.data_size(&*store)) else {
            bail!("a memory of the new instance is already larger than the saved one")
        };
        let pages = missing as u64 / memory.page_size(&*store);
        memory.grow(&mut *store, pages)?;
        ensure!(memory.data_size(&*store) == contents.len(), "a saved memory is no whole number of pages");
        let pieces = memory.data_mut(&mut *store).chunks_mut(PIECE).zip(contents.chunks(PIECE));
        pieces.filter(|(new, saved)| new != saved).for_each(|(new, saved)| new.copy_from_slice(saved));
    }
    machine.instance.get_func(&mut *store, DROP_AGAIN).map_or(Ok(()), |drop_again| drop_again.call(store, &[], &mut []))
}

/// In the module's order, which is that of a [`State`].
fn exports<T>(machine: &mut Machine<T>, prefix: &str) -> Vec<Extern> {
    let names = machine.compiled.module.exports().map(|export| export.name()).filter(|name| name.starts_with(prefix));
    names.filter_map(|name| machine.instance.get_export(&mut machine.store, name)).collect()
}

fn globals<T>(machine: &mut Machine<T>, prefix: &str) -> Vec<Global> {
    exports(machine, prefix).into_iter().filter_map(Extern::into_global).collect()
}

fn memories<T>(machine: &mut Machine<T>) -> Vec<Memory> {
    exports(machine, MEMORY_PREFIX).into_iter().filter_map(Extern::into_memory).collect()
}

fn bits(number: Val) -> u128 {
    match number {
        Val::I32(value) => value.cast_unsigned().into(),
        Val::I64(value) => value.cast_unsigned().into(),
        Val::F32(bits) => bits.into(),
        Val::F64(bits) => bits.into(),
        Val::V128(vector) => vector.into(),
        _ => unreachable!("only globals that hold numbers are saved"),
    }
}

fn with_bits(number: Val, bits: u128) -> Val {
    match number {
        Val::I32(_) => Val::I32(bits as i32),
        Val::I64(_) => Val::I64(bits as i64),
        Val::F32(_) => Val::F32(bits as u32),
        Val::F64(_) => Val::F64(bits as u64),
        _ => Val::V128(bits.into()),
    }
}

//! Moves a suspended program's state out of an instance, and into another.
//!
//! Frames name sites by number and hold values in an order that the instrumenter chose, so they mean
//! nothing to other code. A snapshot therefore carries the instrumented module, and is resumed on that.

pub mod format;

use wasmtime::{Global, Memory, Val, bail};

use super::Error;
use super::machine::Machine;
use crate::driver_exports::{GLOBAL_PREFIX, MEMORY_PREFIX};
use format::{Envelope, Stack, StackPointer, State};

pub fn save<T>(machine: &mut Machine<T>, export: &str, stack: Stack, capture: &[u8]) -> Result<Vec<u8>, Error> {
    if machine.compiled.keeps_references {
        return Err(Error::CannotSave("it keeps references in globals or tables, or across a suspension"));
    }
    let (globals, memories) = state(machine).ok_or(Error::CannotSave("it has a shared memory"))?;
    let globals = globals.iter().map(|global| bits(global.get(&mut machine.store))).collect();
    let memories = memories.iter().map(|memory| memory.data(&machine.store)).collect();
    let envelope = Envelope {
        source: Some(machine.source.clone()),
        stack_pointer: machine.stacks.pointer_index().map_or(StackPointer::Absent, StackPointer::Global),
        module_hash: machine.compiled.hash,
        module: machine.compiled.deflated(),
        state: &State { export, stack, capture, globals, memories }.deflate(),
    };
    Ok(envelope.encode())
}

pub fn restore<T>(saved: &State, machine: &mut Machine<T>) -> wasmtime::Result<()> {
    let Some((globals, memories)) = state(machine) else { bail!("the module has a shared memory") };
    let store = &mut machine.store;
    for (global, &bits) in globals.iter().zip(&saved.globals) {
        let value = with_bits(global.get(&mut *store), bits);
        global.set(&mut *store, value)?;
    }
    for (memory, contents) in memories.iter().zip(&saved.memories) {
        let Some(missing) = contents.len().checked_sub(memory.data_size(&*store)) else {
            bail!("a memory of the new instance is already larger than the saved one")
        };
        let pages = missing as u64 / memory.page_size(&*store);
        memory.grow(&mut *store, pages)?;
        memory.write(&mut *store, 0, contents)?;
    }
    Ok(())
}

/// `None` if a memory is shared.
fn state<T>(machine: &mut Machine<T>) -> Option<(Vec<Global>, Vec<Memory>)> {
    let Machine { instance, store, compiled, .. } = machine;
    let named =
        |prefix| compiled.module.exports().map(|export| export.name()).filter(move |name| name.starts_with(prefix));
    let globals = named(GLOBAL_PREFIX).map(|name| instance.get_global(&mut *store, name)).collect::<Option<_>>()?;
    Some((globals, named(MEMORY_PREFIX).map(|name| instance.get_memory(&mut *store, name)).collect::<Option<_>>()?))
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

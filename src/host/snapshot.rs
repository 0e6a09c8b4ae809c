//! A suspended program as bytes: a marker, a SHA-256 of the rest, and then a [`Snapshot`].
//!
//! Frames name sites by number and hold values in an order that the instrumenter chose, so they mean
//! nothing to other code. A snapshot therefore carries the hash of the instrumented module.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmparser::{Operator, Parser, Payload, TypeRef, ValType};
use wasmtime::{Global, Memory, Val, bail};

use super::Error;
use super::machine::Machine;
use super::prepare::{GLOBAL_PREFIX, MEMORY_PREFIX};
use super::stacks::Stack;

const MARKER: &[u8] = b"fermata snapshot 1\n";

type Hash = [u8; 32];

/// Where a program's state is.
pub struct StateLayout {
    module: Hash,
    globals: Vec<u32>,
    memories: u32,
    /// Whether the state includes references.
    keeps_references: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot<'a> {
    module: Hash,
    pub export: &'a str,
    pub stack: Stack,
    pub capture: &'a [u8],
    globals: Vec<u128>,
    #[serde(borrow)]
    memories: Vec<&'a [u8]>,
}

impl StateLayout {
    pub fn new(instrumented: &[u8], globals: Vec<u32>, memories: u32) -> Result<Self, crate::Error> {
        let keeps_references = keeps_references(instrumented)?;
        Ok(Self { module: Sha256::digest(instrumented).into(), globals, memories, keeps_references })
    }
}

impl<'a> Snapshot<'a> {
    pub fn encode<T>(machine: &mut Machine<T>, export: &str, stack: Stack, capture: &[u8]) -> Result<Vec<u8>, Error> {
        if machine.layout.keeps_references {
            return Err(Error::CannotSave("it keeps references in globals or tables, or across a suspension"));
        }
        let (globals, memories) = state(machine).ok_or(Error::CannotSave("it has a shared memory"))?;
        let globals = globals.iter().map(|global| bits(global.get(&mut machine.store))).collect();
        let memories = memories.iter().map(|memory| memory.data(&machine.store)).collect();
        let snapshot = Snapshot { module: machine.layout.module, export, stack, capture, globals, memories };
        let body = postcard::to_allocvec(&snapshot).map_err(|error| Error::Wasmtime(wasmtime::Error::msg(error)))?;
        Ok([MARKER, &Sha256::digest(&body), &body].concat())
    }

    pub fn decode(bytes: &'a [u8], layout: &StateLayout) -> Result<Self, Error> {
        let parts = bytes.strip_prefix(MARKER).and_then(<[u8]>::split_first_chunk);
        let intact = parts.filter(|&(hash, body)| *hash == Hash::from(Sha256::digest(body)));
        let snapshot = intact.and_then(|(_, body)| postcard::from_bytes::<Self>(body).ok());
        let snapshot = snapshot.ok_or(Error::DamagedSnapshot)?;
        if snapshot.module == layout.module { Ok(snapshot) } else { Err(Error::ForeignSnapshot) }
    }

    pub fn restore<T>(&self, machine: &mut Machine<T>) -> wasmtime::Result<()> {
        let Some((globals, memories)) = state(machine) else { bail!("the module has a shared memory") };
        let store = &mut machine.store;
        for (global, &bits) in globals.iter().zip(&self.globals) {
            let value = with_bits(global.get(&mut *store), bits);
            global.set(&mut *store, value)?;
        }
        for (memory, contents) in memories.iter().zip(&self.memories) {
            let Some(missing) = contents.len().checked_sub(memory.data_size(&*store)) else {
                bail!("a memory of the new instance is already larger than the saved one")
            };
            let pages = missing as u64 / memory.page_size(&*store);
            memory.grow(&mut *store, pages)?;
            memory.write(&mut *store, 0, contents)?;
        }
        Ok(())
    }
}

/// `None` if a memory is shared.
fn state<T>(machine: &mut Machine<T>) -> Option<(Vec<Global>, Vec<Memory>)> {
    let Machine { instance, store, layout, .. } = machine;
    let globals =
        layout.globals.iter().map(|index| instance.get_global(&mut *store, &format!("{GLOBAL_PREFIX}{index}")));
    let globals = globals.collect::<Option<_>>()?;
    let memories =
        (0..layout.memories).map(|index| instance.get_memory(&mut *store, &format!("{MEMORY_PREFIX}{index}")));
    Some((globals, memories.collect::<Option<_>>()?))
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

/// Whether a global, a table or an object that a module can reach may differ from a fresh instance's.
///
/// Side tables count, since the instrumented code writes to them.
fn keeps_references(module: &[u8]) -> wasmparser::Result<bool> {
    let in_global = |ty: wasmparser::GlobalType| ty.mutable && matches!(ty.content_type, ValType::Ref(_));
    let mut keeps = false;
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    keeps |= matches!(import?.ty, TypeRef::Global(ty) if in_global(ty));
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    keeps |= in_global(global?.ty);
                }
            }
            Payload::CodeSectionEntry(body) if !keeps => {
                for operator in body.get_operators_reader()? {
                    keeps |= changes_table_or_object(&operator?);
                }
            }
            _ => {}
        }
    }
    Ok(keeps)
}

fn changes_table_or_object(operator: &Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        TableSet { .. }
            | TableGrow { .. }
            | TableFill { .. }
            | TableCopy { .. }
            | TableInit { .. }
            | StructSet { .. }
            | ArraySet { .. }
            | ArrayFill { .. }
            | ArrayCopy { .. }
            | ArrayInitData { .. }
            | ArrayInitElem { .. }
    )
}

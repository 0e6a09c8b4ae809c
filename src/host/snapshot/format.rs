//! Snapshots as bytes. Users keep these, so the types here never change: another layout is another format.
//!
//! Each format is a marker, a SHA-256 of the rest, and then one value in postcard's encoding.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::host::Error;

const MARKER: &[u8] = b"fermata snapshot ";
const FORMAT_1: &[u8] = b"fermata snapshot 1\n";
const FORMAT_2: &[u8] = b"fermata snapshot 2\n";

/// Memories are large, mostly zero, and compressed at every save.
const QUICKEST: u8 = 1;
const DEFAULT_LEVEL: u8 = 6;

pub type Hash = [u8; 32];

pub fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

/// Format 2.
#[derive(Serialize, Deserialize)]
pub struct Envelope<'a> {
    /// Absent after an upgrade from format 1.
    pub source: Option<Source>,
    pub stack_pointer: StackPointer,
    pub module_hash: Hash,
    /// The instrumented module, deflated.
    pub module: &'a [u8],
    /// A [`State`], deflated.
    pub state: &'a [u8],
}

/// What the module was instrumented from, and for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// Of the input as it was given, and as a binary. Another release may assemble the same text otherwise.
    pub inputs: [Hash; 2],
    /// The indices of the imports that block, in ascending order.
    pub blocking: Vec<u32>,
}

/// The global that was switched for the call's C stack.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum StackPointer {
    Absent,
    Global(u32),
    Unrecorded,
}

#[derive(Serialize, Deserialize)]
pub struct State<'a> {
    pub export: &'a str,
    pub stack: Stack,
    pub capture: &'a [u8],
    pub globals: Vec<u128>,
    #[serde(borrow)]
    pub memories: Vec<&'a [u8]>,
}

/// The C stack of one call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stack {
    /// Its block from `malloc`, unless it is the linker's.
    pub block: Option<u32>,
    pub base: u32,
    pub pointer: u32,
}

impl<'a> Envelope<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let body = encode(self);
        [FORMAT_2, &hash(&body), &body].concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        match bytes {
            _ if bytes.starts_with(FORMAT_2) => unseal(bytes, FORMAT_2),
            _ if bytes.starts_with(FORMAT_1) => Err(Error::OldSnapshot),
            _ if bytes.starts_with(MARKER) && bytes.len() > FORMAT_2.len() => Err(Error::NewerSnapshot),
            _ => Err(Error::DamagedSnapshot),
        }
    }
}

impl<'a> State<'a> {
    pub fn deflate(&self) -> Vec<u8> {
        miniz_oxide::deflate::compress_to_vec(&encode(self), QUICKEST)
    }

    pub fn decode(inflated: &'a [u8]) -> Result<Self, Error> {
        postcard::from_bytes(inflated).map_err(|_| Error::DamagedSnapshot)
    }
}

pub fn deflate_module(wasm: &[u8]) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec(wasm, DEFAULT_LEVEL)
}

pub fn inflate(deflated: &[u8]) -> Result<Vec<u8>, Error> {
    miniz_oxide::inflate::decompress_to_vec(deflated).map_err(|_| Error::DamagedSnapshot)
}

/// Turns a snapshot of format 1 into one that [`Program::restore`](crate::host::Program::restore) accepts.
///
/// `instrumented` is [`Program::output`](crate::host::Program::output)`.wasm` from the release that saved it. Format 1
/// does not say which input that was made from, so the result restores into any program until it is next saved.
/// A snapshot that needs no upgrade is returned as it is.
pub fn upgrade_snapshot(snapshot: &[u8], instrumented: &[u8]) -> Result<Vec<u8>, Error> {
    if !snapshot.starts_with(FORMAT_1) {
        return Envelope::decode(snapshot).map(|_| snapshot.to_vec());
    }
    let (module_hash, state): (Hash, State) = unseal(snapshot, FORMAT_1)?;
    if module_hash != hash(instrumented) {
        return Err(Error::ForeignSnapshot);
    }
    let stack_pointer = if state.stack.base == 0 { StackPointer::Absent } else { StackPointer::Unrecorded };
    let (module, state) = (&deflate_module(instrumented), &state.deflate());
    Ok(Envelope { source: None, stack_pointer, module_hash, module, state }.encode())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data always encodes")
}

fn unseal<'a, T: Deserialize<'a>>(bytes: &'a [u8], marker: &[u8]) -> Result<T, Error> {
    let intact = bytes[marker.len()..].split_first_chunk().filter(|&(sum, body)| *sum == hash(body));
    intact.and_then(|(_, body)| postcard::from_bytes(body).ok()).ok_or(Error::DamagedSnapshot)
}

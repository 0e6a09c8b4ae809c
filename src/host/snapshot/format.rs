//! Snapshots as bytes. Users keep these, so the types here never change: another layout is another format.
//!
//! Each format is a marker, a SHA-256 of the rest, and then one value in postcard's encoding. In format 3 that is a
//! list of named parts, so it grows by a part with a new name. A release that does not know a name refuses the snapshot.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use sha2::{Digest, Sha256};

use super::wasi::SavedWasi;
use crate::host::Error;

const MARKER: &[u8] = b"fermata snapshot ";
const FORMAT_1: &[u8] = b"fermata snapshot 1\n";
const FORMAT_2: &[u8] = b"fermata snapshot 2\n";
const FORMAT_3: &[u8] = b"fermata snapshot 3\n";

/// An [`Envelope`].
const PROGRAM: &str = "program";
/// A list of strings.
const BLOCKING: &str = "blocking";
/// A [`SavedWasi`], deflated.
const WASI: &str = "wasi";
/// A [`Hash`], after [`WASI`].
const CONSUMED_INPUT: &str = "consumed input";
/// A [`PartialWrite`](super::wasi::PartialWrite), after [`WASI`].
const PARTIAL_WRITE: &str = "partial write";
/// A list of `u32`.
const PARKED: &str = "parked";
/// Empty.
const INTERRUPTED: &str = "interrupted";

/// Memories are large, mostly zero, and compressed at every save.
const QUICKEST: u8 = 1;
const DEFAULT_LEVEL: u8 = 6;

pub type Hash = [u8; 32];

pub fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

/// The parts of format 3.
pub struct Snapshot<'a> {
    pub program: Envelope<'a>,
    /// The imports that the module was instrumented for, each as `module.name`. Format 2 lacks them.
    pub blocking: Option<Vec<String>>,
    pub wasi: Option<SavedWasi>,
    /// The tasks that wait for an import.
    pub parked: Vec<u32>,
    /// Whether the call stopped in the middle of a computation, and not in one of the input's imports.
    pub is_interrupted: bool,
}

/// All of format 2.
#[derive(Serialize, Deserialize)]
pub struct Envelope<'a> {
    /// Absent after an upgrade from format 1.
    pub source: Option<Source>,
    pub stack_pointer: StackPointer,
    pub module_hash: Hash,
    /// The instrumented module, deflated.
    #[serde(with = "serde_bytes")]
    pub module: &'a [u8],
    /// A [`State`], deflated.
    #[serde(with = "serde_bytes")]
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
    pub memories: Vec<&'a Bytes>,
}

/// The C stack of one call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stack {
    /// Its block from `malloc`, unless it is the linker's.
    pub block: Option<u32>,
    pub base: u32,
    pub pointer: u32,
}

impl<'a> Snapshot<'a> {
    fn of(program: Envelope<'a>) -> Self {
        Self { program, blocking: None, wasi: None, parked: Vec::new(), is_interrupted: false }
    }

    pub fn encode(&self) -> Vec<u8> {
        let parts = [
            (PROGRAM, Some(encode(&self.program))),
            (BLOCKING, self.blocking.as_ref().map(encode)),
            (WASI, self.wasi.as_ref().map(|wasi| miniz_oxide::deflate::compress_to_vec(&encode(wasi), QUICKEST))),
            (CONSUMED_INPUT, self.wasi.as_ref().and_then(|wasi| wasi.consumed_input.as_ref()).map(encode)),
            (PARTIAL_WRITE, self.wasi.as_ref().and_then(|wasi| wasi.partial_write.as_ref()).map(encode)),
            (PARKED, (!self.parked.is_empty()).then(|| encode(&self.parked))),
            (INTERRUPTED, self.is_interrupted.then(Vec::new)),
        ];
        let body =
            encode(&Vec::from_iter(parts.iter().filter_map(|(name, part)| Some((name, Bytes::new(part.as_ref()?))))));
        [FORMAT_3, &hash(&body), &body].concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Error> {
        match bytes {
            _ if bytes.starts_with(FORMAT_3) => Self::from_parts(&unseal::<Vec<_>>(bytes, FORMAT_3)?),
            _ if bytes.starts_with(FORMAT_2) => unseal(bytes, FORMAT_2).map(Self::of),
            _ if bytes.starts_with(FORMAT_1) => Err(Error::OldSnapshot),
            _ if is_snapshot(bytes) && bytes.len() > FORMAT_3.len() => Err(Error::NewerSnapshot),
            _ => Err(Error::DamagedSnapshot),
        }
    }

    fn wasi_mut(&mut self) -> Result<&mut SavedWasi, Error> {
        self.wasi.as_mut().ok_or(Error::DamagedSnapshot)
    }

    fn from_parts(parts: &[(&str, &'a [u8])]) -> Result<Self, Error> {
        let [(PROGRAM, program), others @ ..] = parts else { return Err(Error::NewerSnapshot) };
        let mut snapshot = Self::of(decode(program)?);
        for &(name, part) in others {
            match name {
                BLOCKING => snapshot.blocking = Some(decode(part)?),
                WASI => snapshot.wasi = Some(decode(&inflate(part)?)?),
                CONSUMED_INPUT => snapshot.wasi_mut()?.consumed_input = Some(decode(part)?),
                PARTIAL_WRITE => snapshot.wasi_mut()?.partial_write = Some(decode(part)?),
                PARKED => snapshot.parked = decode(part)?,
                INTERRUPTED => snapshot.is_interrupted = true,
                _ => return Err(Error::NewerSnapshot),
            }
        }
        Ok(snapshot)
    }
}

/// Whether these are the first bytes of a snapshot, of any format. Twenty are enough.
pub fn is_snapshot(start: &[u8]) -> bool {
    start.starts_with(MARKER)
}

impl<'a> State<'a> {
    pub fn deflate(&self) -> Vec<u8> {
        miniz_oxide::deflate::compress_to_vec(&encode(self), QUICKEST)
    }

    pub fn decode(inflated: &'a [u8]) -> Result<Self, Error> {
        decode(inflated)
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
        return Snapshot::decode(snapshot).map(|_| snapshot.to_vec());
    }
    let (module_hash, state): (Hash, State) = unseal(snapshot, FORMAT_1)?;
    if module_hash != hash(instrumented) {
        return Err(Error::ForeignSnapshot);
    }
    let stack_pointer = if state.stack.base == 0 { StackPointer::Absent } else { StackPointer::Unrecorded };
    let (module, state) = (&deflate_module(instrumented), &state.deflate());
    let program = Envelope { source: None, stack_pointer, module_hash, module, state };
    Ok(Snapshot::of(program).encode())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data always encodes")
}

fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    postcard::from_bytes(bytes).map_err(|_| Error::DamagedSnapshot)
}

fn unseal<'a, T: Deserialize<'a>>(bytes: &'a [u8], marker: &[u8]) -> Result<T, Error> {
    let intact = bytes[marker.len()..].split_first_chunk().filter(|&(sum, body)| *sum == hash(body));
    decode(intact.ok_or(Error::DamagedSnapshot)?.1)
}

//! The part of a snapshot that has the guest's WASI. As in `format`, these types never change.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::format::Hash;

#[derive(Serialize, Deserialize)]
pub struct SavedWasi {
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// The monotonic clock.
    pub clock: u64,
    /// When the `poll_oneoff` that the call waits for began, by that clock.
    pub poll_began: Option<u64>,
    pub input: Option<SavedInput>,
    /// The guest's names for the directories that it was given.
    pub roots: Vec<String>,
    pub files: Vec<OpenFile>,
    pub descriptors: Vec<SavedDescriptor>,
    /// Of standard input up to its offset. It is a part of its own.
    #[serde(skip)]
    pub consumed_input: Option<Hash>,
    /// It is a part of its own.
    #[serde(skip)]
    pub partial_write: Option<PartialWrite>,
}

/// The `fd_write` to a standard stream that the call waits for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PartialWrite {
    pub arguments: [i32; 4],
    /// How many bytes have gone out.
    pub sent: u32,
}

/// Standard input, where that is a regular file.
#[derive(Serialize, Deserialize)]
pub struct SavedInput {
    /// It is read only from a snapshot without `consumed_input`, where it is that of the whole file.
    pub hash: Hash,
    pub offset: u64,
}

#[derive(Serialize, Deserialize)]
pub struct OpenFile {
    pub root: usize,
    pub path: String,
    /// As the guest knows it.
    pub inode: u64,
    pub contents: Contents,
}

#[derive(Serialize, Deserialize)]
pub enum Contents {
    /// For a file that could not be read, it is [`size_mark`].
    Regular(Hash),
    Directory,
    Device,
    /// The bytes are left out if no descriptor can read them.
    Unlinked {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        size: u64,
    },
    RemovedDirectory,
}

/// Stands in for a hash. No contents can be found that have it.
pub fn size_mark(size: u64) -> Hash {
    let mut mark = Hash::default();
    mark[..8].copy_from_slice(&size.to_le_bytes());
    mark
}

#[derive(Serialize, Deserialize)]
pub struct SavedDescriptor {
    pub number: u32,
    pub target: Target,
    /// Each entry is a `dirent` and its name.
    pub listing: Option<Vec<ByteBuf>>,
}

#[derive(Serialize, Deserialize)]
pub enum Target {
    Stream(u8),
    Root(usize),
    File(usize, Opening),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Opening {
    pub reads: bool,
    pub writes: bool,
    /// WASI's `fdflags`.
    pub flags: u16,
    pub offset: u64,
}

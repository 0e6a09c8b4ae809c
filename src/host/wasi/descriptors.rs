//! The guest's table of descriptors. Its numbers are its own, and each stands for one of the context's.

use wasmtime_wasi::p1::types::{Errno, Fd};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wiggle::{GuestMemory, GuestPtr};

use super::files::Entry;
use super::{Outcome, Wasi, complete, no_memory};

/// Where a file's number is in a `filestat`.
const INODE_OFFSET: u32 = 8;

pub struct Descriptor {
    pub host: Fd,
    pub origin: Origin,
    /// A directory's entries, as they were when the guest began to read them. Another machine has another order.
    pub listing: Option<Vec<Entry>>,
}

#[derive(Clone)]
pub enum Origin {
    /// 0, 1 or 2.
    Stream(u8),
    Root(usize),
    /// Where it was when it was opened, or last saved.
    Opened(Place),
}

#[derive(Clone)]
pub struct Place {
    pub root: usize,
    pub path: String,
}

impl Place {
    pub fn of_root(root: usize) -> Self {
        Self { root, path: ".".into() }
    }

    pub fn join(&self, path: &str) -> Self {
        Self { root: self.root, path: if self.path == "." { path.into() } else { format!("{}/{path}", self.path) } }
    }
}

impl Descriptor {
    pub fn new(host: Fd, origin: Origin) -> Self {
        Self { host, origin, listing: None }
    }
}

impl Wasi {
    pub(super) fn descriptor(&mut self, fd: i32) -> Outcome<&mut Descriptor> {
        Ok(self.descriptors.get_mut(&fd.cast_unsigned()).ok_or(Errno::Badf)?)
    }

    /// The context's number for a descriptor. For one that is not open, it is one that the context refuses.
    pub(super) fn host(&self, fd: i32) -> i32 {
        self.descriptors.get(&fd.cast_unsigned()).map_or(-1, |descriptor| descriptor.host.into())
    }

    /// Enters what the context has just opened, and replaces its number at `result` with the guest's.
    pub(super) fn opened(
        &mut self,
        memory: &mut GuestMemory,
        directory: i32,
        path: GuestPtr<str>,
        result: u32,
    ) -> Outcome {
        let parent = match &self.descriptor(directory)?.origin {
            Origin::Root(root) => &Place::of_root(*root),
            Origin::Opened(place) => place,
            Origin::Stream(_) => return Err(Errno::Badf.into()),
        };
        let origin = Origin::Opened(parent.join(&memory.as_cow_str(path)?));
        let result = GuestPtr::<u32>::new(result);
        let lowest_free = (0..).zip(self.descriptors.keys()).take_while(|(place, fd)| place == *fd).count() as u32;
        self.descriptors.insert(lowest_free, Descriptor::new(memory.read(result)?.into(), origin));
        Ok(memory.write(result, lowest_free)?)
    }

    pub(super) fn close(&mut self, fd: i32) -> Outcome {
        match self.descriptors.remove(&fd.cast_unsigned()).ok_or(Errno::Badf)? {
            Descriptor { host, origin: Origin::Opened(_), .. } => {
                complete(self.context.fd_close(&mut no_memory(), host))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn renumber(&mut self, from: i32, to: i32) -> Outcome {
        self.descriptor(from)?;
        if from != to {
            self.close(to)?;
            let moved = self.descriptors.remove(&from.cast_unsigned());
            self.descriptors.extend(moved.map(|moved| (to.cast_unsigned(), moved)));
        }
        Ok(())
    }

    /// As `fd_readdir`. Returns how much of the buffer it has filled.
    pub(super) fn read_directory(
        &mut self,
        memory: &mut GuestMemory,
        fd: i32,
        buffer: GuestPtr<[u8]>,
        cookie: u64,
    ) -> Outcome<u32> {
        let descriptor = self.descriptor(fd)?;
        if cookie == 0 || descriptor.listing.is_none() {
            let host = descriptor.host;
            let mut entries = self.list(host)?;
            entries.iter_mut().for_each(|entry| entry.set_inode(self.known_inode(entry.inode())));
            self.descriptor(fd)?.listing = Some(entries);
        }
        let entries = self.descriptor(fd)?.listing.iter().flat_map(|all| all.iter().skip(cookie as usize));
        let bytes: Vec<_> = entries.flat_map(|entry| &entry.0).copied().take(buffer.len() as usize).collect();
        memory.copy_from_slice(&bytes, buffer.as_ptr().as_array(bytes.len() as u32))?;
        Ok(bytes.len() as u32)
    }

    pub(super) fn known_inode(&self, inode: u64) -> u64 {
        self.inodes.get(&inode).copied().unwrap_or(inode)
    }

    /// Gives the `filestat` at an address the number that the guest knows its file by.
    pub(super) fn keep_inode(&self, memory: &mut GuestMemory, filestat: u32) -> Outcome {
        let inode = GuestPtr::new(filestat + INODE_OFFSET);
        Ok(memory.write(inode, self.known_inode(memory.read(inode)?))?)
    }
}

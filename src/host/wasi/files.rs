//! Work on files for the driver's own sake. It goes through the context, so it reaches no more than the guest could.

use std::collections::VecDeque;

use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::WasiFilesystemView;
use wasmtime_wasi::p1::types::{Fd, Fdflags, Filestat, Lookupflags, Oflags, Rights};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, DirectoryEntry, HostDescriptor, OpenFlags, PathFlags,
};
use wiggle::{GuestMemory, GuestPtr};

use super::descriptors::Place;
use super::{Outcome, Wasi, complete, no_memory};

const CHUNK: usize = 1 << 16;

/// A `dirent` and its name, as the guest reads them.
#[derive(Clone)]
pub struct Entry(pub Vec<u8>);

impl Entry {
    const HEADER: usize = 24;

    pub fn inode(&self) -> u64 {
        u64::from_le_bytes(self.0[8..16].try_into().expect("eight bytes"))
    }

    pub fn set_inode(&mut self, inode: u64) {
        self.0[8..16].copy_from_slice(&inode.to_le_bytes());
    }

    fn take_from(bytes: &mut &[u8]) -> Option<Self> {
        let name_length = u32::from_le_bytes(*bytes.get(16..)?.first_chunk()?);
        bytes.split_off(..Self::HEADER + name_length as usize).map(|entry| Self(entry.to_vec()))
    }
}

/// A memory that holds one `iovec`, at 0, and its buffer.
struct Transfer(Vec<u8>);

impl Transfer {
    const VECTOR: usize = 8;

    fn new(buffer: &[u8]) -> Self {
        Self([&(Self::VECTOR as u32).to_le_bytes(), &(buffer.len() as u32).to_le_bytes(), buffer].concat())
    }

    fn memory(&mut self) -> GuestMemory<'_> {
        GuestMemory::Unshared(&mut self.0)
    }
}

impl Wasi {
    /// What a message calls a place.
    pub(super) fn name(&self, place: &Place) -> String {
        format!("{}/{}", self.roots[place.root].name.trim_end_matches('/'), place.path)
    }

    /// Calls a function of the context that takes a directory and a path.
    pub(super) fn at<T>(
        &mut self,
        place: &Place,
        call: impl AsyncFnOnce(&mut super::WasiP1Ctx, &mut GuestMemory, Fd, GuestPtr<str>) -> T,
    ) -> T {
        let (mut bytes, path) = (place.path.clone().into_bytes(), GuestPtr::new((0, place.path.len() as u32)));
        self.context.set_hostcall_fuel(usize::MAX);
        complete(call(&mut self.context, &mut GuestMemory::Unshared(&mut bytes), self.roots[place.root].host, path))
    }

    pub(super) fn open(&mut self, place: &Place, how: Oflags, rights: Rights, flags: Fdflags) -> Outcome<Fd> {
        self.at(place, async |context, memory, root, path| {
            context.path_open(memory, root, Lookupflags::SYMLINK_FOLLOW, path, how, rights, rights, flags).await
        })
    }

    /// Opens a file for just as long as `work` takes.
    pub(super) fn with_open<T>(
        &mut self,
        place: &Place,
        how: Oflags,
        rights: Rights,
        work: impl FnOnce(&mut Self, Fd) -> Outcome<T>,
    ) -> Outcome<T> {
        let fd = self.open(place, how, rights, Fdflags::empty())?;
        let result = work(self, fd);
        complete(self.context.fd_close(&mut no_memory(), fd)).and(result)
    }

    pub(super) fn status(&mut self, place: &Place) -> Outcome<Filestat> {
        self.at(place, async |context, memory, root, path| {
            context.path_filestat_get(memory, root, Lookupflags::SYMLINK_FOLLOW, path).await
        })
    }

    pub(super) fn read_all(&mut self, fd: Fd, mut take: impl FnMut(&[u8])) -> Outcome {
        let (mut transfer, mut offset) = (Transfer::new(&[0; CHUNK]), 0);
        self.context.set_hostcall_fuel(usize::MAX);
        loop {
            match complete(self.context.fd_pread(&mut transfer.memory(), fd, GuestPtr::new((0, 1)), offset))? {
                0 => return Ok(()),
                count => {
                    take(&transfer.0[Transfer::VECTOR..][..count as usize]);
                    offset += u64::from(count);
                }
            }
        }
    }

    pub(super) fn write_all(&mut self, fd: Fd, mut bytes: &[u8]) -> Outcome {
        while !bytes.is_empty() {
            let mut transfer = Transfer::new(&bytes[..bytes.len().min(CHUNK)]);
            let count = complete(self.context.fd_write(&mut transfer.memory(), fd, GuestPtr::new((0, 1))))?;
            bytes = &bytes[count as usize..];
        }
        Ok(())
    }

    pub(super) fn list(&mut self, directory: Fd) -> Outcome<Vec<Entry>> {
        let mut buffer = vec![0; CHUNK];
        loop {
            let (size, mut memory) = (u32::try_from(buffer.len())?, GuestMemory::Unshared(&mut buffer));
            let used = complete(self.context.fd_readdir(&mut memory, directory, GuestPtr::new(0), size, 0))?;
            if used < size {
                let mut rest = &buffer[..used as usize];
                return Ok(std::iter::from_fn(|| Entry::take_from(&mut rest)).collect());
            }
            buffer.resize(buffer.len() * 4, 0);
        }
    }

    /// Looks through the guest's directories, nearest first, for a file that has been moved.
    pub(super) fn search(&mut self, inode: u64) -> Option<Place> {
        let mut directories: VecDeque<_> = (0..self.roots.len()).map(Place::of_root).collect();
        while let Some(directory) = directories.pop_front() {
            for entry in self.nameable_entries(&directory).unwrap_or_default() {
                let place = directory.join(&entry.name);
                let is_link = entry.type_ == DescriptorType::SymbolicLink;
                if !is_link && self.status(&place).is_ok_and(|found| found.ino == inode) {
                    return Some(place);
                }
                directories.extend((entry.type_ == DescriptorType::Directory).then_some(place));
            }
        }
        None
    }

    /// Leaves out names that are not UTF-8, where `list` fails as a whole.
    fn nameable_entries(&mut self, place: &Place) -> Option<Vec<DirectoryEntry>> {
        let (root, mut view) = (Resource::new_borrow(self.roots[place.root].handle.rep()), self.context.filesystem());
        let path = place.path.clone();
        let open = view.open_at(root, PathFlags::empty(), path, OpenFlags::DIRECTORY, DescriptorFlags::READ);
        let directory = complete(open).ok()?;
        let entries = complete(view.read_directory(Resource::new_borrow(directory.rep())));
        view.table.delete(directory).ok()?;
        Some(view.table.delete(entries.ok()?).ok()?.into_iter().flatten().collect())
    }
}

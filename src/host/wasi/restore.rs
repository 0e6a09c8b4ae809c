//! Gives a guest back what it held of WASI, from within the directories that the new context has.

use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::filesystem::{self, WasiFilesystemView};
use wasmtime_wasi::p1::types::{Clockid, Errno, Fd, Fdflags, Filetype, Oflags, Rights, Whence};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, HostDescriptor, OpenFlags, PathFlags};

use super::descriptors::{Descriptor, Origin, Place};
use super::files::Entry;
use super::save::{MOVED, hash_start};
use super::{Outcome, Wasi, complete, no_memory};
use crate::Mistake;
use crate::host::Error;
use crate::host::snapshot::wasi::{Contents, OpenFile, Opening, SavedWasi, Target, size_mark};

const PUT_BACK: &str = "put back the file as it was when the program was saved, or resume a later checkpoint";
const BRING_BACK: &str = "a file that had left the program's directories has to be brought back under this name";

/// A lock on a file that the guest writes. Two guests that were restored at once would both find it unchanged.
pub struct Claim(Arc<File>);

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing would not do while a child process that is just starting has a copy.
        _ = self.0.unlock();
    }
}

impl Wasi {
    pub(in crate::host) fn restore(&mut self, saved: &SavedWasi) -> Result<(), Error> {
        self.keep_roots(&saved.roots)?;
        self.descriptors.clear();
        let mut openings = vec![Vec::new(); saved.files.len()];
        for descriptor in &saved.descriptors {
            let (host, origin) = match descriptor.target {
                Target::Stream(stream @ 0..3) => (u32::from(stream).into(), Origin::Stream(stream)),
                Target::Root(root) if root < self.roots.len() => (self.roots[root].host, Origin::Root(root)),
                Target::File(file, opening)
                    if saved.files.get(file).is_some_and(|file| file.root < self.roots.len()) =>
                {
                    openings[file].push((descriptor.number, opening));
                    continue;
                }
                _ => return Err(Error::DamagedSnapshot),
            };
            self.descriptors.insert(descriptor.number, Descriptor::new(host, origin));
        }
        for (file, openings) in saved.files.iter().zip(&openings).filter(|(_, openings)| !openings.is_empty()) {
            self.reopen(file, openings)?;
        }
        for descriptor in &saved.descriptors {
            let listing =
                descriptor.listing.as_ref().map(|all| all.iter().map(|entry| Entry(entry.to_vec())).collect());
            self.descriptors.entry(descriptor.number).and_modify(|restored| restored.listing = listing);
        }

        self.restore_input(saved)?;
        self.process = Some(WasiCtxBuilder::new().args(&saved.arguments).envs(&saved.variables).build_p1());
        (self.repeated_poll, self.streams.repeated_write) = (saved.poll_began, saved.partial_write);
        Ok(())
    }

    /// Comes last, so that the guest does not see the time that a restore takes.
    pub(in crate::host) fn restart_clock(&mut self, saved: &SavedWasi) -> Result<(), Error> {
        let now = self.now(Clockid::Monotonic).map_err(|error| Error::Wasmtime(error.into()))?;
        self.clock_offset = saved.clock.wrapping_sub(now);
        Ok(())
    }

    /// A file that has been opened anew would be read twice.
    fn restore_input(&self, saved: &SavedWasi) -> Result<(), Mistake> {
        const HELP: &str = "give the same file as standard input, or pipe in what the program has yet to read";
        let input = saved.input.as_ref().filter(|input| input.offset > 0);
        let (Some(input), Some(mut file)) = (input, self.input_file()) else { return Ok(()) };
        let (length, hash) = saved.consumed_input.map_or((u64::MAX, input.hash), |hash| (input.offset, hash));
        let unreadable = |error| Mistake::new(format!("cannot read standard input: {error}"), HELP);
        if hash_start(file, length).map_err(unreadable)? != hash {
            return Err(Mistake::new("standard input has changed since the program read it", HELP));
        }
        file.seek(SeekFrom::Start(input.offset)).map(drop).map_err(unreadable)
    }

    /// Puts the directories in the saved order. The guest would never learn of any other.
    fn keep_roots(&mut self, names: &[String]) -> Result<(), Mistake> {
        let mut given = std::mem::take(&mut self.roots);
        for name in names {
            let position = given.iter().position(|root| root.name.trim_end_matches('/') == name.trim_end_matches('/'));
            let missing = || {
                let message = format!("the program had the directory {name}, and has not been given it");
                Mistake::new(message, "give each directory again under its old name, as with `--dir HOST::NAME`")
            };
            self.roots.push(given.remove(position.ok_or_else(missing)?));
        }
        Ok(())
    }

    fn reopen(&mut self, file: &OpenFile, openings: &[(u32, Opening)]) -> Result<(), Mistake> {
        let place = Place { root: file.root, path: file.path.clone() };
        let name = self.name(&place);
        match &file.contents {
            Contents::Unlinked { .. } | Contents::RemovedDirectory => self.recreate(file, openings).map_err(|error| {
                let message = format!("cannot make a temporary copy of the unlinked file {name}: {error}");
                Mistake::new(message, "give the program's directories with the right to write")
            }),
            _ if openings.iter().any(|(_, opening)| opening.writes) && !self.claim(&place, &file.contents) => {
                let message = format!("the open file {name} is in use by a program that was resumed before");
                Err(Mistake::new(message, "let that one end; a checkpoint that writes files can go on only once"))
            }
            contents => match self.is_unchanged(&place, contents) {
                Ok(false) => {
                    Err(Mistake::new(format!("the open file {name} has changed since it was saved"), PUT_BACK))
                }
                unchanged => unchanged.and_then(|_| self.open_all(&place, file, openings)).map_err(|error| {
                    let message = match error.downcast_ref() {
                        Some(Errno::Noent) => format!("the open file {name} is missing"),
                        _ => format!("cannot open {name} again: {error}"),
                    };
                    Mistake::new(message, if name.ends_with(MOVED) { BRING_BACK } else { PUT_BACK })
                }),
            },
        }
    }

    fn is_unchanged(&mut self, place: &Place, contents: &Contents) -> Outcome<bool> {
        let status = self.status(place)?;
        Ok(match (contents, status.filetype) {
            (Contents::Regular(hash), Filetype::RegularFile) => {
                *hash == size_mark(status.size) || *hash == self.hash_at(place, status.ino)?
            }
            (Contents::Directory, found) => found == Filetype::Directory,
            (Contents::Device, found) => !matches!(found, Filetype::RegularFile | Filetype::Directory),
            _ => false,
        })
    }

    /// Returns `false` if another has the file. Only on Unix is a lock no obstacle to the guest's own descriptors.
    fn claim(&mut self, place: &Place, contents: &Contents) -> bool {
        if !cfg!(unix) || !matches!(contents, Contents::Regular(_)) {
            return true;
        }
        let (root, mut view) = (Resource::new_borrow(self.roots[place.root].handle.rep()), self.context.filesystem());
        let open = view.open_at(
            root,
            PathFlags::SYMLINK_FOLLOW,
            place.path.clone(),
            OpenFlags::empty(),
            DescriptorFlags::READ,
        );
        let opened = complete(open).ok().and_then(|opened| view.table.delete(opened).ok());
        let Some(filesystem::Descriptor::File(opened)) = opened else { return true };
        let is_taken = matches!(opened.file.try_lock(), Err(TryLockError::WouldBlock));
        self.claims.push(Claim(opened.file));
        !is_taken
    }

    /// The guest could write where the file was, but that directory may be gone.
    fn recreate(&mut self, file: &OpenFile, openings: &[(u32, Opening)]) -> Outcome {
        let top = Place::of_root(file.root);
        let parent = file.path.trim_end_matches('/').rsplit_once('/').map_or(".", |(parent, _)| parent);
        self.recreate_in(&top.join(parent), file, openings).or_else(|_| self.recreate_in(&top, file, openings))
    }

    /// Makes a file under a temporary name, opens it, and takes the name away.
    fn recreate_in(&mut self, directory: &Place, file: &OpenFile, openings: &[(u32, Opening)]) -> Outcome {
        let place = directory.join(&format!(".fermata-{:016x}", RandomState::new().hash_one(())));
        let Contents::Unlinked { bytes, size } = &file.contents else {
            self.at(&place, async |context, memory, root, path| {
                context.path_create_directory(memory, root, path).await
            })?;
            let opened = self.open_all(&place, file, openings);
            let removed = self.at(&place, async |context, memory, root, path| {
                context.path_remove_directory(memory, root, path).await
            });
            return opened.and(removed);
        };
        self.with_open(&place, Oflags::CREAT | Oflags::EXCL, Rights::FD_WRITE, |wasi, fd| {
            let opened = wasi.open_all(&place, file, openings);
            let removed =
                wasi.at(&place, async |context, memory, root, path| context.path_unlink_file(memory, root, path).await);
            opened.and(removed)?;
            wasi.write_all(fd, bytes)?;
            complete(wasi.context.fd_filestat_set_size(&mut no_memory(), fd, *size))
        })
    }

    fn open_all(&mut self, place: &Place, file: &OpenFile, openings: &[(u32, Opening)]) -> Outcome {
        for &(number, opening) in openings {
            let origin = Origin::Opened(Place { root: file.root, path: file.path.clone() });
            let host = self.open_as(place, opening)?;
            self.descriptors.insert(number, Descriptor::new(host, origin));
        }
        // Programs tell by this number whether a file that they have open is still the one at its path.
        let inode = self.status(place)?.ino;
        self.inodes.insert(inode, file.inode);
        // Another file may have the old number by now.
        self.inodes.entry(file.inode).or_insert(!file.inode);
        Ok(())
    }

    fn open_as(&mut self, place: &Place, opening: Opening) -> Outcome<Fd> {
        let mut rights = Rights::empty();
        rights.set(Rights::FD_READ, opening.reads);
        rights.set(Rights::FD_WRITE, opening.writes);
        let host = self.open(place, Oflags::empty(), rights, Fdflags::from_bits_truncate(opening.flags))?;
        if opening.offset > 0 {
            complete(self.context.fd_seek(&mut no_memory(), host, opening.offset.try_into()?, Whence::Set))?;
        }
        Ok(host)
    }
}

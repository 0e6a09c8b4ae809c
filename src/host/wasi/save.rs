//! Records what a guest holds of WASI.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use serde_bytes::ByteBuf;
use sha2::{Digest, Sha256};
use wasmtime_wasi::cli::WasiCliView;
use wasmtime_wasi::p1::types::{self, Clockid, Fd, Filestat, Filetype, Oflags, Rights};
use wasmtime_wasi::p1::wasi_snapshot_preview1::WasiSnapshotPreview1;
use wasmtime_wasi::p2::bindings::cli::environment::Host as _;

use super::descriptors::{Origin, Place};
use super::streams::Input;
use super::{Outcome, Wasi, complete, no_memory};
use crate::Mistake;
use crate::host::Error;
use crate::host::snapshot::format::Hash;
use crate::host::snapshot::wasi::{
    Contents, OpenFile, Opening, SavedDescriptor, SavedInput, SavedWasi, Target, size_mark,
};

/// Ends the name under which a restore looks for a file that had left the guest's directories.
pub const MOVED: &str = ".moved";

/// A file with all the descriptors that are open on it.
struct Opened {
    place: Place,
    status: Filestat,
    readable: Option<Fd>,
    openings: Vec<(u32, Opening)>,
}

impl Wasi {
    /// Whether output has gone out that the guest has yet to hear of. A restored guest would write it again.
    pub(in crate::host) fn is_writing(&self) -> bool {
        Arc::strong_count(&self.streams.writing) > 1
    }

    pub(in crate::host) fn save(&mut self) -> Result<SavedWasi, Error> {
        let mut targets = BTreeMap::new();
        let mut opened = BTreeMap::new();
        let origins = self.descriptors.iter().map(|(&fd, descriptor)| (fd, descriptor.host, descriptor.origin.clone()));
        for (fd, host, origin) in origins.collect::<Vec<_>>() {
            match origin {
                Origin::Stream(stream) => _ = targets.insert(fd, Target::Stream(stream)),
                Origin::Root(root) => _ = targets.insert(fd, Target::Root(root)),
                Origin::Opened(place) => {
                    self.survey(fd, host, &place, &mut opened).map_err(|error| self.unreadable(&place, &error))?;
                }
            }
        }
        let mut files = Vec::new();
        for file in opened.into_values() {
            targets.extend(file.openings.iter().map(|&(fd, opening)| (fd, Target::File(files.len(), opening))));
            files.push(self.record(&file).map_err(|error| self.unreadable(&file.place, &error))?);
        }
        let descriptors = targets.into_iter().map(|(number, target)| {
            let entries = self.descriptors[&number].listing.clone();
            let listing = entries.map(|entries| entries.into_iter().map(|entry| ByteBuf::from(entry.0)).collect());
            SavedDescriptor { number, target, listing }
        });
        let descriptors = descriptors.collect();
        let input = self.input_file().and_then(|file| describe_input(file).ok());
        // From here on it is the new snapshot that the files belong to.
        self.claims.clear();
        Ok(SavedWasi {
            arguments: self.process().cli().get_arguments().map_err(Error::Wasmtime)?,
            variables: self.process().cli().get_environment().map_err(Error::Wasmtime)?,
            clock: self.now(Clockid::Monotonic).map_err(|error| Error::Wasmtime(error.into()))?,
            poll_began: self.poll_began.upgrade().map(|began| *began).or(self.repeated_poll),
            consumed_input: input.as_ref().filter(|input| input.offset > 0).map(|input| input.hash),
            input,
            partial_write: self.streams.partial_write(),
            roots: self.roots.iter().map(|root| root.name.clone()).collect(),
            files,
            descriptors,
        })
    }

    fn survey(&mut self, fd: u32, host: Fd, place: &Place, opened: &mut BTreeMap<u64, Opened>) -> Outcome {
        let (context, memory) = (&mut self.context, &mut no_memory());
        let (status, how) =
            (complete(context.fd_filestat_get(memory, host))?, complete(context.fd_fdstat_get(memory, host))?);
        let [reads, writes] = [Rights::FD_READ, Rights::FD_WRITE].map(|right| how.fs_rights_base.contains(right));
        let offset = if status.filetype == Filetype::Directory { 0 } else { context.fd_tell(memory, host)? };
        if writes && status.filetype == Filetype::RegularFile && status.nlink > 0 {
            // After a loss of power, the file must not be older than a snapshot that was synced.
            complete(context.fd_sync(memory, host))?;
        }
        let file = opened.entry(status.ino);
        let file = file.or_insert(Opened { place: place.clone(), status, readable: None, openings: Vec::new() });
        file.readable = file.readable.or(reads.then_some(host));
        file.openings.push((fd, Opening { reads, writes, flags: how.fs_flags.bits(), offset }));
        Ok(())
    }

    fn record(&mut self, file: &Opened) -> Outcome<OpenFile> {
        let Filestat { ino, nlink, size, filetype, .. } = file.status;
        let travels = nlink == 0 && matches!(filetype, Filetype::RegularFile | Filetype::Directory);
        let is_in_place = travels || self.status(&file.place).is_ok_and(|found| found.ino == ino);
        let found = if is_in_place { Some(file.place.clone()) } else { self.search(ino) };
        let contents = match (filetype, nlink, file.readable) {
            (Filetype::Directory, 0, _) => Contents::RemovedDirectory,
            (Filetype::Directory, ..) => Contents::Directory,
            (Filetype::RegularFile, 0, readable) => {
                let mut bytes = Vec::new();
                readable.map_or(Ok(()), |fd| self.read_all(fd, |chunk| bytes.extend_from_slice(chunk)))?;
                Contents::Unlinked { bytes, size }
            }
            (Filetype::RegularFile, _, Some(fd)) => Contents::Regular(self.hash(fd)?),
            (Filetype::RegularFile, _, None) => {
                let hash = found.as_ref().and_then(|place| self.hash_at(place, ino).ok());
                Contents::Regular(hash.unwrap_or(size_mark(size)))
            }
            _ => Contents::Device,
        };
        if let Some(place) = &found {
            for (fd, _) in &file.openings {
                self.descriptors.entry(*fd).and_modify(|descriptor| descriptor.origin = Origin::Opened(place.clone()));
            }
        }
        let place = found.unwrap_or_else(|| self.vacancy_beside(file.place.clone()));
        Ok(OpenFile { root: place.root, path: place.path, inode: self.known_inode(ino), contents })
    }

    /// Where the user can bring a file back to. Its old name will not do, since another file may take that.
    fn vacancy_beside(&mut self, mut place: Place) -> Place {
        place.path.truncate(place.path.trim_end_matches('/').len());
        loop {
            place.path += MOVED;
            if self.status(&place).is_err() {
                return place;
            }
        }
    }

    fn hash(&mut self, fd: Fd) -> Outcome<Hash> {
        let mut hasher = Sha256::new();
        self.read_all(fd, |chunk| hasher.update(chunk))?;
        Ok(hasher.finalize().into())
    }

    /// Fails if another file is there.
    pub(super) fn hash_at(&mut self, place: &Place, inode: u64) -> Outcome<Hash> {
        self.with_open(place, Oflags::empty(), Rights::FD_READ, |wasi, fd| {
            let found = complete(wasi.context.fd_filestat_get(&mut no_memory(), fd))?;
            if found.ino == inode { wasi.hash(fd) } else { Err(types::Errno::Noent.into()) }
        })
    }

    /// Standard input, if that is a regular file.
    pub(super) fn input_file(&self) -> Option<&File> {
        let Input::File(file) = &self.streams.input else { return None };
        file.metadata().is_ok_and(|metadata| metadata.is_file()).then_some(file)
    }

    fn unreadable(&self, place: &Place, error: &types::Error) -> Error {
        let message = format!("cannot save the open file {}: {error}", self.name(place));
        Mistake::new(message, "keep the files that the program has open readable, and inside its directories").into()
    }
}

fn describe_input(mut file: &File) -> io::Result<SavedInput> {
    let offset = file.stream_position()?;
    Ok(SavedInput { hash: hash_start(file, offset)?, offset })
}

/// Hashes up to `length` bytes, and leaves the file at its offset.
pub(super) fn hash_start(mut file: &File, length: u64) -> io::Result<Hash> {
    let (offset, mut hasher, mut chunk) = (file.stream_position()?, Sha256::new(), vec![0; 1 << 16]);
    file.rewind()?;
    let mut start = file.take(length);
    while let count @ 1.. = start.read(&mut chunk)? {
        hasher.update(&chunk[..count]);
    }
    file.seek(io::SeekFrom::Start(offset))?;
    Ok(hasher.finalize().into())
}

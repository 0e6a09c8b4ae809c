//! Finds out what an output's path leads to, without changing it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::Kind;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Destination<'p> {
    pub path: &'p Path,
    pub kind: Kind,
    /// Absent for the null device, which any number of outputs may share.
    pub identity: Option<Identity>,
    pub way: Way,
}

/// Equal for all the names of one file.
#[derive(PartialEq, Eq)]
pub enum Identity {
    Existing(Handle),
    /// The directory is absent if it cannot be read.
    New {
        directory: Option<Handle>,
        name: OsString,
    },
}

pub enum Way {
    /// A pipe, a device or an open descriptor, whose holder would not see a file that took its place.
    Stream {
        file: File,
        /// Whether it is an ordinary file, which has to end where the output does.
        is_cut: bool,
    },
    Replace {
        target: PathBuf,
        permissions: Option<Permissions>,
    },
}

impl<'p> Destination<'p> {
    pub fn open(path: &'p Path, kind: Kind) -> io::Result<Self> {
        let target = links(path).last().expect("it starts with the path");
        // Opening the old file also refuses one that is read-only.
        let opened = match descriptor(path) {
            _ if path == "-" => Handle::stdout()?.as_file().try_clone(),
            #[cfg(unix)]
            Some(number) => fs::metadata(path).and_then(|_| duplicate(number)),
            _ => OpenOptions::new().write(true).open(path),
        };
        let file = match opened {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let name = target.file_name().ok_or(error)?.to_owned();
                let identity = Some(Identity::New { directory: Handle::from_path(directory(&target)).ok(), name });
                return Ok(Self { path, kind, identity, way: Way::Replace { target, permissions: None } });
            }
            opened => opened?,
        };
        let (metadata, handle) = (file.metadata()?, Handle::from_file(file.try_clone()?)?);
        let is_null = Handle::from_path("/dev/null").is_ok_and(|null| null == handle);
        let way = if path == "-" || !metadata.is_file() || links(path).any(|link| is_descriptor(&link)) {
            Way::Stream { file, is_cut: metadata.is_file() }
        } else {
            Way::Replace { target, permissions: Some(metadata.permissions()) }
        };
        Ok(Self { path, kind, identity: (!is_null).then_some(Identity::Existing(handle)), way })
    }
}

/// The descriptor of this process that a path stands for, as `/dev/stdout` stands for 1.
pub fn descriptor(path: &Path) -> Option<i32> {
    let own = fs::canonicalize("/dev/fd").ok()?;
    let link = links(path).find(|link| fs::canonicalize(directory(link)).is_ok_and(|directory| directory == own))?;
    link.file_name()?.to_str()?.parse().ok()
}

/// Whether the path is itself an entry in the list of some process's descriptors.
fn is_descriptor(path: &Path) -> bool {
    let lists_them =
        |list: PathBuf| list == Path::new("/dev/fd") || (list.starts_with("/proc") && list.ends_with("fd"));
    fs::canonicalize(directory(path)).is_ok_and(lists_them)
}

/// Unlike opening it by name, this keeps its position, and whether it appends.
#[cfg(unix)]
fn duplicate(descriptor: i32) -> io::Result<File> {
    // SAFETY: the caller has seen that it is open, and no other thread closes descriptors.
    unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(File::from)
}

pub fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

/// The path, and then each that its symbolic links lead to. The last need not exist.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS + 1)
}

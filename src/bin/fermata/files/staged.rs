//! A whole file on disk, ready to take another's place in one step.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::path::Path;

use tempfile::{Builder, TempPath};

use super::destination::directory;

pub struct Staged<'p> {
    file: File,
    /// Where it can be, the file is without a name until it is whole, so that even a kill leaves nothing behind.
    name: Option<TempPath>,
    target: &'p Path,
}

impl<'p> Staged<'p> {
    pub fn new(target: &'p Path, permissions: Option<Permissions>, contents: &[u8]) -> io::Result<Self> {
        // Unlike the default for temporary files, this leaves a new file's permissions to the umask.
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
        let (mut file, name) = match unnamed::create(directory(target)) {
            Some(file) => (file, None),
            None => {
                let (file, name) = Builder::new().make_in(directory(target), create)?.into_parts();
                (file, Some(name))
            }
        };
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        file.write_all(contents)?;
        file.sync_data()?;
        Ok(Self { file, name, target })
    }

    pub fn put_in_place(self) -> io::Result<()> {
        let name = match self.name {
            Some(name) => name,
            None => {
                Builder::new().make_in(directory(self.target), |name| unnamed::link(&self.file, name))?.into_temp_path()
            }
        };
        name.persist(self.target).map_err(|failure| failure.error)
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, io};

    /// Not every file system has such files, and one can be given a name only by way of /proc.
    pub fn create(directory: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(directory, flags, Mode::from_raw_mode(0o666)).ok()?);
        Path::new(&in_proc(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, in_proc(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn in_proc(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

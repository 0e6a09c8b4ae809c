//! Reading inputs, and writing outputs so that a failure leaves the old file whole.
//!
//! The path `-` stands for stdin or stdout.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut contents = Vec::new();
    let read = if path == "-" { io::stdin().read_to_end(&mut contents).map(|_| contents) } else { fs::read(path) };
    read.with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_list(path: &Path) -> io::Result<String> {
    fs::read_to_string(path)
}

pub fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

/// Writes to stdout. A reader that stops early, as `head` does, is no failure.
pub fn print(contents: &[u8]) -> anyhow::Result<()> {
    write_stream(io::stdout().lock(), contents).context("cannot write to stdout")
}

pub fn write(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    write_all(&[(path, contents)])
}

/// Writes files that belong together. None is replaced until all of them are on disk.
pub fn write_all(outputs: &[(&Path, &[u8])]) -> anyhow::Result<()> {
    let failure = |path: &Path| format!("cannot write {}", path.display());
    let mut staged = Vec::new();
    for &(path, contents) in outputs {
        staged.extend(stage(path, contents).with_context(|| failure(path))?);
    }
    for (file, target) in staged {
        file.persist(&target).map_err(|error| error.error).with_context(|| failure(&target))?;
    }
    Ok(())
}

/// Returns a full temporary file and the path that it should replace. Streams are written at once.
fn stage(path: &Path, contents: &[u8]) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    if is_stdout(path) {
        return write_stream(io::stdout().lock(), contents).map(|()| None);
    }
    // Opening the old file also refuses one that is read-only.
    let permissions = match OpenOptions::new().append(true).open(path) {
        Ok(old) if names_descriptor(path) || !old.metadata()?.is_file() => {
            return write_stream(old, contents).map(|()| None);
        }
        Ok(old) => Some(old.metadata()?.permissions()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = behind_links(path);
    // Unlike the default for temporary files, this leaves a new file's permissions to the umask.
    let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
    let mut file = tempfile::Builder::new().make_in(target.parent().unwrap_or(&target), create)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file_mut().write_all(contents)?;
    file.as_file().sync_data()?;
    Ok(Some((file, target)))
}

/// Whoever holds the descriptor would not see a file that took its place.
fn names_descriptor(path: &Path) -> bool {
    ["/dev/fd", "/dev/stderr", "/proc"].iter().any(|prefix| path.starts_with(prefix))
}

/// Follows symbolic links, also to a file that does not exist yet.
fn behind_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(follow(&path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_else(|| path.to_owned())
}

fn write_stream(mut stream: impl Write, contents: &[u8]) -> io::Result<()> {
    match stream.write_all(contents).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

//! Reading inputs, and writing outputs so that no file is lost by mistake or left half written.
//!
//! The path `-` stands for stdin or stdout. Each file that is read here is remembered by its identity, whatever it was
//! called, and only an output of the same kind may replace it.

mod destination;
mod signals;
mod staged;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Context;
use same_file::Handle;

use crate::terminal::mistake;
use destination::{Destination, Identity, Way};
use staged::Staged;

/// What a file holds, in the words of a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub &'static str);

pub const MODULE: Kind = Kind("module");
pub const SOURCE_MAP: Kind = Kind("source map");

static INPUTS: Mutex<Vec<(Identity, Kind, PathBuf)>> = Mutex::new(Vec::new());

pub fn read(path: &Path, kind: Kind) -> anyhow::Result<Vec<u8>> {
    let handle = if path == "-" { Handle::stdin() } else { Handle::from_path(path) };
    let contents = handle.and_then(|handle| read_input(handle, kind, path));
    contents.with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_list(path: &Path) -> io::Result<String> {
    io::read_to_string(&*read_input(Handle::from_path(path)?, Kind("list"), path)?)
}

fn read_input(handle: Handle, kind: Kind, path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut contents): (&File, _) = (handle.as_file(), Vec::new());
    file.read_to_end(&mut contents)?;
    if file.metadata()?.is_file() {
        INPUTS.lock().expect("no holder panics").push((Identity::Existing(handle), kind, path.to_owned()));
    }
    Ok(contents)
}

pub fn is_stdout(path: &Path) -> bool {
    let is_same = |(named, stdout): (Handle, Handle)| named == stdout;
    // Opening any other name of a pipe to compare it could block.
    path == "-"
        || destination::descriptor(path) == Some(1)
        || (path.is_file() && Handle::from_path(path).ok().zip(Handle::stdout().ok()).is_some_and(is_same))
}

/// Writes to stdout. A reader that stops early, as `head` does, is no failure.
pub fn print(contents: &[u8]) -> anyhow::Result<()> {
    write_stream(io::stdout().lock(), contents).context("cannot write to stdout")
}

/// Writes files that belong together. None is replaced until all of them are on disk.
pub fn write(outputs: &[(&Path, Kind, &[u8])]) -> anyhow::Result<()> {
    let failure = |path: &Path| format!("cannot write {}", path.display());
    let mut destinations = Vec::new();
    for &(path, kind, _) in outputs {
        let destination = Destination::open(path, kind).with_context(|| failure(path))?;
        refuse_clash(&destination, &destinations)?;
        destinations.push(destination);
    }
    let contents = || destinations.iter().zip(outputs).map(|(to, &(path, _, contents))| (&to.way, path, contents));
    // A stream can block, so it is written while signals still get through.
    for (way, path, contents) in contents() {
        if let Way::Stream { file, is_cut } = way {
            write_through(file, *is_cut, contents).with_context(|| failure(path))?;
        }
    }
    let _signals = signals::defer();
    let mut staged = Vec::new();
    for (way, path, contents) in contents() {
        if let Way::Replace { target, permissions } = way {
            staged.push((Staged::new(target, permissions.clone(), contents).with_context(|| failure(path))?, path));
        }
    }
    staged.into_iter().try_for_each(|(file, path)| file.put_in_place().with_context(|| failure(path)))
}

fn refuse_clash(output: &Destination, earlier: &[Destination]) -> anyhow::Result<()> {
    const HELP: &str = "give each output a file of its own";
    let (Some(identity), path, Kind(kind)) = (&output.identity, output.path.display(), output.kind) else {
        return Ok(());
    };
    if let Some(other) = earlier.iter().find(|other| other.identity == output.identity) {
        let message = format!("{path} is the output for both the {kind} and the {}", other.kind.0);
        return Err(mistake(message, HELP));
    }
    // A stream is not replaced in one step, so it may be no input at all.
    let may_replace = |input: Kind| input == output.kind && matches!(output.way, Way::Replace { .. });
    let inputs = INPUTS.lock().expect("no holder panics");
    let Some((_, Kind(held), name)) = inputs.iter().find(|input| input.0 == *identity && !may_replace(input.1)) else {
        return Ok(());
    };
    let name = name.display();
    Err(mistake(format!("writing the {kind} to {path} would destroy the {held} that was read from {name}"), HELP))
}

fn write_through(mut file: &File, is_cut: bool, contents: &[u8]) -> io::Result<()> {
    write_stream(file, contents)?;
    if is_cut { io::Seek::stream_position(&mut file).and_then(|end| file.set_len(end)) } else { Ok(()) }
}

fn write_stream(mut stream: impl Write, contents: &[u8]) -> io::Result<()> {
    match stream.write_all(contents).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

//! Finds the inputs of a test.

use std::fs;
use std::path::{Path, PathBuf};

/// The files with an extension, at any depth below a directory, in order.
pub fn files_under(root: &Path, extension: &str) -> Vec<PathBuf> {
    let (mut directories, mut files) = (vec![root.to_owned()], Vec::new());
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(&directory).unwrap_or_else(|error| panic!("{}: {error}", directory.display())) {
            let path = entry.expect("a readable directory").path();
            if path.is_dir() {
                directories.push(path);
            } else if path.extension().is_some_and(|own| own == extension) {
                files.push(path);
            }
        }
    }
    files.sort();
    files
}

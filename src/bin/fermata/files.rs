//! Reading inputs, and writing outputs so that a failure leaves the old file whole.

use std::io::Write;
use std::path::Path;

use anyhow::Context;

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(contents)?;
        file.persist(path).map_err(|error| error.error)
    };
    replace().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

//! Accepts the text format wherever a binary is expected.

use std::borrow::Cow;

use crate::Error;

const MAGIC: &[u8] = b"\0asm";

/// Returns a binary module as it is, and assembles one in the text format.
pub fn to_binary(input: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if input.trim_ascii().is_empty() {
        return Err(Error::Empty);
    }
    // A binary that is cut off inside its first four bytes should still be reported as one.
    if input.starts_with(MAGIC) || MAGIC.starts_with(input) {
        return Ok(input.into());
    }
    let text = std::str::from_utf8(input).map_err(|_| Error::NotWebAssembly)?;
    let text = text.trim_start_matches('\u{feff}');
    assemble(text).map(Into::into)
}

#[cfg(not(feature = "text"))]
fn assemble(_: &str) -> Result<Vec<u8>, Error> {
    Err(Error::Text {
        message: "this build of fermata reads only binaries, since it lacks the feature `text`".to_owned(),
    })
}

#[cfg(feature = "text")]
fn assemble(text: &str) -> Result<Vec<u8>, Error> {
    let first_word = text.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
    match wat::parse_str(text) {
        Ok(binary) => Ok(binary),
        Err(_) if first_word == Some("component") => Err(Error::Component),
        Err(_) if !text.trim_start().starts_with(['(', ';']) => Err(Error::NotWebAssembly),
        Err(mut error) => {
            error.set_path("input");
            Err(Error::Text { message: error.to_string() })
        }
    }
}

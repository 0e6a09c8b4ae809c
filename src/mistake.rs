//! An error that the user can put right.

/// A mistake in a command line or in the choice of a module, with its remedy.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    message: String,
    /// What to do about it.
    pub help: &'static str,
}

impl Mistake {
    /// Pairs a cause with its remedy.
    pub fn new(message: impl Into<String>, help: &'static str) -> Self {
        Self { message: message.into(), help }
    }
}

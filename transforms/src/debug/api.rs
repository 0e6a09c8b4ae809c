//! The public face of this step.

/// Why debug info cannot be rewritten.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DebugError {}

impl DebugError {
    pub(crate) fn help(&self) -> String {
        match *self {}
    }
}

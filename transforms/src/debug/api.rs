//! The public face of this step.

/// Why debug info cannot be rewritten.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DebugError {
    /// What was given as the input's source map is not one.
    #[error("the input's source map cannot be read: {reason}")]
    InvalidSourceMap {
        /// What is wrong with it.
        reason: String,
    },
}

impl DebugError {
    pub(crate) fn help(&self) -> String {
        match self {
            Self::InvalidSourceMap { .. } => "give the map that the linker wrote for this module, or none".to_owned(),
        }
    }
}

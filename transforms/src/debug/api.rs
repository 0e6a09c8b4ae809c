//! The public face of this step.

use crate::Options;

impl Options {
    /// Leaves out DWARF, and the sections that point to a source map or to DWARF in another file. Names stay.
    pub fn strip_debug(mut self, strip: bool) -> Self {
        self.debug.strip = strip;
        self
    }

    /// As [`strip_debug`](Self::strip_debug), but the link to a source map stays.
    pub fn strip_dwarf(mut self, strip: bool) -> Self {
        self.debug.strip_dwarf = strip;
        self
    }

    /// Gives the input's source map, as JSON. The output's is then in [`Output::source_map`](crate::Output::source_map).
    pub fn source_map(mut self, json: impl Into<Vec<u8>>) -> Self {
        self.debug.source_map = Some(json.into());
        self
    }

    /// Says, in the output's `sourceMappingURL` section, where its source map will be found.
    pub fn source_map_url(mut self, url: impl Into<String>) -> Self {
        self.debug.source_map_url = Some(url.into());
        self
    }
}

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

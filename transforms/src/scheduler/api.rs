//! The public face of this step.

/// Why the scheduler cannot be linked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SchedulerError {}

impl SchedulerError {
    pub(crate) fn help(&self) -> String {
        match *self {}
    }
}

/// The text of `fermata.h`, which gives C and C++ programs tasks, channels and inlining hints.
pub const C_HEADER: &str = wasm_fermata_runtime::HEADER;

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

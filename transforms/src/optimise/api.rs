//! The public face of this step.

/// How another tool has damaged a runtime.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {}

impl Damage {
    pub(crate) fn help(&self) -> String {
        match *self {}
    }
}

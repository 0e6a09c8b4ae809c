//! What a verification shows.

use std::fmt;

use wasmtime::Trap;

use crate::wasi::I32Exit;

/// The result of [`Verifier::run`](super::Verifier::run). Its texts may quote names from the module, unescaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// The instrumented program suspended, and did what the original did.
    Same {
        /// How both ended.
        ending: Ending,
        /// How often it suspended.
        suspensions: u64,
        /// The bytes of the largest capture.
        peak_buffer: usize,
    },
    /// The program suspended itself and passed the checks. It has no uninstrumented form to be compared with.
    Checked {
        /// The code that it exited with.
        exit_code: i32,
    },
    /// Something is wrong, or the run proves nothing.
    Fault {
        /// What happened.
        message: String,
        /// What led to it.
        notes: Vec<String>,
        /// What to do about it.
        help: String,
    },
}

impl Finding {
    /// Whether the program passed.
    pub fn is_sound(&self) -> bool {
        !matches!(self, Self::Fault { .. })
    }

    /// What `fermata verify` prints.
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::Same { ending, suspensions, peak_buffer } => {
                let count = format!("{suspensions} suspension{}", if *suspensions == 1 { "" } else { "s" });
                vec![format!(
                    "verified: the same output and {ending}, with {count} and a peak buffer use of {peak_buffer} bytes"
                )]
            }
            Self::Checked { exit_code } => vec![format!(
                "verified: the program suspended itself and ended with exit code {exit_code}; every function that an unwind passed is instrumented"
            )],
            Self::Fault { message, notes, help } => {
                let notes = notes.iter().map(|note| format!("note: {note}"));
                [format!("error: {message}")].into_iter().chain(notes).chain([format!("help: {help}")]).collect()
            }
        }
    }

    pub(super) fn fault(message: impl fmt::Display, help: &str) -> Self {
        Self::Fault { message: message.to_string(), notes: Vec::new(), help: help.to_owned() }
    }

    pub(super) fn never_suspended(help: &str) -> Self {
        Self::fault("the program never suspended, so this run proves nothing", help)
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It returned, or exited with this code.
    Exit(i32),
    /// It trapped, with this message.
    Trap(String),
}

impl Ending {
    pub(super) fn of(error: &wasmtime::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref::<Trap>()) {
            (Some(&I32Exit(code)), _) => Self::Exit(code),
            (_, Some(trap)) => Self::Trap(trap.to_string()),
            _ => Self::Trap(error.root_cause().to_string()),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(formatter, "exit code {code}"),
            Self::Trap(message) => write!(formatter, "a trap ({})", message.trim_start_matches("wasm trap: ")),
        }
    }
}

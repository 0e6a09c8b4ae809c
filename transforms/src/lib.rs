//! The passes behind the `wasm-fermata` crate, which is the one to depend on.
//!
//! Bytes go in and bytes come out: nothing here opens a file, prints or runs a module. Data flows
//! one way, through a module for each step:
//!
//! ```text
//! read → resolve lists → optimise → link the scheduler → analyse → suspend → tidy → write
//! ```

#![warn(missing_docs)]

mod analysis;
mod choices;
mod debug;
#[doc(hidden)]
pub mod driver_exports;
mod emscripten;
mod error;
mod explain;
mod ir;
mod link;
mod lower;
mod optimise;
mod options;
mod parallel;
mod pipeline;
mod preempt;
mod progress;
mod report;
mod scheduler;
mod survey;
mod suspend;

pub use choices::{Globals, OptLevel};
pub use emscripten::api::*;
pub use error::{Damage, DebugError, Error, SchedulerError, ThreadsError};
pub use explain::api::*;
pub use ir::read::to_binary;
pub use optimise::Pass;
pub use optimise::api::*;
pub use options::Options;
pub use pipeline::{explain, transform};
pub use progress::{Phase, Progress};
pub use report::{Allocation, Cause, InstrumentedFunction, Output, Placement, Report, Warning};
pub use scheduler::api::*;
pub use survey::{has_gc_objects, has_target_features};
pub use suspend::Strategy;

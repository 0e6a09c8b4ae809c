//! Tasks and channels for Rust programs that wasm-fermata instruments.
//!
//! Build for `wasm32`, and run `fermata instrument` on the result. Tasks share one thread and switch
//! only when one waits, so nothing has to be `Send`, and there is no `async`.
//!
//! ```no_run
//! let (sender, receiver) = fermata_guest::channel(0);
//! let producer = fermata_guest::spawn(move || {
//!     for number in 1..=10 {
//!         sender.send(number).expect("the receiver is alive");
//!     }
//! });
//! assert_eq!(receiver.sum::<u32>(), 55);
//! producer.join();
//! ```
//!
//! Thread-locals are shared, and `std`'s locks know nothing of tasks: do not wait while holding one.
//! Nor wait while a thread-local lends out a borrow, as with the crate `scoped-tls`. Such code assumes
//! that calls on a thread nest, so another task could use the borrow after it has ended.

#![no_std]
#![warn(missing_docs)]

#[cfg(all(target_family = "wasm", target_feature = "atomics"))]
compile_error!("fermata's tasks cannot be used together with threads");

extern crate alloc;

mod channel;
mod scheduler;
mod task;

pub use channel::{Receiver, SendError, Sender, channel};
pub use scheduler::{sleep, yield_now};
pub use task::{Builder, JoinHandle, OutOfMemory, set_main_buffer, spawn};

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
//! With `--green-threads`, each thread has tasks of its own. They share its thread-locals, so a program that
//! lends out borrows through those with the crate `scoped-tls` is refused; see [`allow_scoped_locals`].
//! Without threads, `std`'s locks panic if another task holds them.

#![no_std]
#![warn(missing_docs)]

extern crate alloc;

mod channel;
mod scheduler;
mod sync;
mod task;

pub use channel::{Receiver, SendError, Sender, channel};
pub use scheduler::{allow_scoped_locals, sleep, yield_now};
pub use sync::{Condvar, Once, WaitGroup};
pub use task::{Builder, JoinHandle, OutOfMemory, set_main_buffer, spawn};

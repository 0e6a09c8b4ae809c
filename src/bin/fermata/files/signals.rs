//! Puts off the signals that end a process, so that none leaves a temporary file or half of a pair of outputs.
//!
//! Masking them would not do, since other threads would take them.

#[cfg(not(unix))]
pub fn defer() -> impl Sized {}

#[cfg(unix)]
pub use unix::defer;

#[cfg(unix)]
mod unix {
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

    use libc::{
        SIG_IGN, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, c_int, sighandler_t,
    };

    const SIGNALS: [c_int; 9] = [SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ];

    static ARRIVED: AtomicI32 = AtomicI32::new(0);

    /// Holds what each signal did before. Dropping it delivers one that has arrived.
    pub struct Deferral([sighandler_t; SIGNALS.len()]);

    pub fn defer() -> Deferral {
        extern "C" fn note(signal: c_int) {
            ARRIVED.store(signal, SeqCst);
        }
        Deferral(SIGNALS.map(|signal| {
            let before = handle(signal, note as extern "C" fn(c_int) as sighandler_t);
            if before == SIG_IGN {
                handle(signal, SIG_IGN);
            }
            before
        }))
    }

    impl Drop for Deferral {
        fn drop(&mut self) {
            for (signal, before) in SIGNALS.into_iter().zip(self.0) {
                handle(signal, before);
            }
            if let signal @ 1.. = ARRIVED.swap(0, SeqCst) {
                // SAFETY: this call has no conditions.
                unsafe { libc::raise(signal) };
            }
        }
    }

    fn handle(signal: c_int, handler: sighandler_t) -> sighandler_t {
        // SAFETY: the handler is one that was there before, or `note`, which only stores to an atomic.
        unsafe { libc::signal(signal, handler) }
    }
}

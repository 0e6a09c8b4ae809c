//! Turns the signals that ask a process to end into a request for a checkpoint.

/// Each thread that starts later has the signals blocked too, so they arrive here alone.
///
/// A second signal changes nothing: supervisors send several, and only SIGKILL means that no time is left.
#[cfg(unix)]
pub fn on_termination(react: impl Fn() + Send + 'static) {
    // SAFETY: a set of signals is plain data, and is emptied before its first use.
    let signals = unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGINT);
        libc::sigaddset(&mut signals, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        signals
    };
    std::thread::spawn(move || {
        // SAFETY: both pointers are valid.
        while unsafe { libc::sigwait(&signals, &mut 0) } == 0 {
            react();
        }
    });
}

#[cfg(not(unix))]
pub fn on_termination(_: impl Fn() + Send + 'static) {}

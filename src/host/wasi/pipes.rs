//! Waiting for the process's own streams, which may be pipes or terminals.

use std::io;

use bytes::Bytes;
use tokio::io::{AsyncWrite, Interest};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{WasiCtxBuilder, async_trait};

/// As the builder's `inherit_stdio`, except that a full pipe does not count as writable.
///
/// A guest that polls before it writes, as the scheduler does, then goes on with its other tasks.
pub fn inherit_stdio(builder: &mut WasiCtxBuilder) -> &mut WasiCtxBuilder {
    builder.inherit_stdin().stdout(Standard::Output).stderr(Standard::Error)
}

#[derive(Clone, Copy)]
enum Standard {
    Output,
    Error,
}

impl Standard {
    fn inherited(self) -> Box<dyn StdoutStream> {
        match self {
            Self::Output => Box::new(io::stdout()),
            Self::Error => Box::new(io::stderr()),
        }
    }
}

impl IsTerminal for Standard {
    fn is_terminal(&self) -> bool {
        self.inherited().is_terminal()
    }
}

impl StdoutStream for Standard {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        self.inherited().async_stream()
    }

    fn p2_stream(&self) -> DynOutputStream {
        Box::new(Polled(*self, self.inherited().p2_stream()))
    }
}

struct Polled(Standard, DynOutputStream);

#[async_trait]
impl Pollable for Polled {
    async fn ready(&mut self) {
        // The write that follows reports any failure.
        _ = match self.0 {
            Standard::Output => ready(&io::stdout(), Interest::WRITABLE).await,
            Standard::Error => ready(&io::stderr(), Interest::WRITABLE).await,
        };
    }
}

#[async_trait]
impl OutputStream for Polled {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.1.write(bytes)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.1.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.1.check_write()
    }

    /// Unlike the default, this does not wait for more room once it has written.
    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.ready().await;
        self.write(bytes).and_then(|()| self.flush())
    }
}

#[cfg(unix)]
pub async fn ready(file: &impl std::os::fd::AsFd, interest: Interest) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use tokio::io::unix::AsyncFd;
    use wasmtime_wasi::runtime::with_ambient_tokio_runtime;

    let flags = if interest.is_readable() { PollFlags::IN } else { PollFlags::OUT };
    // A regular file is always ready, and cannot be registered.
    while rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(file, flags)], Some(&Timespec::default())))? == 0 {
        let copy = file.as_fd().try_clone_to_owned()?;
        // SAFETY: the registration owns the copy, which so stays open and the same.
        let registered = with_ambient_tokio_runtime(|| unsafe { AsyncFd::register_with_interest(copy, interest) })?;
        registered.ready(interest).await?.retain_ready();
    }
    Ok(())
}

/// Here the read or the write itself waits.
#[cfg(not(unix))]
pub async fn ready<File>(_: &File, _: Interest) -> io::Result<()> {
    Ok(())
}

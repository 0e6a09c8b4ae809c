//! The standard streams, as futures that borrow nothing.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Weak};

use tokio::io::Interest;
use wasmtime_wasi::cli::WasiCliCtxView;
use wasmtime_wasi::p2::bindings::cli::{stderr::Host as _, stdin::Host as _, stdout::Host as _};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, StreamError};

use super::{Outcome, pipes};
use crate::host::lock::Lock;

const LARGEST_READ: usize = 1 << 16;

/// What WASI's streams accept in one blocking write.
const PIECE: usize = 4096;

pub struct Streams {
    pub input: Input,
    /// Standard output and standard error.
    pub outputs: [Output; 2],
    /// A write that has begun holds a clone until the guest has heard of it.
    pub writing: Arc<()>,
}

#[derive(Clone)]
pub enum Input {
    Stream(Arc<Lock<DynInputStream>>),
    File(Arc<File>),
}

#[derive(Clone)]
pub struct Output(Arc<Lock<DynOutputStream>>);

impl Streams {
    pub fn of(mut cli: WasiCliCtxView) -> Self {
        const ROOM: &str = "a new table has room";
        let (input, outputs) = (cli.get_stdin().expect(ROOM), [cli.get_stdout(), cli.get_stderr()]);
        Self {
            input: Input::Stream(Arc::new(Lock::new(cli.table.delete(input).expect(ROOM)))),
            outputs: outputs
                .map(|output| Output(Arc::new(Lock::new(cli.table.delete(output.expect(ROOM)).expect(ROOM))))),
            writing: Arc::default(),
        }
    }
}

impl Input {
    pub async fn ready(self) {
        match self {
            Self::Stream(stream) => stream.acquire().await.ready().await,
            // The read that follows reports any failure.
            Self::File(file) => _ = pipes::ready(&*file, Interest::READABLE).await,
        }
    }

    /// It takes nothing until the moment that it completes, so it may be dropped at any other.
    pub async fn read(self, limit: usize) -> Outcome<Vec<u8>> {
        let limit = limit.min(LARGEST_READ);
        let result = match self {
            _ if limit == 0 => Ok(Vec::new()),
            Self::Stream(stream) => stream.acquire().await.blocking_read(limit).await.map(Vec::from),
            Self::File(file) => {
                let mut bytes = vec![0; limit];
                let count = pipes::ready(&*file, Interest::READABLE).await.and_then(|()| (&*file).read(&mut bytes));
                count
                    .map(|count| bytes[..count].to_vec())
                    .map_err(|error| StreamError::LastOperationFailed(error.into()))
            }
        };
        match result {
            Err(StreamError::Closed) => Ok(Vec::new()),
            result => Ok(result?),
        }
    }
}

impl Output {
    pub async fn ready(self) {
        self.0.acquire().await.ready().await;
    }

    pub async fn write(self, bytes: Vec<u8>, writing: Weak<()>) -> Outcome<(u32, Option<Arc<()>>)> {
        let mut stream = self.0.acquire().await;
        stream.ready().await;
        let writing = writing.upgrade();
        for piece in bytes.chunks(PIECE) {
            stream.blocking_write_and_flush(piece.to_vec().into()).await?;
        }
        Ok((bytes.len() as u32, writing))
    }
}

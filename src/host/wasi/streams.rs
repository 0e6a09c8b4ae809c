//! The standard streams, as futures that borrow nothing.

use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use tokio::io::Interest;
use wasmtime_wasi::cli::WasiCliCtxView;
use wasmtime_wasi::p2::bindings::cli::{stderr::Host as _, stdin::Host as _, stdout::Host as _};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, StreamError};

use super::{Outcome, pipes};
use crate::host::lock::Lock;
use crate::host::snapshot::wasi::PartialWrite;

const LARGEST_READ: usize = 1 << 16;

/// What WASI's streams accept in one blocking write.
const PIECE: usize = 4096;

pub struct Streams {
    pub input: Input,
    /// Standard output and standard error.
    pub outputs: [Output; 2],
    /// A write holds a clone while a piece is going out, and from its last piece until the guest has heard of it.
    pub writing: Arc<()>,
    /// The write that a restored call is about to repeat.
    pub repeated_write: Option<PartialWrite>,
    unfinished: Vec<Weak<Progress>>,
}

/// A [`PartialWrite`] that is still going on.
struct Progress {
    arguments: [i32; 4],
    sent: AtomicU32,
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
            repeated_write: None,
            unfinished: Vec::new(),
        }
    }

    /// Serves an `fd_write` with these arguments. It can be saved whenever it waits for room.
    pub fn write(
        &mut self,
        stream: u8,
        arguments: [i32; 4],
        bytes: Vec<u8>,
    ) -> impl Future<Output = Outcome<(u32, Option<Arc<()>>)>> + use<> {
        let sent = self.repeated_write.take_if(|write| write.arguments == arguments).map_or(0, |write| write.sent);
        let progress = Arc::new(Progress { arguments, sent: sent.into() });
        self.unfinished.retain(|write| write.strong_count() > 0);
        self.unfinished.push(Arc::downgrade(&progress));
        let (output, writing) = (self.outputs[usize::from(stream) - 1].clone(), Arc::downgrade(&self.writing));
        async move {
            let mut stream = output.0.acquire().await;
            for piece in bytes.get(sent as usize..).unwrap_or_default().chunks(PIECE) {
                stream.ready().await;
                let _writing = writing.upgrade();
                stream.blocking_write_and_flush(piece.to_vec().into()).await?;
                progress.sent.fetch_add(piece.len() as u32, SeqCst);
            }
            Ok((bytes.len() as u32, writing.upgrade()))
        }
    }

    pub fn partial_write(&self) -> Option<PartialWrite> {
        let writes = self.unfinished.iter().filter_map(Weak::upgrade);
        let mut writes = writes.map(|write| PartialWrite { arguments: write.arguments, sent: write.sent.load(SeqCst) });
        writes.find(|write| write.sent > 0).or(self.repeated_write)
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
}

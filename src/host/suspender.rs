//! The host's half of the ABI: what a blocking import does, and how a capture leaves and re-enters an instance.

use std::any::Any;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use wasmtime::{AsContext, AsContextMut, Caller, Memory, Result, Store, TypedFunc, bail, format_err};

use super::Data;

/// 16 MiB, of which only the part in use is committed. Wasmtime's whole stack is 512 KiB by default.
pub const BUFFER_PAGES: u64 = 256;
const HEADER: u32 = 0;
const FRAMES: usize = 16;

/// What an import's future gave. Only that import knows the type.
pub type Answer = Box<dyn Any + Send>;
pub type Wait = Pin<Box<dyn Future<Output = Result<Answer>> + Send>>;

#[derive(Default)]
pub enum Phase {
    /// No call that can suspend is running.
    #[default]
    Outside,
    Running,
    Unwinding(Wait),
    /// After a restore there is no answer, and the import starts again.
    Rewinding(Option<Answer>),
}

#[derive(Debug, thiserror::Error)]
#[error("the import's future is not ready")]
pub struct NotReady;

pub struct Controls {
    start_unwind: TypedFunc<u32, ()>,
    start_rewind: TypedFunc<u32, ()>,
    stop_unwind: TypedFunc<(), ()>,
    stop_rewind: TypedFunc<(), ()>,
    buffer: Memory,
}

impl Controls {
    pub fn of<T>(instance: wasmtime::Instance, store: &mut Store<T>) -> Result<Self> {
        Ok(Self {
            start_unwind: instance.get_typed_func(&mut *store, "asyncify_start_unwind")?,
            start_rewind: instance.get_typed_func(&mut *store, "asyncify_start_rewind")?,
            stop_unwind: instance.get_typed_func(&mut *store, "asyncify_stop_unwind")?,
            stop_rewind: instance.get_typed_func(&mut *store, "asyncify_stop_rewind")?,
            buffer: instance.get_memory(store, "asyncify_memory").ok_or_else(|| format_err!("no buffer memory"))?,
        })
    }

    /// Ends an unwind, or whatever a trap interrupted.
    pub fn stop(&self, store: impl AsContextMut) -> Result<()> {
        self.stop_unwind.call(store, ())
    }

    pub fn capture(&self, store: impl AsContext) -> Result<Vec<u8>> {
        let mut position = [0; 4];
        self.buffer.read(&store, HEADER as usize, &mut position)?;
        let frames = self.buffer.data(&store).get(FRAMES..u32::from_le_bytes(position) as usize);
        frames.map(<[u8]>::to_vec).ok_or_else(|| format_err!("the buffer's header was overwritten"))
    }

    pub fn start_rewind(&self, mut store: impl AsContextMut, capture: &[u8]) -> Result<()> {
        self.fill_buffer(&mut store, capture)?;
        self.start_rewind.call(store, HEADER)
    }

    fn start_unwind(&self, mut store: impl AsContextMut) -> Result<()> {
        self.fill_buffer(&mut store, &[])?;
        self.start_unwind.call(store, HEADER)
    }

    fn fill_buffer(&self, mut store: impl AsContextMut, frames: &[u8]) -> Result<()> {
        let header = [FRAMES + frames.len(), self.buffer.data_size(&store)].map(|word| (word as u32).to_le_bytes());
        self.buffer.write(&mut store, HEADER as usize, header.as_flattened())?;
        Ok(self.buffer.write(store, FRAMES, frames)?)
    }
}

/// One call of a blocking import. It gives the future's output, or `None` once an unwind has started.
pub fn enter_import<T, Output, Waiting>(
    caller: &mut Caller<'_, Data<T>>,
    start: impl FnOnce(&mut Caller<'_, Data<T>>) -> Waiting,
) -> Result<Option<Output>>
where
    Output: Send + 'static,
    Waiting: Future<Output = Result<Output>> + Send + 'static,
{
    const HOLE: &str = "a function on the stack is not instrumented";
    let controls = caller.data().controls.clone();
    match (&mut caller.data_mut().phase, &controls) {
        (Phase::Unwinding(_), _) => bail!("a blocking import was called during an unwind: {HOLE}"),
        (Phase::Rewinding(answer), Some(controls)) => {
            let answer = answer.take().map(|answer| answer.downcast::<Output>()).transpose();
            let answer = answer.map_err(|_| format_err!("a rewind arrived at another import: {HOLE}"))?;
            controls.stop_rewind.call(&mut *caller, ())?;
            caller.data_mut().phase = Phase::Running;
            if let Some(output) = answer {
                return Ok(Some(*output));
            }
        }
        _ => {}
    }

    // If this poll is not the last, the next one comes straight after the unwind, with a real waker.
    let mut waiting = Box::pin(without_suspension(caller, start));
    if let Poll::Ready(output) = waiting.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return output.map(Some);
    }
    let (Phase::Running, Some(controls)) = (&caller.data().phase, controls) else { bail!(NotReady) };
    controls.start_unwind(&mut *caller)?;
    caller.data_mut().phase = Phase::Unwinding(Box::pin(async { Ok(Box::new(waiting.await?) as Answer) }));
    Ok(None)
}

/// Runs host code that may call back into the guest. No unwind can pass through its frame.
pub fn without_suspension<T, R>(
    caller: &mut Caller<'_, Data<T>>,
    host_code: impl FnOnce(&mut Caller<'_, Data<T>>) -> R,
) -> R {
    let phase = std::mem::take(&mut caller.data_mut().phase);
    let result = host_code(caller);
    caller.data_mut().phase = phase;
    result
}

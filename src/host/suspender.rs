//! The host's half of the ABI: what a blocking import does, and how a capture leaves and re-enters an instance.

use std::any::Any;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use wasmtime::{AsContext, AsContextMut, Caller, Engine, Memory, Result, Store, TypedFunc, bail, format_err};

use super::{Data, wasi};

const HEADER: u32 = 0;
const FRAMES: usize = 16;

const ASTRAY: &str = "a rewind arrived at another import: a function on the stack is not instrumented";

/// What an import's future gave. Only that import knows the type.
pub type Answer = Box<dyn Any + Send>;
pub type Wait = Pin<Box<dyn Future<Output = Result<Answer>> + Send>>;

/// Room for all the frames that fit on the engine's stack, and at least 16 MiB. Only the part in use is committed.
pub fn buffer_pages(engine: &Engine) -> u64 {
    const PAGE: u64 = 1 << 16;
    (engine.get_max_wasm_stack() as u64 / PAGE * 2).clamp(256, PAGE - 1)
}

#[derive(Default)]
pub enum Phase {
    /// No call that can suspend is running.
    #[default]
    Outside,
    Running,
    /// After an interrupt there is nothing to wait for.
    Unwinding(Option<Wait>),
    /// After a restore there is no answer, and the import starts again.
    Rewinding(Option<Answer>),
}

/// Who waits for an import, in a module with tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    Task,
    Program,
    /// The whole program too, in the poll that runs the futures of parked tasks.
    Scheduler,
}

impl Waiter {
    /// The scheduler parks tasks for WASI by itself, and only where libc can bear a switch.
    pub fn for_import(module: &str, name: &str) -> Self {
        match (module, name) {
            (wasi::MODULE, "poll_oneoff") => Self::Scheduler,
            (wasi::MODULE, _) => Self::Program,
            _ => Self::Task,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the import's future is not ready")]
pub struct NotReady;

pub struct Controls {
    start_unwind: TypedFunc<u32, ()>,
    start_rewind: TypedFunc<u32, ()>,
    stop_unwind: TypedFunc<(), ()>,
    stop_rewind: TypedFunc<(), ()>,
    get_state: TypedFunc<(), u32>,
    buffer: Memory,
}

impl Controls {
    pub fn of<T>(instance: wasmtime::Instance, store: &mut Store<T>) -> Result<Self> {
        Ok(Self {
            start_unwind: instance.get_typed_func(&mut *store, "asyncify_start_unwind")?,
            start_rewind: instance.get_typed_func(&mut *store, "asyncify_start_rewind")?,
            stop_unwind: instance.get_typed_func(&mut *store, "asyncify_stop_unwind")?,
            stop_rewind: instance.get_typed_func(&mut *store, "asyncify_stop_rewind")?,
            get_state: instance.get_typed_func(&mut *store, "asyncify_get_state")?,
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
    waiter: Waiter,
    start: impl FnOnce(&mut Caller<'_, Data<T>>) -> Waiting,
) -> Result<Option<Output>>
where
    Output: Send + 'static,
    Waiting: Future<Output = Result<Output>> + Send + 'static,
{
    let data = caller.data();
    let is_running = matches!(data.phase, Phase::Running);
    if waiter == Waiter::Scheduler && is_running && data.tasks.is_some() && data.is_snapshot_due() {
        // Busy tasks may be without an answer in hand only just before a poll.
        return unwind(caller, None).map(|()| None);
    }
    let tasks = data.tasks.clone().filter(|_| waiter == Waiter::Task);
    let answer = match (arrive(caller)?, &tasks) {
        (None, Some(tasks)) => tasks.answer(&mut *caller)?,
        (answer, _) => answer,
    };
    if let Some(answer) = answer {
        return answer.downcast().map(|output| Some(*output)).map_err(|_| format_err!(ASTRAY));
    }

    // If this poll is not the last, the next one comes straight after the unwind, with a real waker.
    let mut waiting = Box::pin(without_suspension(caller, start));
    if let Poll::Ready(output) = waiting.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return hasten_interrupt(caller).and(output).map(Some);
    }
    let wait: Wait = Box::pin(async { Ok(Box::new(waiting.await?) as Answer) });
    let wait = match tasks.filter(|_| matches!(caller.data().phase, Phase::Running)) {
        Some(tasks) => tasks.park(&mut *caller, wait)?,
        None => Some(wait),
    };
    wait.map_or(Ok(()), |wait| unwind(caller, Some(wait))).map(|()| None)
}

/// The import that an interruptible module calls every so often.
pub fn interrupt<T>(mut caller: Caller<'_, Data<T>>) -> Result<()> {
    match caller.data() {
        Data { phase: Phase::Running, trigger: Some(trigger), .. } if trigger.check() => unwind(&mut caller, None),
        _ => arrive(&mut caller)?.map_or(Ok(()), |_| bail!(ASTRAY)),
    }
}

/// Has the guest's next poll interrupt it, if a snapshot is due. Time in the host burns no fuel.
pub fn hasten_interrupt<T>(caller: &mut Caller<'_, Data<T>>) -> Result<()> {
    /// The scheduler sets more than this while it runs guest code that must not be interrupted.
    const LONGEST_TURN: i32 = 1 << 30;
    match caller.data().fuel.filter(|_| caller.data().is_snapshot_due()) {
        Some(fuel) if fuel.get(&mut *caller).unwrap_i32() <= LONGEST_TURN => fuel.set(caller, 0.into()),
        _ => Ok(()),
    }
}

/// Ends a rewind if there is one, and returns the answer that it brought.
fn arrive<T>(caller: &mut Caller<'_, Data<T>>) -> Result<Option<Answer>> {
    notice_failure(&mut *caller)?;
    match caller.data_mut() {
        Data { phase: Phase::Unwinding(_), .. } => {
            bail!("a blocking import was called during an unwind: a function on the stack is not instrumented")
        }
        Data { phase: Phase::Rewinding(answer), controls: Some(controls), .. } => {
            let (answer, controls) = (answer.take(), controls.clone());
            controls.stop_rewind.call(&mut *caller, ())?;
            caller.data_mut().phase = Phase::Running;
            Ok(answer)
        }
        _ => Ok(None),
    }
}

/// The scheduler cannot wait where it reports a failure, so it calls off an unwind that one of those writes starts.
pub fn notice_failure<T: 'static>(mut store: impl AsContextMut<Data = Data<T>>) -> Result<()> {
    let mut store = store.as_context_mut();
    let Data { phase: Phase::Unwinding(_), tasks: Some(_), controls: Some(controls), .. } = store.data() else {
        return Ok(());
    };
    if controls.clone().get_state.call(&mut store, ())? == 0
        && let Phase::Unwinding(write) = std::mem::replace(&mut store.data_mut().phase, Phase::Running)
    {
        store.data_mut().last_words.get_or_insert_default().extend(write);
    }
    Ok(())
}

fn unwind<T>(caller: &mut Caller<'_, Data<T>>, wait: Option<Wait>) -> Result<()> {
    let Data { phase: Phase::Running, controls: Some(controls), .. } = caller.data() else { bail!(NotReady) };
    controls.clone().start_unwind(&mut *caller)?;
    caller.data_mut().phase = Phase::Unwinding(wait);
    Ok(())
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

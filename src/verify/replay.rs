//! Runs the instrumented program against a recording, suspending at every blocking import.

use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use wasmtime::{Caller, Engine, Module, Store, Val, bail};

use super::record::{self, Call, Recording, Request};
use super::{Ending, Finding, Verifier, hole};
use crate::host::{Data, Error, Linker, Program, Step};
use crate::{Explanation, Mistake, Options};

pub struct Instrumented<'v> {
    program: Program<Replayer>,
    engine: Engine,
    explanation: &'v Explanation,
}

struct Replayer {
    calls: Arc<[Call]>,
    /// How many of them the program has made. The count outlives a store that fails to instantiate.
    made: Arc<AtomicUsize>,
    /// A start function cannot suspend.
    is_instantiated: bool,
}

/// Stops a replay that has departed from the recording.
#[derive(Debug, thiserror::Error)]
#[error("call {number} of WASI differs: the original {expected}, but the instrumented program {found}")]
struct Divergence {
    number: usize,
    expected: String,
    found: String,
}

/// Stops a replay at the call that ended the original.
#[derive(Debug, thiserror::Error)]
#[error("the recording is over")]
struct Over;

#[derive(Default)]
struct Tally {
    suspensions: u64,
    peak_buffer: usize,
}

impl<'v> Instrumented<'v> {
    pub fn load(verifier: &'v Verifier, original: &Module, options: &Options) -> Result<Self, Error> {
        let (explanation, engine) = (&verifier.explanation, original.engine().clone());
        let blocking = explanation.functions().iter().filter(|function| function.can_suspend);
        let blocking: HashSet<_> = blocking.filter_map(|function| Some(function.import.as_ref()?.1.as_str())).collect();
        let mut linker = Linker::new(&engine);
        linker.allow_shadowing(true);
        for (module, name, ty) in record::imports(original) {
            let import = Arc::from(name);
            if blocking.contains(name) {
                linker.blocking_untyped(module, name, ty, |caller, _| pause(caller.data().is_instantiated), {
                    move |caller, params, (), results| replay(caller, &import, params, results)
                })?;
            } else {
                linker
                    .func_new(module, name, ty, move |mut caller, params, results| {
                        replay(&mut caller, &import, params, results)
                    })
                    .map_err(Error::Wasmtime)?;
            }
        }
        let program = linker.compile(&verifier.binary, options.clone()).map_err(|error| match error {
            Error::Transform(crate::Error::SecondaryMemory { .. }) => {
                Mistake::new("`fermata verify` keeps buffers in a memory of its own", "leave out --memory").into()
            }
            error => error,
        })?;
        Ok(Self { program, engine, explanation })
    }

    pub fn replay(&self, recording: &Recording) -> Result<Finding, Error> {
        let (mut tally, made) = (Tally::default(), Arc::new(AtomicUsize::new(0)));
        let replayer = Replayer { calls: recording.calls.clone(), made: made.clone(), is_instantiated: false };
        let store = Store::new(&self.engine, Data::new(replayer));
        let outcome = spin(self.run(store, &mut tally));
        let stack = |trap: &_| hole::Backtrace::new(self.explanation, self.program.output(), trap);
        let ending = match outcome {
            Ok(()) => Ending::Exit(0),
            Err(Error::TrapWhileSuspending(trap)) => return Ok(stack(&trap).after_trap(&trap)),
            Err(Error::CannotSuspend(trap)) => return Ok(stack(&trap).before_unwind()),
            Err(Error::Trap(trap)) if trap.is::<Over>() => recording.ending.clone(),
            Err(Error::Trap(trap)) => match trap.downcast_ref::<Divergence>() {
                Some(divergence) => return Ok(Finding::fault(divergence, UNEXPLAINED)),
                None => Ending::of(&trap),
            },
            Err(error) => return Err(error),
        };
        Ok(compare(recording, ending, made.load(Relaxed), tally))
    }

    async fn run(&self, store: Store<Data<Replayer>>, tally: &mut Tally) -> Result<(), Error> {
        let instance = self.program.instantiate(store)?;
        instance.with(|mut store, _| store.data_mut().is_instantiated = true).await?;
        let mut step = instance.start::<(), ()>("_start", ()).await?;
        while let Step::Suspended(call) = step {
            tally.suspensions += 1;
            tally.peak_buffer = tally.peak_buffer.max(call.capture_size());
            step = call.resume().await?;
        }
        Ok(())
    }
}

const UNEXPLAINED: &str = "try without function lists, since a removed function that ends in a tail call runs twice \
    unseen; if it still differs, and not by running out of stack, please report a bug in fermata";

fn compare(recording: &Recording, ending: Ending, made: usize, tally: Tally) -> Finding {
    let (expected, calls) = (&recording.ending, recording.calls.len());
    if (&ending, made) != (expected, calls) {
        let original = format!("the original ended with {expected} after {calls} calls of WASI");
        return Finding::fault(
            format!("{original}, but the instrumented program with {ending} after {made}"),
            UNEXPLAINED,
        );
    }
    let Tally { suspensions, peak_buffer } = tally;
    if suspensions == 0 {
        return Finding::never_suspended(
            "give it input that reaches a blocking import, or name others with --blocking",
        );
    }
    Finding::Same { ending, suspensions, peak_buffer }
}

/// Runs a future that only ever yields.
fn spin<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

async fn pause(may_suspend: bool) -> wasmtime::Result<()> {
    if may_suspend {
        tokio::task::yield_now().await;
    }
    Ok(())
}

fn replay(
    caller: &mut Caller<'_, Data<Replayer>>,
    import: &Arc<str>,
    params: &[Val],
    results: &mut [Val],
) -> wasmtime::Result<()> {
    let memory = record::guest_memory(caller)?;
    let request = Request::new(import, params, memory.data(&*caller));
    let (calls, position) = (caller.data().calls.clone(), caller.data().made.fetch_add(1, Relaxed));
    let recorded = calls.get(position);
    let Some(call) = recorded.filter(|call| call.request == request) else {
        let expected = recorded.map_or("had ended".to_owned(), |call| call.request.to_string());
        bail!(Divergence { number: position + 1, expected, found: request.to_string() });
    };
    let Some(errno) = call.errno else { bail!(Over) };
    for (address, bytes) in &call.writes {
        memory.write(&mut *caller, *address, bytes)?;
    }
    results.fill(Val::I32(errno));
    Ok(())
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let arguments: Vec<_> = self.arguments.iter().map(u64::to_string).collect();
        write!(formatter, "called {}({})", self.import, arguments.join(", "))?;
        if self.excerpt.is_empty() {
            return Ok(());
        }
        write!(formatter, " with {:?}", String::from_utf8_lossy(&self.excerpt))
    }
}

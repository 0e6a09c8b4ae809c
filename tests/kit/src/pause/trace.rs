//! Runs a *case*: a module that imports `env.pause`, exports `run` and `memory`, and leaves the upper half of the
//! first page to the buffer. It may import `env.raise`, which passes on what its export `raise` throws.

use std::fs;

use wasmtime::error::Context;
use wasmtime::{Caller, Extern, Module, Result};

use super::{Buffer, Host, Schedule, State};
use crate::{run, tools};

/// The buffer of a case.
pub const CASE_BUFFER: Buffer = Buffer { memory: "memory", range: 32768..65536 };

/// All that can be seen of one run of a case.
#[derive(Clone, Debug)]
pub struct Trace {
    /// What `run` returned, or why it did not.
    pub result: Result<i32, String>,
    /// The arguments of the pauses.
    pub pauses: Vec<i32>,
    /// A hash of the memory below the buffer, which is the same on both engines.
    pub memory: u32,
    /// How many pauses suspended.
    pub suspensions: usize,
    /// The bytes of the largest capture.
    pub peak_buffer: usize,
}

impl Trace {
    /// Runs a case on wasmtime.
    pub fn on_wasmtime(module: &Module, schedule: Schedule) -> Result<Self> {
        let mut host = Host::new(module.engine(), schedule, CASE_BUFFER);
        host.linker.func_wrap("env", "raise", |mut caller: Caller<State>| {
            let raise =
                caller.get_export("raise").and_then(Extern::into_func).context("the case exports no `raise`")?;
            raise.call(&mut caller, &[], &mut [])
        })?;
        host.linker.define_unknown_imports_as_traps(module)?;
        let instance = host.instantiate(module)?;
        let result = host.call(instance, "run", &[]);
        let memory = instance.get_memory(&mut host.store, "memory").context("the case exports no memory")?;
        let below_buffer = &memory.data(&host.store)[..CASE_BUFFER.range.start];
        let memory = below_buffer.iter().fold(1, |sum: u32, &byte| (sum ^ u32::from(byte)).wrapping_mul(0x100_0193));
        let state = host.store.into_data();
        Ok(Self {
            result: result.map(|values| values[0].unwrap_i32()).map_err(|error| error.root_cause().to_string()),
            pauses: state.pauses,
            memory,
            suspensions: state.suspensions,
            peak_buffer: state.peak_buffer,
        })
    }

    /// Runs binary cases in one Node process. Each suspends at every so many pauses, or never for 0.
    pub fn on_node(jobs: &[(&[u8], usize)]) -> Vec<Self> {
        let scratch = tempfile::tempdir().expect("a temporary directory");
        let mut command = tools::node();
        command.arg(tools::repository("tests/kit/src/pause/trace.mjs")).current_dir(&scratch);
        for (index, (wasm, interval)) in jobs.iter().enumerate() {
            fs::write(scratch.path().join(index.to_string()), wasm).expect("a writable temporary directory");
            command.arg(interval.to_string());
        }
        let traces: Vec<_> = run(&mut command).success().stdout.lines().map(Self::parse).collect();
        assert_eq!(traces.len(), jobs.len(), "trace.mjs prints a line for each job");
        traces
    }

    fn parse(line: &str) -> Self {
        let [pauses, memory, suspensions, peak_buffer, result] = line.splitn(5, '\t').collect::<Vec<_>>()[..] else {
            panic!("trace.mjs printed {line:?}")
        };
        Self {
            result: result.parse().map_err(|_| result.to_owned()),
            pauses: pauses.split_whitespace().map(|pause| pause.parse().expect("a number")).collect(),
            memory: memory.parse().expect("a number"),
            suspensions: suspensions.parse().expect("a number"),
            peak_buffer: peak_buffer.parse().expect("a number"),
        }
    }

    /// The first thing in which this run differs from the original's.
    pub fn difference(&self, original: &Self) -> Option<String> {
        let same = self.pauses.iter().zip(&original.pauses).take_while(|(ours, theirs)| ours == theirs).count();
        let (ours, theirs) = (self.pauses.get(same), original.pauses.get(same));
        if self.result != original.result || ours != theirs {
            Some(format!(
                "the result is {:?} for the original's {:?}, and after {same} equal pauses comes {ours:?} for {theirs:?}",
                self.result, original.result
            ))
        } else {
            (self.memory != original.memory).then(|| "the memory differs".to_owned())
        }
    }
}

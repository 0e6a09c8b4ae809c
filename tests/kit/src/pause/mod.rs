//! A strict host for modules that import `env.pause`, which takes an `i32` and returns three times it plus one.
//!
//! It suspends on a schedule, and holds the module to the ABI: the import returns junk while unwinding, the rewind
//! gets junk arguments, and it has to arrive at the same call with an empty buffer.

mod trace;

use std::ops::Range;

use wasmtime::error::Context;
use wasmtime::{
    AsContextMut, Caller, Engine, Instance, Linker, Memory, Module, Result, Store, StoreLimits, StoreLimitsBuilder,
    TypedFunc, Val, ValType, bail, ensure,
};

pub use trace::{CASE_BUFFER, Trace};

const JUNK: i32 = 0x5EE_DBAD;
const NORMAL: i32 = 0;
const UNWINDING: i32 = 1;
const REWINDING: i32 = 2;

/// Which calls of `env.pause` suspend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// None. The module need not be instrumented.
    Never,
    /// The first, or the second, and so on, and then at that interval.
    Every(usize),
    /// Those whose bit is set in this repeating pattern.
    Pattern(u64),
    /// The first hundred or so in each call from the host, and then ever fewer, so that deep recursion stays linear.
    Thinning,
}

impl Schedule {
    /// `count` starts at 1.
    fn suspends(self, count: usize) -> bool {
        match self {
            Self::Never => false,
            Self::Every(interval) => count.is_multiple_of(interval),
            Self::Pattern(bits) => bits >> (count % 64) & 1 == 1,
            Self::Thinning => count < 128 || (count + 1).is_power_of_two() || count.is_power_of_two(),
        }
    }
}

/// Where captures go.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The name under which the module exports the memory.
    pub memory: &'static str,
    /// The addresses, header included.
    pub range: Range<usize>,
}

/// What a [`Host`] has seen.
#[derive(Default)]
pub struct State {
    /// The arguments of the pauses in the latest call from the host.
    pub pauses: Vec<i32>,
    /// How many pauses suspended.
    pub suspensions: usize,
    /// The bytes of the largest capture.
    pub peak_buffer: usize,
    /// How many pauses one call may make before it counts as a runaway.
    pub max_pauses: usize,
    limits: StoreLimits,
    /// Set during a call that may suspend.
    controls: Option<(Controls, Schedule)>,
    suspended: bool,
}

/// A store, and a linker that defines `env.pause`.
pub struct Host {
    /// The store.
    pub store: Store<State>,
    /// The linker, to which a test may add.
    pub linker: Linker<State>,
    schedule: Schedule,
    buffer: Buffer,
}

impl Host {
    /// A host without instances.
    pub fn new(engine: &Engine, schedule: Schedule, buffer: Buffer) -> Self {
        let mut linker = Linker::new(engine);
        linker.allow_shadowing(true).func_wrap("env", "pause", pause).expect("a new name");
        Self { store: Store::new(engine, State { max_pauses: 100_000, ..State::default() }), linker, schedule, buffer }
    }

    /// Makes growth fail beyond these sizes, for each memory and each table.
    pub fn limit(&mut self, memory_bytes: usize, table_elements: usize) {
        let limits = StoreLimitsBuilder::new().memory_size(memory_bytes).table_elements(table_elements);
        self.store.data_mut().limits = limits.build();
        self.store.limiter(|state| &mut state.limits);
    }

    /// Instantiates a module. Pauses in its start function do not suspend, since nothing could resume them.
    pub fn instantiate(&mut self, module: &Module) -> Result<Instance> {
        self.linker.instantiate(&mut self.store, module)
    }

    /// Calls an export, and rewinds into it until it returns for good.
    pub fn call(&mut self, instance: Instance, name: &str, args: &[Val]) -> Result<Vec<Val>> {
        let store = &mut self.store;
        let function = instance.get_func(&mut *store, name).with_context(|| format!("no export `{name}`"))?;
        let ty = function.ty(&*store);
        let mut results = vec![Val::I32(0); ty.results().len()];
        store.data_mut().pauses.clear();
        if self.schedule == Schedule::Never {
            return function.call(store, args, &mut results).map(|()| results);
        }

        let controls = Controls::find(store, instance, &self.buffer)?;
        store.data_mut().controls = Some((controls.clone(), self.schedule));
        let junk: Vec<_> = args.iter().zip(ty.params()).map(|(arg, ty)| junk(arg, &ty)).collect();
        let mut outcome = function.call(&mut *store, args, &mut results);
        while outcome.is_ok() && store.data().suspended {
            outcome = controls.turn_round(store).and_then(|()| function.call(&mut *store, &junk, &mut results));
        }

        let state = controls.get_state.call(&mut *store, ())?;
        controls.stop_rewind.call(&mut *store, ())?;
        (store.data_mut().controls, store.data_mut().suspended) = (None, false);
        outcome?;
        ensure!(state == NORMAL, "`{name}` returned in state {state}");
        Ok(results)
    }
}

fn junk(arg: &Val, ty: &ValType) -> Val {
    match *arg {
        Val::I32(value) => Val::I32(value ^ JUNK),
        Val::I64(value) => Val::I64(!value),
        Val::F32(bits) => Val::F32(!bits),
        Val::F64(bits) => Val::F64(!bits),
        Val::V128(bits) => Val::V128((!bits.as_u128()).into()),
        reference => Val::default_for_ty(ty).unwrap_or(reference),
    }
}

fn pause(mut caller: Caller<State>, argument: i32) -> Result<i32> {
    let state = caller.data_mut();
    if state.suspended {
        state.suspended = false;
        let first = *state.pauses.last().expect("a suspended pause");
        let (controls, _) = state.controls.clone().expect("a call that may suspend");
        controls.arrive(&mut caller)?;
        ensure!(argument == first, "pause({first}) came back as pause({argument})");
    } else {
        state.pauses.push(argument);
        ensure!(state.pauses.len() <= state.max_pauses, "more than {} pauses", state.max_pauses);
        if let Some((controls, schedule)) = &state.controls
            && schedule.suspends(state.pauses.len())
        {
            let controls = controls.clone();
            state.suspended = true;
            state.suspensions += 1;
            return controls.leave(&mut caller).map(|()| JUNK);
        }
    }
    Ok(argument.wrapping_mul(3).wrapping_add(1))
}

/// A control that takes the header's address, in the width of its memory.
#[derive(Clone)]
enum Start {
    Narrow(TypedFunc<u32, ()>),
    Wide(TypedFunc<u64, ()>),
}

impl Start {
    fn call(&self, store: impl AsContextMut, header: usize) -> Result<()> {
        match self {
            Self::Narrow(start) => start.call(store, header as u32),
            Self::Wide(start) => start.call(store, header as u64),
        }
    }
}

#[derive(Clone)]
struct Controls {
    start_unwind: Start,
    stop_unwind: TypedFunc<(), ()>,
    start_rewind: Start,
    stop_rewind: TypedFunc<(), ()>,
    get_state: TypedFunc<(), i32>,
    memory: Memory,
    buffer: Range<usize>,
    word: usize,
}

impl Controls {
    fn find(store: &mut Store<State>, instance: Instance, buffer: &Buffer) -> Result<Self> {
        let memory = instance.get_memory(&mut *store, buffer.memory).context("the buffer's memory is not exported")?;
        let is_wide = memory.ty(&*store).is_64();
        let mut start = |name| match is_wide {
            false => instance.get_typed_func(&mut *store, name).map(Start::Narrow),
            true => instance.get_typed_func(&mut *store, name).map(Start::Wide),
        };
        Ok(Self {
            start_unwind: start("asyncify_start_unwind")?,
            start_rewind: start("asyncify_start_rewind")?,
            stop_unwind: instance.get_typed_func(&mut *store, "asyncify_stop_unwind")?,
            stop_rewind: instance.get_typed_func(&mut *store, "asyncify_stop_rewind")?,
            get_state: instance.get_typed_func(&mut *store, "asyncify_get_state")?,
            memory,
            buffer: buffer.range.clone(),
            word: if is_wide { 8 } else { 4 },
        })
    }

    fn first_frame(&self) -> usize {
        self.buffer.start + 2 * self.word
    }

    /// Starts an unwind into a buffer full of junk.
    fn leave(&self, caller: &mut Caller<State>) -> Result<()> {
        let buffer = &mut self.memory.data_mut(&mut *caller)[self.buffer.clone()];
        buffer[..512].copy_from_slice(&[0xA5; 512]);
        for (word, value) in buffer.chunks_mut(self.word).zip([self.first_frame(), self.buffer.end]) {
            word.copy_from_slice(&(value as u64).to_le_bytes()[..self.word]);
        }
        self.start_unwind.call(caller, self.buffer.start)
    }

    /// Ends the unwind, and starts the rewind.
    fn turn_round(&self, store: &mut Store<State>) -> Result<()> {
        let state = self.get_state.call(&mut *store, ())?;
        ensure!(state == UNWINDING, "the export returned in state {state} instead of reaching its pause");
        self.stop_unwind.call(&mut *store, ())?;
        let used = self.used(&mut *store)?;
        store.data_mut().peak_buffer = store.data().peak_buffer.max(used);
        self.start_rewind.call(store, self.buffer.start)
    }

    /// Ends the rewind.
    fn arrive(&self, caller: &mut Caller<State>) -> Result<()> {
        let state = self.get_state.call(&mut *caller, ())?;
        ensure!(state == REWINDING, "pause was called in state {state} during a suspension");
        let left = self.used(&mut *caller)?;
        ensure!(left == 0, "the rewind left {left} bytes in the buffer");
        self.stop_rewind.call(caller, ())
    }

    fn used(&self, store: impl AsContextMut) -> Result<usize> {
        let header = &self.memory.data(&store)[self.buffer.start..];
        let [position, end] = [0, self.word].map(|offset| {
            let mut bytes = [0; 8];
            bytes[..self.word].copy_from_slice(&header[offset..][..self.word]);
            u64::from_le_bytes(bytes) as usize
        });
        if end != self.buffer.end || !(self.first_frame()..=end).contains(&position) {
            bail!("the header of the buffer {:?} reads {{{position}, {end}}}", self.buffer);
        }
        Ok(position - self.first_frame())
    }
}

//! Defines imports, of which some block.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use wasmtime::{Caller, Engine, Result, Store, Val, WasmParams, WasmResults, WasmRet, WasmTy};

use super::suspender::{self, Controls, Phase, Wait, Waiter};
use super::tasks::Tasks;
use super::{Error, Program, Suspended, Trigger, Wasi, snapshot, wasi};
use crate::Options;

/// The data of a store that the driver uses. It dereferences to the embedder's own.
pub struct Data<T> {
    own: T,
    pub(super) phase: Phase,
    pub(super) controls: Option<Arc<Controls>>,
    /// Present while the running call may be interrupted.
    pub(super) trigger: Option<Trigger>,
    /// Present if the module is interruptible.
    pub(super) fuel: Option<wasmtime::Global>,
    pub(super) tasks: Option<Arc<Tasks>>,
    /// Present once the scheduler is reporting a failure: the writes that it could not wait for.
    pub(super) last_words: Option<Vec<Wait>>,
    pub(super) wasi: Option<Box<Wasi>>,
}

impl<T> Data<T> {
    /// Wraps the embedder's data.
    pub fn new(own: T) -> Self {
        Self {
            own,
            phase: Phase::Outside,
            controls: None,
            trigger: None,
            fuel: None,
            tasks: None,
            last_words: None,
            wasi: None,
        }
    }

    /// Adds what the imports of [`Linker::wasi`] act on: a [`Wasi`], or just a [`WasiP1Ctx`](crate::wasi::WasiP1Ctx).
    #[must_use]
    pub fn with_wasi(mut self, wasi: impl Into<Wasi>) -> Self {
        self.wasi = Some(Box::new(wasi.into()));
        self
    }

    pub(super) fn is_snapshot_due(&self) -> bool {
        self.trigger.as_ref().is_some_and(Trigger::is_pulled)
    }
}

impl<T> Deref for Data<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.own
    }
}

impl<T> DerefMut for Data<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.own
    }
}

/// A [`wasmtime::Linker`] that can also define blocking imports. It dereferences to one for all others.
pub struct Linker<T: 'static> {
    inner: wasmtime::Linker<Data<T>>,
    /// Each is `module.name`.
    pub(super) blocking: Vec<String>,
}

impl<T> Linker<T> {
    /// A linker with no definitions.
    pub fn new(engine: &Engine) -> Self {
        let mut inner = wasmtime::Linker::new(engine);
        inner.func_wrap("fermata_host", "interrupt", suspender::interrupt).expect("the linker is empty");
        Self { inner, blocking: Vec::new() }
    }

    /// Defines WASI preview 1, for stores whose data has been given a context by [`Data::with_wasi`].
    ///
    /// Sleeps, polls and the standard streams are awaited, with the timers of the current tokio runtime if there is
    /// one. Calls on files finish before the guest goes on.
    pub fn wasi(&mut self) -> Result<&mut Self, Error> {
        wasi::define(self).map(|()| self)
    }

    /// Defines an import whose results are the output of a future.
    ///
    /// `start` receives the arguments as a tuple, and may read the guest's memory. The future cannot,
    /// because other calls use the instance while it waits.
    pub fn blocking<Params, Results, Waiting>(
        &mut self,
        module: &str,
        name: &str,
        start: impl Fn(&mut Caller<'_, Data<T>>, Params) -> Waiting + Send + Sync + 'static,
    ) -> Result<&mut Self, Error>
    where
        Params: Parameters,
        Results: WasmRet + Default + Send + 'static,
        Waiting: Future<Output = Result<Results>> + Send + 'static,
    {
        self.blocking_then(module, name, start, |_, _, results| Ok(results))
    }

    /// As [`blocking`](Self::blocking), but `finish` makes the results from the future's output.
    ///
    /// It runs once the guest has resumed, so it can write to the guest's memory.
    ///
    /// ```
    /// # use wasm_fermata::host::{Linker, wasmtime::{Engine, Extern, bail}};
    /// # async fn receive() -> Vec<u8> { Vec::new() }
    /// # let mut linker = Linker::<()>::new(&Engine::default());
    /// linker.blocking_then(
    ///     "net",
    ///     "receive",
    ///     |_caller, (_address, _capacity): (u32, u32)| async { Ok(receive().await) },
    ///     |caller, (address, capacity), message| {
    ///         let Some(Extern::Memory(memory)) = caller.get_export("memory") else { bail!("no memory") };
    ///         let length = message.len().min(capacity as usize);
    ///         memory.write(caller, address as usize, &message[..length])?;
    ///         Ok(length as u32)
    ///     },
    /// )?;
    /// # Ok::<(), wasm_fermata::host::Error>(())
    /// ```
    pub fn blocking_then<Params, Results, Output, Waiting>(
        &mut self,
        module: &str,
        name: &str,
        start: impl Fn(&mut Caller<'_, Data<T>>, Params) -> Waiting + Send + Sync + 'static,
        finish: impl Fn(&mut Caller<'_, Data<T>>, Params, Output) -> Result<Results> + Send + Sync + 'static,
    ) -> Result<&mut Self, Error>
    where
        Params: Parameters,
        Results: WasmRet + Default,
        Output: Send + 'static,
        Waiting: Future<Output = Result<Output>> + Send + 'static,
    {
        let waiter = Waiter::for_import(module, name);
        let import = move |mut caller: Caller<'_, Data<T>>, params: Params| match suspender::enter_import(
            &mut caller,
            waiter,
            |caller| start(caller, params),
        )? {
            Some(output) => suspender::without_suspension(&mut caller, |caller| finish(caller, params, output)),
            None => Ok(Results::default()),
        };
        Params::define(&mut self.inner, module, name, import).map_err(Error::Wasmtime)?;
        self.blocking.push(format!("{module}.{name}"));
        Ok(self)
    }

    /// As [`blocking_then`](Self::blocking_then), for an import whose type is known only at run time.
    pub fn blocking_untyped<Output, Waiting>(
        &mut self,
        module: &str,
        name: &str,
        ty: wasmtime::FuncType,
        start: impl Fn(&mut Caller<'_, Data<T>>, &[Val]) -> Waiting + Send + Sync + 'static,
        finish: impl Fn(&mut Caller<'_, Data<T>>, &[Val], Output, &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<&mut Self, Error>
    where
        Output: Send + 'static,
        Waiting: Future<Output = Result<Output>> + Send + 'static,
    {
        let ignored: Option<Vec<_>> = ty.results().map(|ty| Val::default_for_ty(&ty)).collect();
        let ignored = ignored.ok_or(Error::Unsupported("a blocking import returns a reference that cannot be null"))?;
        let waiter = Waiter::for_import(module, name);
        let import = move |mut caller: Caller<'_, Data<T>>, params: &[Val], results: &mut [Val]| {
            let Some(output) = suspender::enter_import(&mut caller, waiter, |caller| start(caller, params))? else {
                results.copy_from_slice(&ignored);
                return Ok(());
            };
            suspender::without_suspension(&mut caller, |caller| finish(caller, params, output, results))
        };
        self.inner.func_new(module, name, ty, import).map_err(Error::Wasmtime)?;
        self.blocking.push(format!("{module}.{name}"));
        Ok(self)
    }

    /// Instruments and compiles a module, given as the linker wrote it or as text.
    ///
    /// The imports that block are those defined as blocking so far, so the two cannot disagree.
    /// Only an alias of one, made through wasmtime's linker, has to be named in the options.
    pub fn compile(&self, module: &[u8], options: Options) -> Result<Program<T>, Error> {
        Program::new(self.clone(), module, options)
    }

    /// As [`Program::restore`], without the input: it runs whatever module the snapshot carries.
    ///
    /// A snapshot of format 2 does not say enough for this, and gives [`Error::ForeignSnapshot`].
    pub fn restore<Params, Results>(
        &self,
        store: Store<Data<T>>,
        snapshot: &[u8],
    ) -> Result<Suspended<T, Results>, Error>
    where
        Params: WasmParams + Copy + Default + 'static,
        Results: WasmResults + 'static,
    {
        snapshot::restore::<T, Params, Results>(self, None, store, snapshot)
    }
}

impl<T> Clone for Linker<T> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), blocking: self.blocking.clone() }
    }
}

impl<T> Deref for Linker<T> {
    type Target = wasmtime::Linker<Data<T>>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl<T> DerefMut for Linker<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}

/// The parameters of a blocking import: a tuple of up to nine WebAssembly values.
pub trait Parameters: Copy + 'static {
    #[doc(hidden)]
    fn define<T, Results: WasmRet>(
        linker: &mut wasmtime::Linker<T>,
        module: &str,
        name: &str,
        import: impl Fn(Caller<'_, T>, Self) -> Result<Results> + Send + Sync + 'static,
    ) -> Result<()>
    where
        T: 'static;
}

/// Implements `Parameters` for the tuple and for each of its tails.
macro_rules! parameters {
    ($($value:ident: $ty:ident),*) => {
        impl<$($ty: WasmTy + Copy + 'static),*> Parameters for ($($ty,)*) {
            fn define<T: 'static, Results: WasmRet>(
                linker: &mut wasmtime::Linker<T>,
                module: &str,
                name: &str,
                import: impl Fn(Caller<'_, T>, Self) -> Result<Results> + Send + Sync + 'static,
            ) -> Result<()> {
                let spread = move |caller: Caller<'_, T>, $($value: $ty),*| import(caller, ($($value,)*));
                linker.func_wrap(module, name, spread).map(drop)
            }
        }
        parameters!(@tail $($value: $ty),*);
    };
    (@tail) => {};
    (@tail $first:ident: $first_ty:ident $(, $value:ident: $ty:ident)*) => { parameters!($($value: $ty),*); };
}

parameters!(a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H, i: I);

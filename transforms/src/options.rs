//! The one value that every command and every embedder uses to say what it wants.

use std::sync::Arc;

use crate::progress::{Observer, Progress};
use crate::{Strategy, debug, optimise, scheduler};

/// How hard to optimise, and for what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptLevel {
    /// Leave alone all code that cannot suspend.
    #[default]
    O0,
    /// Shorten encodings, inline a little, and remove unused and duplicate functions.
    O1,
    /// As `O1`, with more inlining.
    O2,
    /// Spend code size on run time and on quicker switches.
    O3,
    /// As `O2`, leaning to small code.
    Os,
    /// The smallest code.
    Oz,
}

impl OptLevel {
    pub(crate) fn optimises(self) -> bool {
        self != Self::O0
    }
}

/// Where the two globals that hold the state and the current buffer live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Globals {
    /// Inside the module.
    #[default]
    Private,
    /// Imported as `env.__asyncify_state` and `env.__asyncify_data`, for dynamic linking.
    Imported,
    /// Exported as `__asyncify_state` and `__asyncify_data`, for other modules to import.
    Exported,
}

/// What [`transform`](crate::transform) does. The default instruments for every import.
///
/// In patterns, `*` stands for any text. Function names come from the name section, and match
/// through a linker's suffix such as `.llvm.1234`. A method that takes patterns adds to the earlier ones.
///
/// ```
/// # use wasm_fermata_transforms::{OptLevel, Options};
/// let options = Options::new().blocking(["env.sleep", "net.*"]).level(OptLevel::O2);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) skip_instrumentation: bool,
    pub(crate) blocking: Vec<String>,
    pub(crate) ignore_imports: bool,
    pub(crate) ignore_indirect: bool,
    pub(crate) add: Vec<String>,
    pub(crate) add_without_callers: bool,
    pub(crate) remove: Vec<String>,
    pub(crate) only: Vec<String>,
    pub(crate) asserts: bool,
    pub(crate) globals: Globals,
    pub(crate) memory: Option<String>,
    pub(crate) secondary_memory_pages: Option<u64>,
    pub(crate) without_multi_value: bool,
    pub(crate) level: OptLevel,
    pub(crate) shortens_numbers: bool,
    pub(crate) strategy: Option<Strategy>,
    pub(crate) observer: Option<Observer>,
    pub(crate) optimise: optimise::Settings,
    pub(crate) scheduler: scheduler::Settings,
    pub(crate) debug: debug::Settings,
}

impl Options {
    /// Whether `write` shortens the padded numbers of every body.
    pub(crate) fn shortens_all(&self) -> bool {
        self.level.optimises() || self.shortens_numbers
    }

    /// The defaults: every import blocks, nothing is optimised, and names and debug info stay.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to instrument at all. Without it, the module is only optimised and stripped.
    pub fn instrument(mut self, instrument: bool) -> Self {
        self.skip_instrumentation = !instrument;
        self
    }

    /// Only imports whose `module.name` matches one of the patterns block.
    pub fn blocking(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.blocking.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// No import blocks, apart from `asyncify.*` and those given to [`blocking`](Self::blocking).
    pub fn ignore_imports(mut self, ignore: bool) -> Self {
        self.ignore_imports = ignore;
        self
    }

    /// Assumes that no indirect call suspends, except in added and only-listed functions.
    pub fn ignore_indirect(mut self, ignore: bool) -> Self {
        self.ignore_indirect = ignore;
        self
    }

    /// Instruments these functions too, and treats each of their indirect calls as a site.
    pub fn add_functions(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.add.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Whether the callers of added functions are instrumented as well. By default they are.
    pub fn propagate_added(mut self, propagate: bool) -> Self {
        self.add_without_callers = !propagate;
        self
    }

    /// Never instruments these functions, nor their callers on their account.
    pub fn remove_functions(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.remove.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Instruments exactly these functions. It cannot be combined with the other two lists.
    pub fn only_functions(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.only.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Traps when a call that is not a site returns with the state changed.
    pub fn asserts(mut self, asserts: bool) -> Self {
        self.asserts = asserts;
        self
    }

    /// Shares the state with dynamically linked modules.
    pub fn globals(mut self, globals: Globals) -> Self {
        self.globals = globals;
        self
    }

    /// Names the exported memory that holds buffers. The default is the first memory.
    pub fn memory(mut self, export: impl Into<String>) -> Self {
        self.memory = Some(export.into());
        self
    }

    /// Adds a memory of this many pages for buffers, exported as `asyncify_memory`.
    pub fn secondary_memory(mut self, pages: u64) -> Self {
        self.secondary_memory_pages = Some(pages);
        self
    }

    /// Whether added functions may return several values, which makes the output smaller. By default they may.
    pub fn multi_value(mut self, allowed: bool) -> Self {
        self.without_multi_value = !allowed;
        self
    }

    /// Sets the optimisation level.
    pub fn level(mut self, level: OptLevel) -> Self {
        self.level = level;
        self
    }

    /// Uses one strategy for every function, whatever the level. This is for tests and measurements.
    pub fn force_strategy(mut self, strategy: Strategy) -> Self {
        self.strategy = Some(strategy);
        self
    }

    /// Calls `observer` as work proceeds, possibly from several threads at once.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.observer = Some(Observer(Arc::new(observer)));
        self
    }
}

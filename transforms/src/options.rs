//! The one value that every command and every embedder uses to say what it wants.

use std::sync::Arc;

use crate::analysis::Lists;
use crate::debug::DebugSettings;
use crate::optimise::{Allocators, Passes, StripSettings};
use crate::progress::{Observer, Progress};
use crate::suspend::AbiSettings;
use crate::{
    Assumptions, EmscriptenModule, Globals, InlineLimits, KeepNames, Minify, OptLevel, OutsideNode, Pass, Strategy,
};

/// What [`transform`](crate::transform) does. The default instruments for every import.
///
/// In patterns, `*` stands for any text. Function names come from the name section, and match
/// through a linker's suffix such as `.llvm.1234`, except in the remove-list. A method that takes patterns adds to the earlier ones.
///
/// ```
/// # use wasm_fermata_transforms::{OptLevel, Options};
/// let options = Options::new().blocking(["env.sleep", "net.*"]).level(OptLevel::O2);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) skip_instrumentation: bool,
    pub(crate) emits_exnref: bool,
    pub(crate) level: OptLevel,
    pub(crate) passes: Passes,
    pub(crate) skipped_passes: Passes,
    pub(crate) converges: bool,
    pub(crate) assumptions: Assumptions,
    pub(crate) allocators: Allocators,
    pub(crate) shortens_numbers: bool,
    pub(crate) allows_damaged: bool,
    pub(crate) without_stack_checks: bool,
    pub(crate) driver_exports: bool,
    pub(crate) is_interruptible: bool,
    pub(crate) has_green_threads: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) strategy: Option<Strategy>,
    pub(crate) inline_limits: InlineLimits,
    pub(crate) emscripten: Option<EmscriptenModule>,
    pub(crate) outside: Option<Vec<OutsideNode>>,
    pub(crate) minify: Option<Minify>,
    pub(crate) lists_names: bool,
    pub(crate) is_for_wasm2js: bool,
    pub(crate) precedes_binaryen: bool,
    pub(crate) follows_binaryen: bool,
    pub(crate) lists: Lists,
    pub(crate) abi: AbiSettings,
    pub(crate) strip: StripSettings,
    pub(crate) debug: DebugSettings,
    pub(crate) observer: Observer,
}

impl Options {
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
        self.lists.blocking.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Gives no warning for a pattern of [`blocking`](Self::blocking) that matches no import.
    pub fn blocking_may_be_absent(mut self, may_be_absent: bool) -> Self {
        self.lists.blocking_may_be_absent = may_be_absent;
        self
    }

    /// No import blocks, apart from `asyncify.*` and those given to [`blocking`](Self::blocking).
    pub fn ignore_imports(mut self, ignore: bool) -> Self {
        self.lists.ignore_imports = ignore;
        self
    }

    /// Assumes that no indirect call suspends, except in added and only-listed functions.
    pub fn ignore_indirect(mut self, ignore: bool) -> Self {
        self.lists.ignore_indirect = ignore;
        self
    }

    /// Instruments these functions too, and treats each of their indirect calls as a site.
    pub fn add_functions(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.lists.add.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Whether the callers of added functions are instrumented as well. By default they are.
    pub fn propagate_added(mut self, propagate: bool) -> Self {
        self.lists.add_without_callers = !propagate;
        self
    }

    /// Never instruments these functions, nor their callers on their account.
    pub fn remove_functions(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.lists.remove.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Instruments exactly these functions. It cannot be combined with the other two lists.
    pub fn only_functions(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.lists.only.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Makes a module for `wasm32-wasip1-threads` run its threads on one, so that it needs only WASI preview 1.
    ///
    /// A module without a shared memory is instrumented as usual. In one with threads, the remove-list, the
    /// only-list and `ignore_indirect` have no effect.
    pub fn green_threads(mut self, green: bool) -> Self {
        self.has_green_threads = green;
        self
    }

    /// Lets a number choose the schedule of [green threads](Self::green_threads), which it implies, to show races.
    ///
    /// The output exports `fermata_seed(i64)`, with which a host can choose another before it starts the program.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self.green_threads(true)
    }

    /// Lets the host suspend the program in the middle of a computation.
    ///
    /// Loops and recursion then call the blocking import `fermata_host.interrupt`, which has no parameters or
    /// results, about once a millisecond. The remove-list, the only-list and `ignore_indirect` have no effect.
    pub fn interruptible(mut self, interruptible: bool) -> Self {
        self.is_interruptible = interruptible;
        self
    }

    /// Traps when a call that is not a site returns with the state changed.
    ///
    /// A full buffer then traps at the next control, and not at once, since that is where hosts explain it.
    pub fn asserts(mut self, asserts: bool) -> Self {
        self.abi.asserts = asserts;
        self
    }

    /// Shares the state with dynamically linked modules.
    pub fn globals(mut self, globals: Globals) -> Self {
        self.abi.globals = globals;
        self
    }

    /// Names the exported memory that holds buffers, where there are several. The default is `memory`.
    pub fn memory(mut self, export: impl Into<String>) -> Self {
        self.abi.memory = Some(export.into());
        self
    }

    /// Adds a memory of this many pages for buffers, exported as `asyncify_memory`.
    pub fn secondary_memory(mut self, pages: u64) -> Self {
        self.abi.secondary_memory_pages = Some(pages);
        self
    }

    /// Whether added functions may return several values, which makes the output smaller. By default they may.
    pub fn multi_value(mut self, allowed: bool) -> Self {
        self.abi.without_multi_value = !allowed;
        self
    }

    /// Turns legacy exception handling into `try_table` and `exnref`, before anything else.
    pub fn emit_exnref(mut self, emit: bool) -> Self {
        self.emits_exnref = emit;
        self
    }

    /// Sets the optimisation level.
    pub fn level(mut self, level: OptLevel) -> Self {
        self.level = level;
        self
    }

    /// Runs a pass of the optimiser, whatever the level.
    pub fn pass(mut self, pass: Pass) -> Self {
        self.passes = self.passes.with(pass);
        self
    }

    /// Leaves a pass out, whatever the level.
    pub fn skip_pass(mut self, pass: Pass) -> Self {
        self.skipped_passes = self.skipped_passes.with(pass);
        self
    }

    /// Repeats the passes for as long as they gain, up to twelve times.
    pub fn converge(mut self, converge: bool) -> Self {
        self.converges = converge;
        self
    }

    /// Says what the optimiser may take for granted.
    pub fn assume(mut self, assumptions: Assumptions) -> Self {
        self.assumptions = assumptions;
        self
    }

    /// Names a function, beyond those of C, C++ and Rust, whose first argument is a size and that returns so many bytes.
    ///
    /// It need not have a [`deallocator`](Self::deallocator), as in a language whose collector scans the C stack.
    pub fn allocator(mut self, name: impl Into<String>, zeroes: bool) -> Self {
        if zeroes { &mut self.allocators.zeroing } else { &mut self.allocators.plain }.push(name.into());
        self
    }

    /// Names a function that frees its first argument.
    pub fn deallocator(mut self, name: impl Into<String>) -> Self {
        self.allocators.freeing.push(name.into());
        self
    }

    /// Removes from emcc's output the source of `EM_ASM` and `EM_JS`, and needless calls through `invoke_*`.
    pub fn post_emscripten(mut self, kind: EmscriptenModule) -> Self {
        self.emscripten = Some(kind);
        self
    }

    /// Describes all that uses the module. The exports, imports and functions that no root leads to are removed.
    pub fn outside(mut self, nodes: Vec<OutsideNode>) -> Self {
        self.outside = Some(nodes);
        self
    }

    /// Shortens the names of imports and exports. [`Report::renamed`](crate::Report::renamed) has the new ones.
    pub fn minify(mut self, what: Minify) -> Self {
        self.minify = Some(what);
        self
    }

    /// Takes multi-value out of a module that an earlier run has instrumented, so that `wasm2js` can read it.
    pub fn for_wasm2js(mut self, prepare: bool) -> Self {
        self.is_for_wasm2js = prepare;
        self
    }

    /// Prepares the output for a run of Binaryen that keeps lists, hints, attributes and the runtime boundary safe.
    ///
    /// That needs `-g` and [`Report::binaryen_flags`](crate::Report::binaryen_flags), and its result has to go through
    /// [`after_binaryen`](Self::after_binaryen). Names and the sections for tools are left for that step to strip.
    pub fn before_binaryen(mut self, prepare: bool) -> Self {
        self.precedes_binaryen = prepare;
        self
    }

    /// Undoes in the input what [`before_binaryen`](Self::before_binaryen) did.
    pub fn after_binaryen(mut self, undo: bool) -> Self {
        self.follows_binaryen = undo;
        self
    }

    /// Uses one strategy for every function, whatever the level. This is for tests and measurements.
    pub fn force_strategy(mut self, strategy: Strategy) -> Self {
        self.strategy = Some(strategy);
        self
    }

    /// Exports the module's state, and hides its functions that can suspend, as the host driver needs.
    #[doc(hidden)]
    pub fn driver_exports(mut self, export: bool) -> Self {
        self.driver_exports = export;
        self.abi.traps_at_once = export;
        self
    }

    /// Calls `observer` as work proceeds, possibly from several threads at once.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.observer = Observer(Some(Arc::new(observer)));
        self
    }

    /// Shortens the numbers that a linker padded, even at [`O0`](OptLevel::O0).
    ///
    /// Do so before printing the output as text, or the offsets of its hints will be wrong once that is assembled.
    pub fn shorten_numbers(mut self, shorten: bool) -> Self {
        self.shortens_numbers = shorten;
        self
    }

    /// Never inlines these functions.
    pub fn no_inline(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.lists.no_inline.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Replaces the optimisation level's limits on inlining.
    pub fn inline_limits(mut self, limits: InlineLimits) -> Self {
        self.inline_limits = limits;
        self
    }

    /// Accepts a module that would be refused with a [`Damage`](crate::Damage).
    pub fn allow_damaged_runtime(mut self, allow: bool) -> Self {
        self.allows_damaged = allow;
        self
    }

    /// Says when to keep the name section.
    pub fn names(mut self, keep: KeepNames) -> Self {
        self.strip.names = keep;
        self
    }

    /// Fills [`Output::names`](crate::Output::names), whether or not the name section stays.
    pub fn list_names(mut self, list: bool) -> Self {
        self.lists_names = list;
        self
    }

    /// Drops the `producers` section.
    pub fn strip_producers(mut self, strip: bool) -> Self {
        self.strip.producers = strip;
        self
    }

    /// Drops the `target_features` section.
    pub fn strip_target_features(mut self, strip: bool) -> Self {
        self.strip.target_features = strip;
        self
    }

    /// Drops Binaryen's own annotations, such as `binaryen.inline`, once they have been obeyed.
    pub fn strip_toolchain_annotations(mut self, strip: bool) -> Self {
        self.strip.toolchain_annotations = strip;
        self
    }

    /// Whether a module that uses the scheduler stops before a task overruns its C stack. By default it does.
    pub fn stack_checks(mut self, check: bool) -> Self {
        self.without_stack_checks = !check;
        self
    }

    /// Leaves out DWARF, and the sections that point to a source map or to DWARF in another file. Names stay.
    pub fn strip_debug(mut self, strip: bool) -> Self {
        self.debug.strip = strip;
        self
    }

    /// As [`strip_debug`](Self::strip_debug), but the link to a source map stays.
    pub fn strip_dwarf(mut self, strip: bool) -> Self {
        self.debug.strip_dwarf = strip;
        self
    }

    /// Gives the input's source map, as JSON. The output's is then in [`Output::source_map`](crate::Output::source_map).
    pub fn source_map(mut self, json: impl Into<Vec<u8>>) -> Self {
        self.debug.source_map = Some(json.into());
        self
    }

    /// Says, in the output's `sourceMappingURL` section, where its source map will be found.
    pub fn source_map_url(mut self, url: impl Into<String>) -> Self {
        self.debug.source_map_url = Some(url.into());
        self
    }
}

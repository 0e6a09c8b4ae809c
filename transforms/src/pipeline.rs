//! The order of the passes. This is the only file that reads the options: each pass takes settings of its own.

use crate::analysis::{self, Analysis, Control, FunctionSet, Selection};
use crate::explain::Explainer;
use crate::ir::write::Writer;
use crate::ir::{Module, read};
use crate::lower::threads::Threads;
use crate::optimise::OptimiseSettings;
use crate::preempt::PollSettings;
use crate::scheduler::{Scheduler, SchedulerSettings};
use crate::{
    Error, Explanation, Globals, InstrumentedFunction, KeepNames, Options, Output, Report, SchedulerError, Strategy,
    Warning,
};
use crate::{debug, driver_exports, emscripten, lower, optimise, preempt, scheduler, suspend, to_binary};

/// Makes a module, given as a binary or as text, able to suspend and resume.
///
/// The output depends only on the arguments, and not on the number of threads.
///
/// ```
/// # use wasm_fermata_transforms::{Options, transform};
/// let module = r#"(module
///     (import "env" "sleep" (func $sleep))
///     (func $nap (export "nap") (call $sleep))
///     (func $idle (export "idle")))"#;
/// let output = transform(module.as_bytes(), &Options::new())?;
/// assert_eq!(output.report.instrumented.len(), 1);
/// assert_eq!(output.report.instrumented[0].name, "nap");
/// # Ok::<(), wasm_fermata_transforms::Error>(())
/// ```
pub fn transform(input: &[u8], options: &Options) -> Result<Output, Error> {
    let binary = to_binary(input)?;
    let mut report = Report::default();
    let renamed;
    let mut module = read(&binary, options, &mut report.warnings)?;
    let input_functions = module.functions.len() as u32;
    report.functions = module.bodies().count();
    if options.emits_exnref {
        lower::exceptions::to_exnref(&mut module)?;
    }

    if let Some(kind) = options.emscripten {
        emscripten::finish(&mut module, kind);
    }
    let never_inlined = options.lists.never_inlined(&module, &mut report.warnings);
    let selection =
        (!options.skip_instrumentation).then(|| select(&module, options, &never_inlined, &mut report.warnings));
    let selection = selection.transpose()?;
    if let Some(selection) = selection.as_ref().filter(|_| !options.allows_damaged && imports_controls(&module)) {
        analysis::refuse_damaged(&module, selection)?;
    }
    let driver = options.driver_exports.then(|| driver_exports::Driver::begin(&mut module));
    optimise::fit_locals(&mut module, selection.is_some());
    let optimising = optimise_settings(&module, options, selection.as_ref(), never_inlined);
    if let Some(settings) = &optimising {
        report.allocations = optimise::before_instrumenting(&mut module, settings);
    }
    if let Some(mut selection) = selection {
        let scheduler = link(&mut module, &mut selection, options, !options.without_stack_checks)?;
        report.scheduler_linked = scheduler.is_some();
        if let Some(driver) = &driver {
            driver.before_instrumenting(
                &mut module,
                &selection,
                !options.without_stack_checks,
                report.scheduler_linked,
            );
        }
        report.instrumented = instrument(&mut module, &selection, options)?;
        if let Some(scheduler) = scheduler {
            scheduler.after_instrumenting(&mut module, &report.instrumented);
        }
        if let Some(driver) = &driver {
            driver.after_instrumenting(&mut module);
        }
    }
    if let Some(nodes) = &options.outside {
        let has_variables = !debug::with_variables(&module, &options.debug).is_empty();
        report.unused_nodes = emscripten::remove_unreached(&mut module, nodes, has_variables);
    }
    tidy(&mut module, optimising.as_ref(), options, &mut report);
    if let Some(what) = options.minify {
        renamed = emscripten::short_names(&mut module, what);
        emscripten::minify(&mut module, what, &renamed);
        report.renamed.clone_from(&renamed);
    }

    let shortens = optimising.is_some() || options.shortens_numbers;
    let writer = Writer::through_code(&mut module, shortens, &options.observer, debug::defer_sections)?;
    let source_map = debug::rewrite(&mut module, &writer.layout, &options.debug, &mut report.warnings)?;
    let (mut wasm, function_order) = writer.finish(&module);
    if module.custom(debug::BUILD_ID).is_some() && wasm != *binary {
        debug::renew_build_id(&mut wasm);
    }
    let input_indices = function_order.iter().map(|id| (id.0 < input_functions).then_some(id.0)).collect();
    let listed = function_order.iter().filter(|_| options.lists_names);
    let names = listed.map(|&id| module.functions[id].name.as_deref().map(Into::into)).collect();
    Ok(Output { wasm, source_map, input_indices, names, report })
}

/// Finds which functions of a module can suspend under these options, and why, without changing it.
///
/// It describes the input's functions before any inlining, so it agrees with
/// [`transform`] at [`OptLevel::O0`](crate::OptLevel::O0).
///
/// ```
/// # use wasm_fermata_transforms::{Options, Verdict, explain};
/// let module = r#"(module
///     (import "env" "sleep" (func $sleep))
///     (func $nap (call $sleep))
///     (func $main (call $nap)))"#;
/// let explanation = explain(module.as_bytes(), &Options::new())?;
/// let main = explanation.find("main")[0];
/// let Verdict::CanSuspend(chain) = explanation.verdict(main) else { panic!() };
/// let names: Vec<_> = chain.links.iter().map(|link| link.function.name()).collect();
/// assert_eq!(names, ["main", "nap", "env.sleep"]);
/// # Ok::<(), wasm_fermata_transforms::Error>(())
/// ```
pub fn explain(input: &[u8], options: &Options) -> Result<Explanation, Error> {
    let binary = to_binary(input)?;
    let mut warnings = Vec::new();
    let mut module = read(&binary, options, &mut warnings)?;
    let mut selection =
        select(&module, options, &options.lists.never_inlined(&module, &mut Vec::new()), &mut warnings)?;
    let explainer = Explainer::new(&module, &selection, analysis::stack_pointer::find(&module));
    let has_scheduler = link(&mut module, &mut selection, options, false)?.is_some();
    Ok(explainer.explain(&module, selection, has_scheduler, warnings))
}

fn read<'a>(binary: &'a [u8], options: &Options, warnings: &mut Vec<Warning>) -> Result<Module<'a>, Error> {
    let needs_origins = |module: &Module| debug::needs_origins(module, &options.debug);
    let mut module = read::read(binary, needs_origins, &options.observer, warnings)?;
    if options.follows_binaryen {
        optimise::escort::arrive(&mut module)?;
    }
    // Once they have been obeyed, they no longer matter.
    if module.has_stale_attributes && suspend::refuse_instrumented(&module).is_ok() {
        return Err(Error::StaleAttributes);
    }
    Ok(module)
}

/// Resolves the lists against a module that is about to be instrumented.
fn select(
    module: &Module,
    options: &Options,
    never_inlined: &FunctionSet,
    warnings: &mut Vec<Warning>,
) -> Result<Selection, Error> {
    suspend::refuse_instrumented(module)?;
    if options.is_interruptible && imports_controls(module) {
        return Err(Error::InterruptsOwnRuntime);
    }
    let is_green = has_green_threads(module, options);
    if is_green {
        lower::threads::check(module)?;
    } else if lower::threads::spawn_import(module).is_some() {
        warnings.push(Warning::note("this module keeps its threads; with --green-threads it would run on any engine"));
    }
    let has_scheduler = is_green || scheduler::is_used(module);
    let later = if has_scheduler { scheduler::own_imports() } else { Vec::new() };
    let mut selection = Selection::resolve(module, &options.lists, &later, warnings)?;
    if has_scheduler {
        refuse_with_scheduler(module, options)?;
        scheduler::select_blocking(module, &mut selection, analysis::has_entries(&options.lists.blocking))?;
    }
    if options.level.optimises() {
        selection.list_inlinable(module, never_inlined);
    }
    Ok(selection)
}

fn has_green_threads(module: &Module, options: &Options) -> bool {
    options.has_green_threads && lower::threads::are_used(module)
}

/// Adds what suspends the program, besides its own calls. That may include the scheduler.
fn link(
    module: &mut Module,
    selection: &mut Selection,
    options: &Options,
    checks_stack: bool,
) -> Result<Option<Scheduler>, Error> {
    let threads = has_green_threads(module, options).then(|| Threads::of(module, options.seed));
    let switch = threads.as_ref().and_then(|threads| threads.preemption(module));
    let jostle = threads.as_ref().and_then(|threads| threads.jostling(module));
    let polled = match options.is_interruptible {
        true => Some(module.functions.map(|_| true)),
        false => threads.as_ref().and_then(|threads| threads.concurrent(module)),
    };
    let fuel = polled.map(|polled| {
        let settings =
            PollSettings { interrupts: options.is_interruptible, switch, jostle: options.seed.and(jostle), polled };
        preempt::add_polls(module, selection, &settings)
    });
    if let Some(threads) = &threads {
        threads.lower(module, jostle);
        selection.forget_exclusions();
    } else if scheduler::is_used(module) {
        lower::threads::wait_in_scheduler(module);
    }
    let settings =
        SchedulerSettings { checks_stack, blocking: &options.lists.blocking, threads: threads.as_ref(), fuel };
    scheduler::link(module, selection, &settings)
}

fn refuse_with_scheduler(module: &Module, options: &Options) -> Result<(), SchedulerError> {
    let (option, reason) = if options.lists.ignore_indirect && !has_green_threads(module, options) {
        ("--ignore-indirect", "a task may wait behind any function pointer")
    } else if options.abi.globals == Globals::Imported {
        ("--import-globals", "another module could unwind through the scheduler")
    } else {
        return Ok(());
    };
    Err(SchedulerError::IncompatibleOption { option, reason })
}

/// `None` if no pass is to run.
fn optimise_settings<'o>(
    module: &Module,
    options: &'o Options,
    selection: Option<&Selection>,
    never_inlined: FunctionSet,
) -> Option<OptimiseSettings<'o>> {
    let passes = Some(options.passes.at(options.level, options.skipped_passes)).filter(|passes| !passes.is_empty())?;
    // Nothing instruments a module after emcc has finished it.
    let keeps_names =
        module.names.is_some() && options.strip.names == KeepNames::Always && options.emscripten.is_none();
    let with_variables = debug::with_variables(module, &options.debug);
    let with_locals =
        |&id| Some((id, module.signature(id).params().len() + module.functions[id].body()?.local_count()));
    Some(OptimiseSettings {
        level: options.level,
        passes,
        converges: options.converges,
        assumptions: options.assumptions,
        inline_limits: options.inline_limits,
        allocators: &options.allocators,
        never_inlined,
        selection: selection.cloned(),
        listed: selection.map_or_else(|| options.lists.mentioned(module), Selection::mentioned),
        awaits_lists: selection.is_none() && (keeps_names || imports_controls(module) || scheduler::is_used(module)),
        is_instrumented: suspend::is_instrumented(module),
        uses_scheduler: scheduler::is_used(module),
        variables: with_variables.iter().filter_map(with_locals).collect(),
        described: debug::with_lines(module, &options.debug, with_variables),
        observer: &options.observer,
    })
}

fn instrument(
    module: &mut Module,
    selection: &Selection,
    options: &Options,
) -> Result<Vec<InstrumentedFunction>, Error> {
    let mut analysis = Analysis::new(module, selection);
    let prepared = suspend::prepare(module, &analysis, &options.abi)?;
    if let Some(selection) = &prepared.selection {
        analysis = Analysis::new(module, selection);
    }
    let strategy = options.strategy.unwrap_or(Strategy::for_level(options.level));
    suspend::instrument(module, &analysis, prepared, &options.abi, strategy.tactics(options.level), &options.observer)
}

/// The last changes before writing.
fn tidy(module: &mut Module, optimising: Option<&OptimiseSettings>, options: &Options, report: &mut Report) {
    let has_controls = imports_controls(module);
    if has_controls {
        optimise::mark_boundary(module);
    }
    if let Some(settings) = optimising {
        optimise::after_instrumenting(module, settings);
    }
    let needs_scheduler = scheduler::is_used(module);
    if needs_scheduler {
        report.warnings.push(Warning::note(
            "this module imports from `fermata`, so it needs one more step to run: `fermata instrument IN -o OUT`",
        ));
    }
    if options.is_for_wasm2js {
        emscripten::pass_in_globals(module);
    }
    if options.precedes_binaryen {
        let lists = &options.lists;
        let (listed, never_inlined) = (lists.mentioned(module), lists.never_inlined(module, &mut Vec::new()));
        let entries = if suspend::is_instrumented(module) { Default::default() } else { lists.entries() };
        report.binaryen_flags =
            optimise::escort::depart(module, &listed, &never_inlined, &entries, &mut report.warnings);
    } else {
        optimise::strip(module, &options.strip, needs_scheduler || has_controls);
    }
}

fn imports_controls(module: &Module) -> bool {
    module.function_imports().any(|(_, import)| import.module == Control::MODULE)
}

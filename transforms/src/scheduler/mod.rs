//! Links the task scheduler into a module that imports from `fermata`, or whose threads have become green.
//!
//! The scheduler is a small module in runtime-wasm/core. Linking copies the functions that the guest
//! needs from it, and makes them the definitions of the guest's imports:
//!
//! ```wat
//! (import "fermata" "yield" (func $yield))    ;; becomes (func $yield ... (call $switch))
//! (export "_start" (func $main))              ;; becomes a wrapper that runs $main as a task
//! ```
//!
//! The result is an ordinary module with a runtime of its own, which the next step instruments.

pub mod api;
mod cuts;
mod drains;
mod entries;
mod handlers;
mod host_calls;
mod imports;
mod messages;
mod slots;
mod stack;
mod statics;
mod threads;

use wasm_encoder::{ConstExpr, ExportKind};

use crate::analysis::{Analysis, Control, FunctionSet, Patterns, Selection, Source};
use crate::ir::{Body, Export, FuncId, Module, PerFunction, TaskBuffers};
use crate::link::{Bindings, Linker, WASI};
use crate::lower::threads::Threads;
use crate::{Error, InstrumentedFunction, SchedulerError};
use cuts::Cuts;
use handlers::Handlers;
use imports::{Imports, Parts};
use slots::Slots;
use stack::CStack;
pub use stack::check_stack_for_host;

const POLL: &str = "poll_oneoff";
/// The functions of the core that call the guest or the host where no unwind may start.
const BARRIERS: [&str; 4] = ["link.allocate", "link.free", "link.write_error", "link.exit"];

pub struct SchedulerSettings<'s> {
    pub checks_stack: bool,
    /// The patterns of the imports that block. They apply to those that the scheduler adds, too.
    pub blocking: &'s [String],
    pub threads: Option<&'s Threads>,
    /// The global that holds the fuel, if there are polls.
    pub fuel: Option<u32>,
}

pub fn is_used(module: &Module) -> bool {
    module.function_imports().any(|(_, import)| import.module == imports::SCHEDULER)
}

/// The imports that the scheduler may add, as `module.name`.
pub fn own_imports() -> Vec<String> {
    imports::OWN_CALLS.map(|name| format!("{WASI}.{name}")).into()
}

fn is_listed(blocking: &[String], wasi_call: &str) -> bool {
    Patterns::new(blocking).matches(&format!("{WASI}.{wasi_call}"))
}

/// Makes the waits block. WASI's other calls then do only if `is_chosen`, which says that the user listed imports.
pub fn select_blocking(module: &Module, selection: &mut Selection, is_chosen: bool) -> Result<(), SchedulerError> {
    if module.function_imports().any(|(_, import)| import.module == Control::MODULE) {
        return Err(SchedulerError::OwnRuntime);
    }
    let imports = Imports::of(module, None);
    imports.require_init()?;
    statics::refuse_scoped_locals(module, &imports)?;
    let is_wasi = |id: FuncId| module.functions[id].import().is_some_and(|import| import.module == WASI);
    selection.blocking.retain(|&id| !imports.replaces(id) && (is_chosen || !is_wasi(id)));
    selection.blocking.extend(imports.waits());
    Ok(())
}

/// What is left to do for a scheduler that has been linked.
pub struct Scheduler(Option<Cuts>);

impl Scheduler {
    pub fn after_instrumenting(self, module: &mut Module, report: &[InstrumentedFunction]) {
        self.0.into_iter().for_each(|cuts| cuts.after_instrumenting(module, report));
    }
}

/// `None` if the module needs none.
pub fn link(
    module: &mut Module,
    selection: &mut Selection,
    settings: &SchedulerSettings,
) -> Result<Option<Scheduler>, Error> {
    if !is_used(module) && settings.threads.is_none() {
        return Ok(None);
    }
    export_memory(module)?;
    let imports = Imports::of(module, settings.threads);
    selection.blocking.retain(|&id| !imports.replaces(id));
    let stack = if is_used(module) { CStack::find(module, &imports)? } else { None };
    let parts = Parts::of(module, &imports, selection, settings, stack.is_some())?;
    let parkable: FunctionSet =
        host_calls::foreign(module).filter(|id| parts.host_parks && selection.blocking.contains(id)).collect();
    let analyse = |blocks: &dyn Fn(FuncId) -> bool| {
        let blocking = imports.waits().filter(|&id| blocks(id)).chain(parkable.iter().copied()).collect();
        Analysis::new(module, &Selection { blocking, ..selection.clone() })
    };
    let analysis = analyse(&|_| true);
    // A turn that is pre-empted was long, so what the switch costs does not matter.
    let unforced = parts.threads.then(|| analyse(&|id| !imports.preempts(id)));
    let places = cuts::find_places(module, unforced.as_ref().unwrap_or(&analysis));
    let waits: PerFunction<_> = analysis.reach.functions.map(Option::is_some);
    let (handlers, mut slots) = (Handlers::of(module), Slots::new(module, &waits));

    let globals = [("stack_pointer", stack.as_ref().map(|stack| stack.pointer)), ("fuel", settings.fuel)];
    let mut globals = Vec::from_iter(globals.into_iter().filter_map(|(name, global)| Some((name, global?))));
    if parts.threads && settings.fuel.is_none() {
        globals.push(("fuel", module.add_global("fermata.fuel", wasm_encoder::ValType::I32)));
    }
    let conditions = parts.conditions(&imports).into_iter().chain([("cuts", !places.is_empty())]).collect();
    let mut linker =
        Linker::new(module, wasm_fermata_runtime::CORE, Bindings { conditions, globals, ..Bindings::default() });
    if let Some(stack) = stack.as_ref().filter(|_| settings.checks_stack) {
        slots.stack_bounds = Some(stack.add_checks_and_bound(&mut linker, &analysis.graph));
    }
    if imports.find("check_statics").is_some() {
        statics::add_checks(&mut linker, &analysis);
    }
    if parts.last_drain {
        drains::before_traps(&mut linker);
    }
    let per_thread = settings.threads.map(|threads| threads::prepare(&mut linker, threads, stack.as_ref(), &mut slots));
    imports.replace(&mut linker, &slots)?;
    entries::wrap(&mut linker, &waits, &parts, handlers);
    let guards_all = parts.threads || analysis.graph.targets.contents(Source::Reference).open;
    host_calls::guard(&mut linker, selection, guards_all, &parkable, handlers);
    export_for_host(&mut linker, &parts, settings.threads.and_then(|threads| threads.seed))?;
    let cuts = (!places.is_empty()).then(|| Cuts::link(&mut linker, places));
    linker.module.task_buffers = Some(TaskBuffers {
        make_room: linker.function("link.make_room"),
        is_switching: parts.host_unwinds.then(|| linker.global("link.is_switching")),
    });
    linker.finish_with(|linker, import| match (import.module, &per_thread) {
        ("written", _) if import.name == "say_entry" => messages::say_entry(linker, &slots.names),
        ("written", _) if matches!(import.name, "resume" | "rethrow") => Body::generate(&[], |_| {}),
        ("written", Some(per_thread)) => per_thread.body(import.name),
        _ => messages::text(linker, import),
    });
    selection.barriers.extend(BARRIERS.iter().filter_map(|name| linker.existing(name)));
    let added = module.function_imports().filter(|(_, import)| import.module == WASI);
    selection.blocking.extend(added.filter(|(_, import)| is_listed(settings.blocking, import.name)).map(|(id, _)| id));
    Ok(Some(Scheduler(cuts)))
}

fn export_for_host(linker: &mut Linker, parts: &Parts, seed: Option<u64>) -> Result<(), Error> {
    let mut names = if parts.host_parks { vec!["park", "wake", "resumed"] } else { Vec::new() };
    if let Some(seed) = seed {
        linker.initialise("link.seed", ConstExpr::i64_const(seed as i64));
        names.push("seed");
    }
    for (source, name) in names.into_iter().map(|name| (format!("host.{name}"), format!("fermata_{name}"))) {
        if linker.module.export(&name).is_some() {
            return Err(Error::ExportTaken { name });
        }
        let FuncId(index) = linker.function(&source);
        linker.module.exports.push(Export { name: name.into(), kind: ExportKind::Func, index });
    }
    Ok(())
}

/// WASI looks for the memory by name.
fn export_memory(module: &mut Module) -> Result<(), SchedulerError> {
    if module.memories.first().is_none_or(|memory| memory.ty.memory64) {
        return Err(SchedulerError::NoMemory);
    }
    match module.export("memory") {
        None => module.exports.push(Export { name: "memory".into(), kind: ExportKind::Memory, index: 0 }),
        Some(Export { kind: ExportKind::Memory, index: 0, .. }) => {}
        Some(_) => return Err(SchedulerError::NoMemory),
    }
    Ok(())
}

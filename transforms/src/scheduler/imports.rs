//! The guest's imports that the scheduler replaces, and what they say about the parts that it needs.

use wasm_encoder::{FuncType, ValType};

use super::slots::Slots;
use super::{POLL, SchedulerSettings, is_listed};
use crate::SchedulerError;
use crate::analysis::Selection;
use crate::ir::{Body, FuncId, Hierarchy, Module};
use crate::link::{Linker, WASI};
use crate::lower::threads::{THREADS, Threads};

pub const SCHEDULER: &str = "fermata";

const DESCRIPTOR_WAITS: [&str; 4] = ["fd_read", POLL, "sock_recv", "sock_accept"];
const WRITES: [&str; 2] = ["fd_write", "sock_send"];
/// These must not overtake what is queued for writing.
const AFTER_WRITES: [&str; 4] = ["proc_exit", "fd_close", "fd_renumber", "sock_shutdown"];
const OTHER_WAITS: [&str; 7] = ["sched_yield", "yield", "sleep", "wait", "wait_forever", "preempt", "jostle"];
const NEED_INIT: [&str; 5] = ["spawn", "sleep", "wait", "wait_forever", "set_buffer"];
/// The WASI calls that the core makes where the guest may not.
pub const OWN_CALLS: [&str; 4] = [POLL, "clock_time_get", "fd_fdstat_get", "fd_write"];

pub struct Imports<'a> {
    replaced: Vec<Replaced<'a>>,
    has_threads: bool,
}

struct Replaced<'a> {
    function: FuncId,
    /// What the core calls the import's module.
    group: &'static str,
    name: &'a str,
}

/// Which of the core's parts a guest needs.
pub struct Parts {
    stack: bool,
    spawn: bool,
    timers: bool,
    seeds: bool,
    fuel: bool,
    pub threads: bool,
    pub output: bool,
    pub last_drain: bool,
    host_calls: bool,
    pub host_unwinds: bool,
    pub host_parks: bool,
}

impl<'a> Imports<'a> {
    pub fn of(module: &Module<'a>, threads: Option<&Threads>) -> Self {
        let imports = |from: &str, names: &[&str]| {
            module.function_imports().any(|(_, import)| import.module == from && names.contains(&import.name))
        };
        let spawns_threads = threads.is_some_and(|threads| threads.entry.is_some());
        // A program that was built for threads and has none may as well block.
        let has_others = spawns_threads || super::is_used(module);
        // One that knows nothing of time cannot tell that a write held it up, and is spared the code.
        let knows_time = imports(WASI, &DESCRIPTOR_WAITS) || imports(SCHEDULER, &["wait", "sleep"]);
        let can_queue = threads.is_some() || imports(SCHEDULER, &["set_allocator"]);
        let queues = has_others && imports(WASI, &WRITES) && (spawns_threads || (can_queue && knows_time));
        let replaced = module.function_imports().filter_map(|(function, import)| {
            let name = &import.name;
            let group = match import.module {
                SCHEDULER => SCHEDULER,
                THREADS => "threads",
                WASI if has_others && (DESCRIPTOR_WAITS.contains(name) || *name == "sched_yield") => "wasi",
                WASI if queues && (WRITES.contains(name) || AFTER_WRITES.contains(name)) => "wasi",
                _ => return None,
            };
            Some(Replaced { function, group, name })
        });
        Self { replaced: replaced.collect(), has_threads: threads.is_some() }
    }

    pub fn replaces(&self, function: FuncId) -> bool {
        self.replaced.binary_search_by_key(&function, |import| import.function).is_ok()
    }

    /// One from `fermata`.
    pub fn find(&self, name: &str) -> Option<FuncId> {
        let found = self.replaced.iter().find(|import| (import.group, import.name) == (SCHEDULER, name));
        found.map(|import| import.function)
    }

    fn any(&self, names: &[&str]) -> bool {
        self.replaced.iter().any(|import| names.contains(&import.name))
    }

    pub fn waits(&self) -> impl Iterator<Item = FuncId> {
        let waits = |name: &&str| {
            DESCRIPTOR_WAITS.contains(name) || OTHER_WAITS.contains(name) || (self.has_threads && WRITES.contains(name))
        };
        self.replaced.iter().filter(move |import| waits(&import.name)).map(|import| import.function)
    }

    pub fn preempts(&self, function: FuncId) -> bool {
        self.replaced.iter().any(|import| import.function == function && matches!(import.name, "preempt" | "jostle"))
    }

    pub fn require_init(&self) -> Result<(), SchedulerError> {
        match NEED_INIT.into_iter().find(|name| self.find(name).is_some()) {
            Some(name) if self.find("init").is_none() => Err(SchedulerError::NoInit { name: name.to_owned() }),
            _ => Ok(()),
        }
    }

    /// Gives each import a body.
    pub fn replace(&self, linker: &mut Linker<'_, 'a>, slots: &Slots) -> Result<(), SchedulerError> {
        for &Replaced { function, group, name } in &self.replaced {
            let lookup = FuncType::new([ValType::I32], [ValType::I32]);
            let written = match name {
                "can_block" => Some((lookup, slots.can_block())),
                "stack_bound" => Some((lookup, slots.stack_bound())),
                // Importing one of these is all that it is for.
                "check_statics" | "allow_scoped_locals" => Some((FuncType::new([], []), Body::generate(&[], |_| {}))),
                _ => None,
            };
            if let Some((expected, body)) = written {
                check_type(linker.module, function, &expected)?;
                linker.module.define(function, body);
            } else {
                let export = format!("{group}.{name}");
                let expected = linker.signature(&export).ok_or(SchedulerError::UnknownImport { name: name.into() })?;
                check_type(linker.module, function, expected)?;
                linker.define(function, &export);
            }
            let prefix = if group == "threads" { "thread_" } else { "" };
            linker.module.functions[function].name = Some(format!("{SCHEDULER}.{prefix}{name}").into());
        }
        Ok(())
    }
}

impl Parts {
    /// The selection's blocking imports are those that the host may suspend.
    pub fn of(
        module: &Module,
        imports: &Imports,
        selection: &Selection,
        settings: &SchedulerSettings,
        stack: bool,
    ) -> Result<Self, SchedulerError> {
        let has_table = module.tables.first().is_some_and(|table| {
            !table.ty.table64 && module.types.hierarchy(table.ty.element_type.heap_type) == Hierarchy::Func
        });
        if !has_table && ["spawn", "set_allocator"].iter().any(|name| imports.find(name).is_some()) {
            return Err(SchedulerError::NoTable);
        }
        let is_plain_command = module.exports.iter().all(|export| matches!(&*export.name, "_start" | "memory"))
            && super::host_calls::foreign(module).next().is_none();
        let host_parks = is_listed(settings.blocking, POLL);
        let (threads, output) = (imports.has_threads, imports.any(&WRITES));
        let replaced_wasi = imports.replaced.iter().filter(|import| import.group == "wasi").map(|import| import.name);
        Ok(Self {
            stack,
            spawn: imports.find("spawn").is_some(),
            timers: threads
                || output
                || host_parks
                || imports.any(&DESCRIPTOR_WAITS)
                || imports.any(&["wait", "sleep"]),
            seeds: settings.threads.is_some_and(|threads| threads.seed.is_some()),
            fuel: settings.fuel.is_some(),
            threads,
            output,
            last_drain: output && !OWN_CALLS.iter().chain(&AFTER_WRITES).any(|name| is_listed(settings.blocking, name)),
            host_calls: !is_plain_command,
            host_unwinds: !selection.blocking.is_empty()
                || replaced_wasi.chain(OWN_CALLS).any(|name| is_listed(settings.blocking, name)),
            host_parks,
        })
    }

    /// What the core imports from `uses`.
    pub fn conditions(&self, imports: &Imports) -> Vec<(&'static str, bool)> {
        let has_allocator = imports.find("set_allocator").is_some();
        vec![
            ("reports", true),
            ("stack", self.stack),
            ("spawn", self.spawn),
            ("waits", self.threads || self.output || imports.any(&["wait", "wait_forever"])),
            ("timers", self.timers),
            ("descriptors", self.output || imports.any(&DESCRIPTOR_WAITS)),
            ("output", self.output),
            ("last_drain", self.last_drain),
            ("fd_close", imports.any(&["fd_close"])),
            ("sock_shutdown", imports.any(&["sock_shutdown"])),
            ("names", imports.any(&["set_name"])),
            ("reasons", imports.any(&["set_reason"])),
            ("fuel", self.fuel),
            ("allocation", self.threads || has_allocator),
            ("guest_allocator", !self.threads && has_allocator),
            ("threads", self.threads),
            ("one_thread", !self.threads),
            ("seeds", self.seeds),
            ("host_calls", self.host_calls),
            ("host_unwinds", self.host_unwinds),
            ("host_parks", self.host_parks),
        ]
    }
}

fn check_type(module: &Module, function: FuncId, expected: &FuncType) -> Result<(), SchedulerError> {
    if module.signature(function) == expected {
        return Ok(());
    }
    let list = |types: &[ValType]| types.iter().map(|ty| format!(" {ty:?}").to_lowercase()).collect::<String>();
    let expected = format!("(param{}) (result{})", list(expected.params()), list(expected.results()));
    Err(SchedulerError::WrongType { import: module.display_name(function), expected })
}

//! Turns a module for wasi-threads into one for the scheduler, which runs each thread as a task.
//!
//! ```wat
//! (import "env" "memory" (memory 2 100 shared))     ;; becomes (memory 2)
//! (import "wasi" "thread-spawn" ...)                ;; becomes an import of the scheduler's
//! i32.atomic.rmw.add                                ;; becomes a call of ordinary code
//! ```
//!
//! Each real thread has an instance of its own. So the scheduler keeps the mutable globals of each thread, and runs
//! the start function in each.

mod atomics;
mod concurrency;

use wasm_encoder::{ExportKind, FuncType, ValType};

use crate::ThreadsError;
use crate::ir::{Definition, FuncId, GlobalSource, Module, PerFunction};
use crate::link::WASI;
use atomics::{Jostle, Lowering};

/// The module of the imports that this step adds, and the scheduler replaces.
pub const THREADS: &str = "fermata_threads";

const SPAWN: (&str, &str) = ("wasi", "thread-spawn");
const THREAD_START: &str = "wasi_thread_start";

/// What the scheduler has to know of the threads.
pub struct Threads {
    /// `None` for a program that never spawns one.
    pub entry: Option<FuncId>,
    pub start: Option<FuncId>,
    /// Those of which each thread has its own.
    pub globals: Vec<u32>,
    /// The maximum that the memory had.
    pub most_pages: u32,
    pub seed: Option<u64>,
}

pub fn spawn_import(module: &Module) -> Option<FuncId> {
    module.function_imports().find(|(_, import)| (import.module, import.name) == SPAWN).map(|(id, _)| id)
}

pub fn are_used(module: &Module) -> bool {
    spawn_import(module).is_some() || module.memories.iter().any(|memory| memory.ty.shared)
}

/// Refuses a module whose threads would not behave as they do on an engine.
pub fn check(module: &Module) -> Result<(), ThreadsError> {
    if !matches!(&module.memories[..], [memory] if memory.ty.shared && !memory.ty.memory64 && memory.ty.page_size_log2.is_none())
    {
        return Err(ThreadsError::Memory);
    }
    let Some(spawn) = spawn_import(module) else {
        return foreign_import(module)
            .map_or(Ok(()), |id| Err(ThreadsError::OtherAbi { import: module.display_name(id) }));
    };
    let has_type = |id, params: &[ValType], results: &[ValType]| {
        *module.signature(id) == FuncType::new(params.to_vec(), results.to_vec())
    };
    if !has_type(spawn, &[ValType::I32], &[ValType::I32])
        || !entry(module).is_some_and(|entry| has_type(entry, &[ValType::I32; 2], &[]))
    {
        return Err(ThreadsError::NoEntry);
    }
    if own_globals(module).any(|global| module.globals[global as usize].ty.val_type.is_reference()) {
        return Err(ThreadsError::PerThread { what: "a global that holds a reference" });
    }
    let is_own = |&table: &u32| module.tables[table as usize].import.is_none();
    let mut uses = module.bodies().map(|(_, body)| body.uses());
    if uses.any(|uses| uses.overwritten_tables.iter().chain(&uses.grown_tables).any(is_own)) {
        return Err(ThreadsError::PerThread { what: "a table" });
    }
    Ok(())
}

fn foreign_import(module: &Module) -> Option<FuncId> {
    let known = [WASI, "fermata", crate::preempt::INTERRUPT.0];
    module.function_imports().find(|(_, import)| !known.contains(&import.module)).map(|(id, _)| id)
}

/// For a program with tasks and no threads, whose libc was built for them. Only another task can end an atomic wait.
pub fn wait_in_scheduler(module: &mut Module) {
    let [memory] = &module.memories[..] else { return };
    let may_have_threads = memory.ty.shared && foreign_import(module).is_some();
    if !memory.ty.memory64 && !may_have_threads {
        atomics::lower(module, Lowering::Waits, None);
    }
}

fn entry(module: &Module) -> Option<FuncId> {
    module.export(THREAD_START).filter(|export| export.kind == ExportKind::Func).map(|export| FuncId(export.index))
}

/// All instances share a global that they import.
fn own_globals(module: &Module) -> impl Iterator<Item = u32> {
    let globals = (0..).zip(&module.globals);
    globals.filter(|(_, global)| global.ty.mutable && matches!(global.source, GlobalSource::Init(_))).map(|own| own.0)
}

impl Threads {
    /// Comes before anything adds a global.
    pub fn of(module: &Module, seed: Option<u64>) -> Self {
        let entry = spawn_import(module).and(entry(module));
        Self {
            entry,
            start: module.start,
            globals: own_globals(module).filter(|_| entry.is_some()).collect(),
            most_pages: module.memories[0].ty.maximum.expect("a shared memory has a maximum") as u32,
            seed,
        }
    }

    /// Adds the import that switches threads.
    pub fn preemption(&self, module: &mut Module) -> Option<FuncId> {
        self.entry.map(|_| atomics::import(module, "preempt", &[], &[]))
    }

    /// Marks the functions that may run while there are two threads.
    pub fn concurrent(&self, module: &Module) -> Option<PerFunction<bool>> {
        Some(concurrency::find(module, self.entry?, spawn_import(module)?))
    }

    /// Adds the import that may switch threads before an access to an address.
    pub fn jostling(&self, module: &mut Module) -> Option<FuncId> {
        self.entry.map(|_| atomics::import(module, "jostle", &[ValType::I32; 2], &[]))
    }

    /// Comes after the polls, none of which may fall inside an atomic operation.
    pub fn lower(&self, module: &mut Module, jostle: Option<FuncId>) {
        atomics::lower(
            module,
            Lowering::Everything,
            jostle.map(|import| Jostle { import, at_loads: self.seed.is_some() }),
        );
        for function in module.functions.iter_mut() {
            if let Definition::Import(import) = &mut function.definition
                && (import.module, import.name) == SPAWN
            {
                (import.module, import.name) = (THREADS, "spawn");
            }
        }
        if let Some(entry) = entry(module) {
            // This keeps a `ref.func` of it valid.
            module.replace_exports(&[(entry, entry)].into_iter().collect());
            module.exports.retain(|export| export.name != THREAD_START);
        }
        let memory = &mut module.memories[0];
        (memory.import, memory.ty.shared, memory.ty.maximum) = (None, false, None);
        ["atomics", "shared-mem"].into_iter().for_each(|feature| module.forget_feature(feature));
    }
}

//! The guest's imports that the scheduler replaces, and what they say about the parts that it needs.

use wasm_encoder::{FuncType, ValType};

use super::can_block;
use crate::SchedulerError;
use crate::ir::{Definition, FuncId, Hierarchy, Module, PerFunction};
use crate::link::{Linker, WASI};

pub const SCHEDULER: &str = "fermata";

const WASI_WAITS: [&str; 3] = ["fd_read", "poll_oneoff", "sched_yield"];
const SCHEDULER_WAITS: [&str; 4] = ["yield", "sleep", "wait", "wait_forever"];
const NEED_INIT: [&str; 5] = ["spawn", "sleep", "wait", "wait_forever", "set_buffer"];

pub struct Imports<'a>(Vec<Replaced<'a>>);

struct Replaced<'a> {
    function: FuncId,
    is_wasi: bool,
    name: &'a str,
}

impl<'a> Imports<'a> {
    pub fn of(module: &Module<'a>) -> Self {
        let replaced = module.function_imports().filter_map(|(function, import)| {
            let is_wasi = import.module == WASI && WASI_WAITS.contains(&import.name);
            (is_wasi || import.module == SCHEDULER).then_some(Replaced { function, is_wasi, name: import.name })
        });
        Self(replaced.collect())
    }

    pub fn replaces(&self, function: FuncId) -> bool {
        self.0.binary_search_by_key(&function, |import| import.function).is_ok()
    }

    pub fn find(&self, name: &str) -> Option<FuncId> {
        self.0.iter().find(|import| import.name == name).map(|import| import.function)
    }

    pub fn waits(&self) -> impl Iterator<Item = FuncId> {
        let waits = self.0.iter().filter(|import| import.is_wasi || SCHEDULER_WAITS.contains(&import.name));
        waits.map(|import| import.function)
    }

    pub fn require_init(&self) -> Result<(), SchedulerError> {
        match NEED_INIT.into_iter().find(|name| self.find(name).is_some()) {
            Some(name) if self.find("init").is_none() => Err(SchedulerError::NoInit { name: name.to_owned() }),
            _ => Ok(()),
        }
    }

    /// The conditions that the core imports from `uses`.
    pub fn conditions(&self, module: &Module, stack: bool) -> Result<Vec<(&'static str, bool)>, SchedulerError> {
        let any = |names: &[&str]| names.iter().any(|name| self.find(name).is_some());
        let spawn = any(&["spawn"]);
        let has_table = module.tables.first().is_some_and(|table| {
            !table.ty.table64 && module.types.hierarchy(table.ty.element_type.heap_type) == Hierarchy::Func
        });
        if spawn && !has_table {
            return Err(SchedulerError::NoTable);
        }
        let descriptors = any(&["fd_read", "poll_oneoff"]);
        let is_plain_command = module.exports.iter().all(|export| matches!(&*export.name, "_start" | "memory"))
            && module.function_imports().all(|(_, import)| matches!(import.module, WASI | SCHEDULER));
        Ok(vec![
            ("stack", stack),
            ("spawn", spawn),
            ("waits", any(&["wait", "wait_forever"])),
            ("timers", descriptors || any(&["wait", "sleep"])),
            ("descriptors", descriptors),
            // Whether the host may call in more than once.
            ("host_calls", !is_plain_command),
        ])
    }

    /// Gives each import a body.
    pub fn replace(&self, linker: &mut Linker<'_, 'a>, blocks: &PerFunction<bool>) -> Result<(), SchedulerError> {
        for &Replaced { function, is_wasi, name } in &self.0 {
            let export = format!("{}.{name}", if is_wasi { "wasi" } else { SCHEDULER });
            if name == "can_block" {
                check_type(linker.module, function, &FuncType::new([ValType::I32], [ValType::I32]))?;
                linker.module.functions[function].definition = Definition::Body(can_block::body(linker.module, blocks));
            } else {
                let expected = linker.signature(&export).ok_or(SchedulerError::UnknownImport { name: name.into() })?;
                check_type(linker.module, function, expected)?;
                linker.define(function, &export);
            }
            linker.module.functions[function].name = Some(format!("{SCHEDULER}.{name}").into());
        }
        Ok(())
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

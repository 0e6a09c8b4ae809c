//! What a host sees: the five controls, the memory that holds buffers, and the shared globals.

use wasm_encoder::{ExportKind, InstructionSink, MemoryType, ValType};

use super::buffer::{Buffer, REWINDING, UNWINDING};
use crate::analysis::{Analysis, Control};
use crate::ir::{Body, Definition, Export, FuncId, GlobalSource, Import, Instr, Memory, Module, Op};
use crate::{Error, Globals, SchedulerError};

const STATE: &str = "__asyncify_state";
const HEADER: &str = "__asyncify_data";
const SECONDARY_MEMORY: &str = "asyncify_memory";
const MOST_PAGES: u64 = 1 << 16;

/// What the host expects of the output.
#[derive(Clone, Debug, Default)]
pub struct AbiSettings {
    pub asserts: bool,
    /// Whether a full buffer traps where it fills up even with asserts.
    pub traps_at_once: bool,
    pub globals: Globals,
    /// The export of the memory that holds buffers.
    pub memory: Option<String>,
    pub secondary_memory_pages: Option<u64>,
    pub without_multi_value: bool,
}

pub struct Abi {
    pub buffer: Buffer,
    /// The global that holds a site's number on the way from its function's entry to the site.
    pub site: u32,
    /// Whether this module, or one that is linked to it, may put off the trap for a full buffer.
    checks_overflow: bool,
}

pub fn refuse_instrumented(module: &Module) -> Result<(), Error> {
    match Control::ALL.iter().find_map(|control| module.export(control.export_name())) {
        Some(export) => Err(Error::AlreadyInstrumented { export: export.name.to_string() }),
        None => Ok(()),
    }
}

/// Also after its controls have been renamed or dropped, as far as the names of its globals tell.
pub fn is_instrumented(module: &Module) -> bool {
    refuse_instrumented(module).is_err() || module.globals.iter().any(|global| global.name.as_deref() == Some(STATE))
}

impl Abi {
    /// Adds the globals, and a memory if one is needed.
    pub fn declare(module: &mut Module, settings: &AbiSettings, may_miss_site: bool) -> Result<Self, Error> {
        let memory = buffer_memory(module, settings)?;
        let pointer = module.memories[memory as usize].address_type();
        if module.task_buffers.is_some() && pointer != ValType::I32 {
            return Err(SchedulerError::IncompatibleOption { option: "--memory", reason: "buffers are 32-bit" }.into());
        }
        let state = shared_global(module, STATE, ValType::I32, settings.globals)?;
        let header = shared_global(module, HEADER, pointer, settings.globals)?;
        let site = module.add_global("__fermata_site", ValType::I32);
        let tasks = module.task_buffers;
        let defers_overflow = settings.asserts && !settings.traps_at_once && tasks.is_none();
        Ok(Self {
            buffer: Buffer { state, header, memory, pointer, tasks, defers_overflow, may_miss_site },
            site,
            checks_overflow: defers_overflow || settings.globals != Globals::Private,
        })
    }

    /// Exports the controls, and gives a body to each that the module imports. Returns those.
    pub fn define_controls(&self, module: &mut Module) -> Result<Vec<(Control, FuncId)>, Error> {
        let imports: Vec<_> = module
            .function_imports()
            .filter(|(_, import)| import.module == Control::MODULE)
            .map(|(id, import)| (id, import.name))
            .collect();
        let mut defined = Vec::new();
        for (id, name) in imports {
            let bad = |problem: String| Error::BadControl { name: name.to_owned(), problem };
            let control = Control::of(module, id).ok_or_else(|| bad("is not one of the five controls".to_owned()))?;
            let (params, results) = self.signature(control);
            if module.signature(id).params() != params || module.signature(id).results() != results {
                return Err(bad(format!("should have the type {params:?} -> {results:?}").to_lowercase()));
            }
            module.functions[id].definition = Definition::Body(self.body(control));
            module.functions[id].name = Some(control.export_name().into());
            defined.push((control, id));
        }
        for control in Control::ALL {
            let imported = defined.iter().find(|entry| entry.0 == control).map(|entry| entry.1);
            let FuncId(index) = imported.unwrap_or_else(|| {
                let (params, results) = self.signature(control);
                let ty = module.types.intern(params, results);
                module.add_function(control.export_name(), ty, self.body(control))
            });
            export(module, control.export_name(), ExportKind::Func, index)?;
        }
        Ok(defined)
    }

    /// Replaces the calls of `controls` in the runtime's functions with what they do, which shortens a switch.
    pub fn expand_controls(&self, module: &mut Module, analysis: &Analysis, controls: &[(Control, FuncId)]) {
        let control_of = |op| controls.iter().find(|entry| Op::call(entry.1) == op).map(|entry| entry.0);
        let callers = module.functions_where(|id, uses| {
            !analysis.is_instrumented(id) && uses.direct_callees().any(|callee| control_of(Op::call(callee)).is_some())
        });
        module.rewrite(callers, |code| {
            for Instr { op, origin } in code.take() {
                let first = code.instrs.len();
                match control_of(op) {
                    Some(control) => {
                        code.emit(|code| self.perform(control, code)).instrs[first].origin = origin.serving()
                    }
                    None => _ = code.push_at(op, origin),
                }
            }
            true
        });
    }

    fn signature(&self, control: Control) -> (&[ValType], &[ValType]) {
        match control {
            Control::StartUnwind | Control::StartRewind => (std::slice::from_ref(&self.buffer.pointer), &[]),
            Control::StopUnwind | Control::StopRewind => (&[], &[]),
            Control::GetState => (&[], &[ValType::I32]),
        }
    }

    fn body<'a>(&self, control: Control) -> Body<'a> {
        Body::generate(&[], |code| {
            (0..self.signature(control).0.len() as u32).for_each(|param| _ = code.local_get(param));
            self.perform(control, code);
        })
    }

    /// None of them reads the header: by the time a stop is called, it may have been freed.
    fn perform(&self, control: Control, code: &mut InstructionSink) {
        let Buffer { state, header, .. } = self.buffer;
        if self.checks_overflow && control != Control::GetState {
            self.buffer.trap_if_overflowed(code);
        }
        match control {
            Control::StartUnwind => code.global_set(header).i32_const(UNWINDING).global_set(state),
            Control::StartRewind => code.global_set(header).i32_const(REWINDING).global_set(state),
            Control::StopUnwind | Control::StopRewind => code.i32_const(0).global_set(state),
            Control::GetState => code.global_get(state),
        };
    }
}

fn export(module: &mut Module, name: &'static str, kind: ExportKind, index: u32) -> Result<(), Error> {
    if module.export(name).is_some() {
        return Err(Error::ExportTaken { name: name.to_owned() });
    }
    module.exports.push(Export { name: name.into(), kind, index });
    Ok(())
}

fn shared_global(module: &mut Module, name: &'static str, ty: ValType, globals: Globals) -> Result<u32, Error> {
    let index = module.add_global(name, ty);
    match globals {
        Globals::Private => {}
        Globals::Imported => {
            module.globals[index as usize].source =
                GlobalSource::Import(Import { module: "env", name, position: Import::LAST });
        }
        Globals::Exported => export(module, name, ExportKind::Global, index)?,
    }
    Ok(index)
}

fn buffer_memory(module: &mut Module, settings: &AbiSettings) -> Result<u32, Error> {
    match (&settings.memory, settings.secondary_memory_pages) {
        (Some(_), Some(_)) => Err(Error::SecondaryMemory { problem: "an existing one was chosen as well" }),
        (None, Some(pages @ 1..=MOST_PAGES)) => add_memory(module, SECONDARY_MEMORY, pages, Some(pages)),
        (None, Some(_)) => Err(Error::SecondaryMemory { problem: "its size is out of range" }),
        (Some(name), None) if module.memories.len() > 1 => {
            let export = module.export(name).filter(|export| export.kind == ExportKind::Memory);
            export.map(|export| export.index).ok_or_else(|| Error::NoSuchMemory { name: name.clone() })
        }
        (_, None) if module.memories.is_empty() => {
            let name = if module.export("memory").is_none() { "memory" } else { SECONDARY_MEMORY };
            add_memory(module, name, 1, None)
        }
        (_, None) => Ok(default_memory(module)),
    }
}

/// A module that drives itself points into its first memory. A host takes the one called `memory`, and can
/// only use one that it sees.
fn default_memory(module: &Module) -> u32 {
    let drives_itself = module.function_imports().any(|(_, import)| import.module == Control::MODULE);
    let is_visible = |&index: &u32| {
        module.memories[index as usize].import.is_some() || module.is_exported(ExportKind::Memory, index)
    };
    let named = module.export("memory").filter(|export| export.kind == ExportKind::Memory).map(|export| export.index);
    named.or_else(|| (0..module.memories.len() as u32).find(is_visible)).filter(|_| !drives_itself).unwrap_or(0)
}

fn add_memory(module: &mut Module, name: &'static str, minimum: u64, maximum: Option<u64>) -> Result<u32, Error> {
    // The controls take the same kind of pointer as the program's own memory.
    let memory64 = module.memories.first().is_some_and(|memory| memory.ty.memory64);
    let ty = MemoryType { minimum, maximum, memory64, shared: false, page_size_log2: None };
    module.memories.push(Memory { ty, import: None });
    let index = module.memories.len() as u32 - 1;
    export(module, name, ExportKind::Memory, index).map(|()| index)
}

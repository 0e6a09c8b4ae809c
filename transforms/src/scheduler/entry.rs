//! Makes each way into the module that can block run as the main task.
//!
//! ```wat
//! (func $wrapper (param ...) (result ...)
//!   call $enter
//!   loop $resume
//!     (call $export (local.get 0) ...)
//!     (if (call $get_state) (then (call $stop_unwind) (call $run_others) (br $resume)))
//!     call $leave
//!     return))
//! ```
//!
//! It calls `stop_unwind` itself, so it is the bottom of the runtime, and no unwind reaches the host.

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, Catch, InstructionSink, ValType};

use super::imports::SCHEDULER;
use crate::analysis::Control;
use crate::ir::{Body, Definition, FuncId, Function, Module, PerFunction};
use crate::link::{Linker, WASI};

/// The kind of handler that the module has, and that added code may therefore use.
#[derive(Clone, Copy)]
pub enum Handlers {
    Absent,
    Legacy,
    TryTable,
}

impl Handlers {
    pub fn of(module: &Module) -> Self {
        match module.bodies().map(|(_, body)| body.uses()).find(|uses| uses.has_legacy_try || uses.has_try_table) {
            None => Self::Absent,
            Some(uses) if uses.has_try_table => Self::TryTable,
            Some(_) => Self::Legacy,
        }
    }

    /// Passes the parameters on to `callee`, and runs `restore` if that throws.
    fn call(
        self,
        module: &mut Module,
        code: &mut InstructionSink,
        callee: FuncId,
        restore: impl Fn(&mut InstructionSink),
    ) {
        let params = module.signature(callee).params().len() as u32;
        let call =
            |code: &mut InstructionSink| _ = (0..params).fold(code, |code, param| code.local_get(param)).call(callee.0);
        if let Self::Absent = self {
            return call(code);
        }
        module.types.intern_results(module.functions[callee].ty);
        let ty = module.types.block_type(module.signature(callee).results());
        if let Self::Legacy = self {
            call(code.try_(ty));
            restore(code.catch_all());
            code.rethrow(0).end();
        } else {
            call(
                code.block(ty)
                    .block(BlockType::Result(ValType::EXNREF))
                    .try_table(BlockType::Empty, [Catch::AllRef { label: 0 }]),
            );
            restore(code.br(2).end().unreachable().end());
            code.throw_ref().end();
        }
    }
}

pub fn wrap_blocking_entries(linker: &mut Linker, blocks: &PerFunction<bool>, handlers: Handlers) {
    let names = linker.module.display_names().map(|name| name.to_string());
    let entries: Vec<_> = linker.module.start.into_iter().chain(linker.module.exported_functions()).collect();
    let mut wrappers = FxHashMap::default();
    for function in entries.into_iter().filter(|&function| blocks[function]) {
        wrappers.entry(function).or_insert_with(|| wrapper(linker, function, &names[function], handlers));
    }
    linker.module.start = linker.module.start.map(|start| wrappers.get(&start).copied().unwrap_or(start));
    linker.module.replace_exports(&wrappers);
}

fn wrapper(linker: &mut Linker, function: FuncId, name: &str, handlers: Handlers) -> FuncId {
    let [enter, run_others, leave] = ["link.enter", "link.run_others", "link.leave"].map(|name| linker.function(name));
    let [get_state, stop_unwind] = [Control::GetState, Control::StopUnwind].map(|control| linker.control(control));
    let module = &mut *linker.module;
    let body = Body::generate(&[], |code| {
        code.call(enter.0).loop_(BlockType::Empty);
        handlers.call(module, code, function, |code| _ = code.call(leave.0));
        code.call(get_state.0).if_(BlockType::Empty).call(stop_unwind.0).call(run_others.0).br(1).end();
        code.call(leave.0).return_().end().unreachable();
    });
    module.add_function(format!("fermata.run({name})"), module.functions[function].ty, body)
}

/// Forbids waits during each call to the host, for a module whose function pointers the host can call.
///
/// Such a call has no wrapper, and its unwind would pass silently through the host's frames. Without handlers, an
/// exception passes every frame of the module on its way to the host, so none that goes on could miss the restoring.
pub fn guard_host_calls(linker: &mut Linker, handlers: Handlers) {
    let imports = linker.module.function_imports();
    let foreign = imports.filter(|(_, import)| !matches!(import.module, WASI | SCHEDULER | Control::MODULE));
    for guard in foreign.map(|(id, _)| id).collect::<Vec<_>>() {
        let [begin, end] = ["link.begin_host_call", "link.end_host_call"].map(|name| linker.function(name));
        let module = &mut *linker.module;
        let name = format!("fermata.guard({})", module.display_name(guard));
        let saved = module.signature(guard).params().len() as u32;
        let guarded =
            Function { name: Some(name.into()), ..Function::new(module.functions[guard].ty, Definition::Removed) };
        let import = std::mem::replace(&mut module.functions[guard], guarded);
        let import = module.functions.push(import);
        let restore = |code: &mut InstructionSink| _ = code.local_get(saved).call(end.0);
        let body = Body::generate(&[ValType::I32], |code| {
            handlers.call(module, code.call(begin.0).local_set(saved), import, restore);
            restore(code);
        });
        module.define(guard, body);
    }
}

//! Resumes an indirect call at its original target, although the table may have changed meanwhile.
//!
//! ```wat
//! call_indirect $table (type $t)     →     local.tee $index
//!                                          table.get $table
//!                                          local.get $index
//!                                          call $call_entry
//! ```
//!
//! `$call_entry` is not instrumented, so the site saves its arguments, the entry among them. On a
//! rewind it calls that entry through a scratch table. Otherwise it calls by index, as before.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, RefType, ValType};

use crate::analysis::{Analysis, FunctionSet};
use crate::ir::{Body, Call, Callee, Code, FuncId, Instr, Module, Op, TypeId};

#[derive(Default)]
pub struct EntryCallers {
    pub all: FunctionSet,
    /// Those that accept null for an entry whose side-table slot is stale.
    ///
    /// They are for tables that only the host can change. It seldom does, and such a module should
    /// still be able to rewind a capture twice, or in another instance.
    pub lenient: FunctionSet,
}

/// Each call in one of the `wrappers` is a site.
pub fn guard(module: &mut Module, analysis: &Analysis, wrappers: &FunctionSet, state: u32) -> EntryCallers {
    let targets = &analysis.graph.targets;
    let host_matters = uses_reference_types(module);
    let may_change = |table| targets.is_overwritten(table) || (host_matters && targets.is_shared_with_host(table));
    let guarded = |id, call: Call| match call {
        Call { callee: callee @ Callee::Indirect { table, ty }, tail: false } if may_change(table) => {
            (wrappers.contains(&id) || (analysis.is_instrumented(id) && analysis.site(id, callee).is_some()))
                .then_some((table, ty))
        }
        _ => None,
    };
    let mut callers = BTreeMap::new();
    for (id, body) in module.bodies() {
        callers.extend(body.uses().calls.iter().filter_map(|&(call, _)| Some((guarded(id, call)?, FuncId(0)))));
    }
    if callers.is_empty() {
        return EntryCallers::default();
    }
    let functions = module.functions_where(|id, uses| uses.calls.iter().any(|&(call, _)| guarded(id, call).is_some()));
    let scratch = module.add_table(RefType::FUNCREF, 1);
    callers.iter_mut().for_each(|(&(table, ty), caller)| *caller = add_entry_caller(module, table, ty, scratch, state));
    module.rewrite(functions, |code| {
        let id = code.function;
        pass_entries(code, |call| guarded(id, call).map(|key| (key.0, callers[&key])));
        true
    });
    let lenient =
        callers.iter().filter(|((table, _), _)| !targets.is_overwritten(*table)).map(|(_, &caller)| caller).collect();
    EntryCallers { all: callers.into_values().collect(), lenient }
}

/// Without them there is no `table.get`, and a rewind that finds another function in the slot traps.
fn uses_reference_types(module: &Module) -> bool {
    let in_signature = |ty: TypeId| {
        let signature = module.types.signature(ty);
        signature.params().iter().chain(signature.results()).any(ValType::is_reference)
    };
    module.tables.len() > 1
        || module.functions.iter().any(|function| in_signature(function.ty))
        || module.globals.iter().any(|global| global.ty.val_type.is_reference())
        || module.bodies().any(|(_, body)| body.uses().makes_references)
}

fn add_entry_caller(module: &mut Module, table: u32, ty: TypeId, scratch: u32, state: u32) -> FuncId {
    let signature = module.types.signature(ty).clone();
    let arguments = signature.params().len() as u32;
    let (entry, index) = (arguments, arguments + 1);
    let body = Body::generate(&[], |code| {
        code.global_get(state).if_(BlockType::Empty).local_get(entry).ref_is_null().br_if(0);
        code.i32_const(0).local_get(entry).table_set(scratch);
        (0..arguments).for_each(|argument| _ = code.local_get(argument));
        code.i32_const(0).call_indirect(scratch, ty.0).return_().end();
        (0..arguments).for_each(|argument| _ = code.local_get(argument));
        code.local_get(index).call_indirect(table, ty.0);
    });
    let params = [signature.params(), &[ValType::FUNCREF, module.tables[table as usize].ty.index_type()]].concat();
    let own_type = module.types.intern(&params, signature.results());
    module.add_function(format!("fermata.call_entry_{table}_{}", ty.0), own_type, body)
}

/// `replacement` gives the table and the entry caller of each call that needs one.
fn pass_entries(code: &mut Code, replacement: impl Fn(Call) -> Option<(u32, FuncId)>) {
    let mut indices = FxHashMap::default();
    for instr in code.take() {
        match instr {
            Instr { op: Op::Call(call), origin } if let Some((table, caller)) = replacement(call) => {
                let ty = code.module.tables[table as usize].ty.index_type();
                let index = *indices.entry(ty).or_insert_with(|| code.add_local(ty));
                code.push_at(Op::Tee(index), origin.serving()).emit(|code| _ = code.table_get(table));
                code.push(Op::Get(index)).push(Op::call(caller));
            }
            _ => code.instrs.push(instr),
        }
    }
}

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

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, RefType, ValType};

use super::side_table::add_table;
use crate::analysis::{Analysis, FunctionSet};
use crate::ir::{Body, BodyBuilder, Call, Callee, Definition, FuncId, Module, TypeId};

/// Returns the added functions that accept null for an entry whose side-table slot is stale.
///
/// Those are for tables that only the host can change. It seldom does, and such a module should
/// still be able to rewind a capture twice, or in another instance.
pub fn guard(module: &mut Module, analysis: &mut Analysis, state: u32) -> FunctionSet {
    let targets = &analysis.graph.targets;
    let host_matters = uses_reference_types(module);
    let may_change = |table| targets.is_overwritten(table) || (host_matters && targets.is_shared_with_host(table));
    let guarded = |id, call: Call| match call {
        Call { callee: callee @ Callee::Indirect { table, ty }, tail: false } if may_change(table) => {
            analysis.site(id, callee).map(|_| (table, ty))
        }
        _ => None,
    };
    let mut sites = Vec::new();
    for (id, body) in module.bodies().filter(|&(id, _)| analysis.is_instrumented(id)) {
        sites.extend(body.uses().calls.iter().filter_map(|&(call, _)| Some((id, guarded(id, call)?))));
    }
    let mut lenient = FunctionSet::default();
    if sites.is_empty() {
        return lenient;
    }

    let scratch = add_table(module, RefType::FUNCREF, 1);
    let mut callers = FxHashMap::default();
    for sites in sites.chunk_by(|a, b| a.0 == b.0) {
        let mut replacements = FxHashMap::default();
        for &(_, (table, ty)) in sites {
            let caller = *callers.entry((table, ty)).or_insert_with(|| {
                let caller = add_entry_caller(module, table, ty, scratch, state);
                analysis.adopt(caller, false);
                lenient.extend((!analysis.graph.targets.is_overwritten(table)).then_some(caller));
                caller
            });
            replacements.insert(Call { callee: Callee::Indirect { table, ty }, tail: false }, (table, caller));
        }
        let function = sites[0].0;
        module.functions[function].definition = Definition::Body(rewritten(module, function, &replacements));
    }
    lenient
}

/// Without them there is no `table.get`, and a slot that the host changes is a documented limit.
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

fn rewritten<'a>(module: &Module<'a>, function: FuncId, replacements: &FxHashMap<Call, (u32, FuncId)>) -> Body<'a> {
    let body = module.functions[function].body().expect("it has sites");
    let mut locals = body.locals();
    let params = module.signature(function).params().len();
    let mut indices = FxHashMap::default();
    let mut builder = BodyBuilder::default();
    for (operator, range) in body.instructions() {
        let Some(&(table, caller)) = Call::of(&operator).and_then(|call| replacements.get(&call)) else {
            builder.copy(body, range);
            continue;
        };
        let index_type = module.tables[table as usize].ty.index_type();
        let index = *indices.entry(index_type).or_insert_with(|| {
            locals.push(index_type);
            (params + locals.len() - 1) as u32
        });
        builder.locate(body, range.start).local_tee(index).table_get(table).local_get(index).call(caller.0);
    }
    builder.finish(&locals)
}

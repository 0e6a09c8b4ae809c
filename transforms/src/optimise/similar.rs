//! Merges functions that differ only in constants, which become parameters of one shared function.
//!
//! ```wat
//! (func $a (param $x i32) … (i32.const 8) …)       (func $a (param $x i32) (call $shared (local.get $x) (i32.const 8)))
//! (func $b (param $x i32) … (i32.const 12) …)  →   (func $b (param $x i32) (call $shared (local.get $x) (i32.const 12)))
//! ```
//!
//! An unwind passes through such a thunk as it is, since it only returns, and a rewind makes the same call again.

use rustc_hash::FxHashMap;

use super::tails::size;
use super::{OptimiseSettings, merge};
use crate::analysis::Runtime;
use crate::ir::{Body, Code, FuncId, Local, Module, Op};

const MOST_PARAMS: usize = 64;
/// What a function takes beside its instructions, and what a call does.
const FUNCTION_BYTES: i64 = 4;
const CALL_BYTES: i64 = 3;

pub fn merge(module: &mut Module, settings: &OptimiseSettings) {
    let mut candidates = merge::candidates(module, settings);
    // A tail call must leave no frame behind.
    let tail_called: crate::analysis::FunctionSet = module
        .bodies()
        .flat_map(|(_, body)| &body.uses().calls)
        .filter_map(|(call, _)| {
            if let (crate::ir::Callee::Direct(callee), true) = (call.callee, call.tail) { Some(callee) } else { None }
        })
        .collect();
    candidates.retain(|&id| {
        !tail_called.contains(&id)
            && Runtime::of(module, id).is_none()
            && module.functions[id]
                .body()
                .is_some_and(|body| !body.uses().has_tail_call() && body.annotations().is_empty())
    });
    let outlines = module.inspect(candidates, |code| {
        let mut constants = Vec::new();
        for instr in code.instrs.iter_mut().filter(|instr| instr.op.is_constant()) {
            let zero = match instr.op {
                Op::I32(_) => Op::I32(0),
                Op::I64(_) => Op::I64(0),
                Op::F32(_) => Op::F32(0),
                _ => Op::F64(0),
            };
            constants.push(std::mem::replace(&mut instr.op, zero));
        }
        (xxhash_rust::xxh3::xxh3_128(code.encode().bytes()), constants)
    });
    let (mut positions, mut families) = (FxHashMap::default(), Vec::<Vec<_>>::new());
    for (id, (outline, constants)) in outlines {
        let position =
            *positions.entry((module.types.canonical(module.functions[id].ty), outline)).or_insert(families.len());
        families.resize_with(families.len().max(position + 1), Vec::new);
        families[position].push((id, constants));
    }
    families.iter().filter(|family| family.len() > 1).for_each(|family| _ = share(module, family));
}

fn share(module: &mut Module, family: &[(FuncId, Vec<Op>)]) -> Option<()> {
    let (first, constants) = (family[0].0, family[0].1.len());
    let mut code = Code::of(module, first);
    // The values that each new parameter has, and for each constant the parameter that gives it.
    let mut columns = Vec::<Vec<Op>>::new();
    let mut param_of = Vec::with_capacity(constants);
    for position in 0..constants {
        let column: Vec<_> = family.iter().map(|(_, constants)| constants[position]).collect();
        let differs = column.iter().any(|&constant| constant != column[0]);
        let param = differs.then(|| columns.iter().position(|known| *known == column).unwrap_or(columns.len()));
        columns.extend((param == Some(columns.len())).then_some(column));
        param_of.push(param);
        (code.params + columns.len() <= MOST_PARAMS).then_some(())?;
    }
    let bytes = |id: FuncId| module.functions[id].body().map_or(0, |body| body.bytes().len() as i64);
    let thunks = family.len() as i64 * (2 + 2 * code.params as i64 + CALL_BYTES)
        + columns.iter().flatten().map(|&constant| size(&code, constant)).sum::<i64>();
    let type_bytes = 3 + (code.params + columns.len()) as i64;
    (!columns.is_empty()
        && family[1..].iter().map(|(id, _)| bytes(*id)).sum::<i64>() > thunks + type_bytes + FUNCTION_BYTES)
        .then_some(())?;

    let (params, added) = (code.params as u32, columns.len() as u32);
    let types: Vec<_> = columns
        .iter()
        .map(|column| code.result_type(column[0], 0, |_| unreachable!("a constant has no operand")))
        .collect();
    code.locals.splice(code.params..code.params, types);
    let mut param_of = param_of.into_iter();
    for instr in &mut code.instrs {
        instr.op.local_mut().filter(|local| local.0 >= params).into_iter().for_each(|local| local.0 += added);
        if instr.op.is_constant()
            && let Some(param) = param_of.next()?
        {
            instr.op = Op::Get(Local(params + param as u32));
        }
    }
    code.params += columns.len();
    let (param_types, body) = (code.locals[..code.params].to_vec(), code.encode());
    let thunk = |member: usize, shared| -> Body {
        let mut code = Code::of(module, first);
        let end = *code.take().last().expect("a function has an end");
        code.locals.truncate(code.params);
        (0..params)
            .map(|param| Op::Get(Local(param)))
            .chain(columns.iter().map(|column| column[member]))
            .chain([Op::call(shared), end.op])
            .for_each(|op| _ = code.push(op));
        code.encode()
    };
    let shared = FuncId(module.functions.len() as u32);
    let thunks: Vec<_> = (0..family.len()).map(|member| thunk(member, shared)).collect();
    let (results, name) = (
        module.signature(first).results().to_vec(),
        format!("fermata.shared.{}", module.functions[first].name.as_deref().unwrap_or_default()),
    );
    let ty = module.types.intern(&param_types, &results);
    module.add_function(name, ty, body);
    for ((id, _), thunk) in family.iter().zip(thunks) {
        module.functions[*id].local_names.clear();
        module.define(*id, thunk);
    }
    Some(())
}

//! Gives the functions and types that are named most the shortest indices, and leaves out unused types.

use std::cmp::Reverse;

use wasm_encoder::ValType;
use wasmparser::Operator;

use crate::ir::{Callee, ElementItems, Module, TypeId, names_type, subsection};

/// How many indices take at most one byte, and two.
const INDEX_CLASSES: [usize; 2] = [1 << 7, 1 << 14];

/// A function that leaves its neighbours costs more in compression than fewer short indices than this save.
const WORTH_MOVING: u32 = 24;

/// Within each length of index they keep their order, since neighbours are alike and compress well.
pub fn functions(module: &mut Module) {
    let mut mentions = module.functions.map(|_| 0u32);
    module.referenced_functions().chain(module.exported_functions()).for_each(|id| mentions[id] += 1);
    for (call, count) in module.bodies().flat_map(|(_, body)| &body.uses().calls) {
        if let Callee::Direct(callee) = call.callee {
            mentions[callee] += count;
        }
    }
    let mut order = module.functions_where(|_, _| true);
    order.sort_by_key(|&id| Reverse(mentions[id]));
    let imports = module.function_imports().count();
    for (position, id) in order.into_iter().enumerate() {
        let position = if mentions[id] < WORTH_MOVING { position.max(INDEX_CLASSES[0]) } else { position };
        module.functions[id].rank = INDEX_CLASSES.iter().filter(|&&limit| imports + position >= limit).count() as u8;
    }
}

/// Only where no type refers to another, and nothing but functions, tags and control flow refers to one.
pub fn types(module: &mut Module) {
    let in_signatures = (0..module.types.all().len() as u32)
        .filter(|_| !module.types.uses_gc())
        .map(|ty| module.types.signature(TypeId(ty)))
        .flat_map(|ty| ty.params().iter().chain(ty.results()).copied());
    let in_elements = module.elements.iter().filter_map(|element| {
        if let ElementItems::Expressions(ty, _) = element.items { Some(ValType::Ref(ty)) } else { None }
    });
    let elsewhere = module
        .globals
        .iter()
        .map(|global| global.ty.val_type)
        .chain(module.tables.iter().map(|table| table.ty.element_type.into()))
        .chain(in_elements);
    let in_constants = module
        .constants()
        .flat_map(|constant| constant.operators())
        .any(|operator| matches!(operator, Operator::RefNull { hty: wasmparser::HeapType::Concrete(_) }));
    if module.types.uses_gc()
        || in_constants
        || in_signatures.chain(elsewhere).any(names_type)
        || module.bodies().any(|(_, body)| body.uses().names_types)
    {
        return;
    }
    let mut mentions = vec![0u32; module.types.all().len()];
    let mut mention = |ty, count| mentions[module.types.canonical(ty).0 as usize] += count;
    module.function_imports().for_each(|(id, _)| mention(module.functions[id].ty, 1));
    module.tags.iter().for_each(|tag| mention(tag.ty, 1));
    for (id, body) in module.bodies() {
        body.uses().block_types.iter().chain([&module.functions[id].ty]).for_each(|&ty| mention(ty, 1));
        let indirect = body.uses().calls.iter().filter(|(call, _)| !matches!(call.callee, Callee::Direct(_)));
        indirect.for_each(|&(call, count)| mention(module.callee_type(call.callee), count));
    }
    let mut order: Vec<_> = (0..mentions.len() as u32).map(TypeId).filter(|ty| mentions[ty.0 as usize] > 0).collect();
    order.sort_by_key(|ty| Reverse(mentions[ty.0 as usize]));
    module.types.order = Some(order);
    module.drop_names(subsection::TYPES);
}

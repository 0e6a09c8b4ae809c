//! Records which passive segments have been dropped, since a host can neither see that nor set it.
//!
//! ```wat
//! data.drop $text     →     data.drop $text
//!                           i32.const 1
//!                           global.set $dropped
//! ```

use std::collections::BTreeMap;

use wasm_encoder::{BlockType, ValType};
use wasmparser::Operator;

use crate::ir::{Body, Code, ElementMode, FuncId, Module, Op, Opcode};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Passive {
    Data(u32),
    Element(u32),
}

/// Returns a function that drops each segment whose global is set, unless nothing drops any.
pub fn record_drops(module: &mut Module) -> Option<FuncId> {
    let has_elements = module.elements.iter().any(|element| matches!(element.mode, ElementMode::Passive));
    let candidates = module.functions_where(|_, uses| uses.names_data || has_elements);
    let mut droppers = module
        .inspect(candidates, |code| Vec::from_iter(code.instrs.iter().filter_map(|instr| dropped(code, instr.op))));
    droppers.retain(|(_, segments)| !segments.is_empty());
    if droppers.is_empty() {
        return None;
    }

    let mut globals = BTreeMap::new();
    for &segment in droppers.iter().flat_map(|(_, segments)| segments) {
        globals.entry(segment).or_insert_with(|| module.add_global("fermata.dropped", ValType::I32));
    }
    module.rewrite(droppers.into_iter().map(|(id, _)| id).collect(), |code| {
        for instr in code.take() {
            code.instrs.push(instr);
            if let Some(segment) = dropped(code, instr.op) {
                code.push(Op::I32(1)).push(Op::GlobalSet(globals[&segment]));
            }
        }
        true
    });
    let body = Body::generate(&[], |code| {
        for (&segment, &global) in &globals {
            code.global_get(global).if_(BlockType::Empty);
            match segment {
                Passive::Data(index) => code.data_drop(index),
                Passive::Element(index) => code.elem_drop(index),
            };
            code.end();
        }
    });
    let ty = module.types.intern(&[], &[]);
    Some(module.add_function("fermata.drop_again", ty, body))
}

fn dropped(code: &Code, op: Op) -> Option<Passive> {
    let Op::Other(Opcode::DataDrop | Opcode::ElemDrop, bytes) = op else { return None };
    match code.operator(bytes) {
        Operator::DataDrop { data_index } => Some(Passive::Data(data_index)),
        Operator::ElemDrop { elem_index } => Some(Passive::Element(elem_index)),
        _ => None,
    }
}

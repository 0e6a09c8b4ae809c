//! Folds the globals that nothing writes, drops writes of those that nothing reads, and removes the unused.

use wasm_encoder::ExportKind;
use wasmparser::Operator;

use crate::analysis::FunctionSet;
use crate::ir::{Global, GlobalSource, Module, Op};

pub fn simplify(module: &mut Module) {
    let is_outside = named_outside_code(module);
    let mut is_used = vec![[false; 2]; module.globals.len()];
    for (_, body) in module.bodies() {
        body.uses().globals.iter().for_each(|&(global, writes)| is_used[global as usize][usize::from(writes)] = true);
    }
    let fate = |(index, global): (usize, &Global)| {
        let [is_read, is_written] = is_used[index];
        let GlobalSource::Init(init) = &global.source else { return (None, false) };
        let constant = match init.operators().collect::<Vec<_>>()[..] {
            _ if is_written || (global.ty.mutable && is_outside[index]) => None,
            [Operator::I32Const { value }, Operator::End] => Some(Op::I32(value)),
            [Operator::I64Const { value }, Operator::End] => Some(Op::I64(value)),
            _ => None,
        };
        (constant, !is_outside[index] && (constant.is_some() || !is_read))
    };
    let fates: Vec<_> = module.globals.iter().enumerate().map(fate).collect();
    let users = module
        .functions_where(|_, uses| uses.globals.iter().any(|&(global, _)| fates[global as usize] != (None, false)));
    module.rewrite(users, |code| {
        for instr in &mut code.instrs {
            instr.op = match instr.op {
                Op::GlobalGet(global) if let (Some(constant), _) = fates[global as usize] => constant,
                Op::GlobalSet(global) if fates[global as usize].1 => Op::Drop,
                op => op,
            };
        }
        true
    });
    let mut undeclared = FunctionSet::default();
    for (global, _) in module.globals.iter_mut().zip(fates).filter(|(_, (_, goes))| *goes) {
        if let GlobalSource::Init(init) = std::mem::replace(&mut global.source, GlobalSource::Removed) {
            undeclared.extend(init.functions());
        }
    }
    // An initialiser may have been all that allowed a `ref.func`.
    let references = module.bodies().flat_map(|(_, body)| &body.uses().references);
    module.declare_references(references.copied().filter(|function| undeclared.remove(function)).collect());
}

fn named_outside_code(module: &Module) -> Vec<bool> {
    let mut is_named = vec![false; module.globals.len()];
    module
        .exports
        .iter()
        .filter(|export| export.kind == ExportKind::Global)
        .for_each(|export| is_named[export.index as usize] = true);
    for operator in module.constants().flat_map(|constant| constant.operators()) {
        if let Operator::GlobalGet { global_index } = operator {
            is_named[global_index as usize] = true;
        }
    }
    is_named
}

//! The guest's C stack: finding the global that points to it, and checking it for overflow.

mod lowerings;

use rayon::prelude::*;
use wasm_encoder::{ConstExpr, ExportKind, ValType};
use wasmparser::Operator;

use super::imports::Imports;
use super::linker::Linker;
use crate::ir::{Body, BodyBuilder, BodyValidators, Definition, FuncId, GlobalSource, Module, shortest};
use crate::{Error, SchedulerError};
use lowerings::{Check, Findings, Guard};

const NAME: &str = "__stack_pointer";

/// The bottom of a stack is kept for leaf functions. This is `STACK_RESERVE` in the core.
const RESERVE: u32 = 512;

pub struct Plan {
    /// The global.
    pub pointer: u32,
    /// The lowest address of main's stack.
    lowest: u32,
    findings: Vec<(FuncId, Findings)>,
}

/// The global that points to the C stack, if the module's names or its code leave no doubt.
pub fn find_stack_pointer(module: &Module) -> Option<u32> {
    named(module).or_else(|| match lowered_like_a_stack(&scan(module).ok()?)[..] {
        [global] if module.globals[global as usize].name.is_none() => Some(global),
        _ => None,
    })
}

impl Plan {
    /// `None` for a guest without a C stack.
    pub fn new(module: &Module, imports: &Imports) -> Result<Option<Self>, Error> {
        let findings = scan(module)?;
        let declaration = imports.find("stack_limit");
        let is_unnamed = |&global: &u32| module.globals[global as usize].name.is_none();
        let pointer = match (named(module), &lowered_like_a_stack(&findings)[..]) {
            (Some(global), _) => global,
            (None, &[global]) if declaration.is_some() => global,
            (None, []) => return Ok(None),
            // Switching a global that is something else would be as wrong as sharing a stack.
            (None, globals) if declaration.is_some() || globals.iter().any(is_unnamed) => {
                return imports.find("spawn").map_or(Ok(None), |_| Err(SchedulerError::UnclearStackPointer.into()));
            }
            (None, _) => return Ok(None),
        };
        let declared = declaration.and_then(|function| constant_argument(module, function));
        let lowest = declared.zip(initial_value(module, pointer)).filter(|(lowest, top)| lowest < top);
        Ok(Some(Self { pointer, lowest: lowest.map_or(0, |(lowest, _)| lowest), findings }))
    }

    pub fn add_checks(self, linker: &mut Linker) {
        // The guest says this too, but perhaps only after main has used much of its stack.
        let limit = linker.global("link.limit");
        let initial = ConstExpr::i32_const(self.lowest.saturating_add(RESERVE) as i32);
        linker.module.globals[limit as usize].source = GlobalSource::Init(initial.into());

        for (function, findings) in self.findings {
            let checks = findings.checks.iter().filter(|check| check.global == self.pointer);
            let checks: Vec<_> = checks.map(|check| (check, linker.function(helper(check.guard)))).collect();
            if let Definition::Body(body) = &mut linker.module.functions[function].definition
                && !checks.is_empty()
            {
                *body = with_checks(body, &checks);
            }
        }
    }
}

fn helper(guard: Guard) -> &'static str {
    match guard {
        Guard::Lowering => "link.lower_stack",
        Guard::LeafLowering => "link.lower_stack_in_leaf",
        Guard::Write => "link.check_stack",
    }
}

fn with_checks<'a>(body: &Body<'a>, checks: &[(&Check, FuncId)]) -> Body<'a> {
    let mut builder = BodyBuilder::with_capacity(body.bytes().len() + 8 * checks.len());
    let mut copied = body.code_range().start;
    for &(check, helper) in checks {
        builder.copy(body, copied..check.offset);
        let mut code = builder.locate(body, check.offset);
        if check.adds {
            code.i32_const(-1).i32_mul();
        }
        code.call(helper.0);
        // The other helpers do the work of the one-byte instruction that they replace.
        copied = check.offset + u32::from(check.guard != Guard::Write);
    }
    builder.copy(body, copied..body.bytes().len() as u32);
    builder.finish(&body.locals())
}

fn scan(module: &Module) -> wasmparser::Result<Vec<(FuncId, Findings)>> {
    let bodies: Vec<_> = module.bodies().collect();
    if bodies.is_empty() {
        return Ok(Vec::new());
    }
    let validators = BodyValidators::new(module)?;
    let named = named(module);
    let is_candidate = |global: u32| named.map_or_else(|| could_be_pointer(module, global), |named| named == global);
    let touches_candidate = |(operator, _)| match operator {
        Operator::GlobalGet { global_index } | Operator::GlobalSet { global_index } => is_candidate(global_index),
        _ => false,
    };
    let scanned = bodies.into_par_iter().filter(|(_, body)| body.instructions().any(touches_candidate));
    let validator = |function| validators.of(module, function, Default::default());
    // Binaryen drops names as well, unless it is told not to.
    let keeps_copies = module.names.is_some() || !shortest::has_short_calls(module);
    let find = |(function, body)| (function, lowerings::find(body, keeps_copies, is_candidate, validator(function)));
    Ok(scanned.map(find).collect())
}

fn could_be_pointer(module: &Module, global: u32) -> bool {
    is_mutable_i32(module, global) && initial_value(module, global).is_none_or(|top| top != 0 && top % 16 == 0)
}

fn is_mutable_i32(module: &Module, global: u32) -> bool {
    let ty = module.globals[global as usize].ty;
    ty.mutable && ty.val_type == ValType::I32
}

fn named(module: &Module) -> Option<u32> {
    let exported = module.export(NAME).filter(|export| export.kind == ExportKind::Global).map(|export| export.index);
    let has_name = (0..).zip(&module.globals).filter(|(_, global)| {
        global.name.as_deref() == Some(NAME) || global.import().is_some_and(|import| import.name == NAME)
    });
    exported.into_iter().chain(has_name.map(|(index, _)| index)).find(|&global| is_mutable_i32(module, global))
}

/// The globals from which some function subtracts a multiple of 16.
fn lowered_like_a_stack(findings: &[(FuncId, Findings)]) -> Vec<u32> {
    let mut globals: Vec<_> = findings.iter().flat_map(|(_, findings)| &findings.lowered).copied().collect();
    globals.sort_unstable();
    globals.dedup();
    globals
}

fn initial_value(module: &Module, global: u32) -> Option<u32> {
    match &module.globals[global as usize].source {
        GlobalSource::Init(init) => super::i32_constant(init),
        GlobalSource::Import(_) => None,
    }
}

/// The constant that the first call of a function passes, directly or, as at -O0, through a local.
fn constant_argument(module: &Module, function: FuncId) -> Option<u32> {
    let (_, body) = module.bodies().find(|(_, body)| body.uses().direct_callees().any(|callee| callee == function))?;
    let operators = body.instructions().map(|(operator, _)| operator);
    let before: Vec<_> = operators.take_while(|op| *op != Operator::Call { function_index: function.0 }).collect();
    match before[..] {
        [.., Operator::I32Const { value }] => Some(value as u32),
        [
            ..,
            Operator::I32Const { value },
            Operator::LocalSet { local_index: set },
            Operator::LocalGet { local_index },
        ] => (set == local_index).then_some(value as u32),
        _ => None,
    }
}

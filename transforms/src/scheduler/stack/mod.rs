//! The guest's C stack: deciding which global points to it, and checking it for overflow.

mod checks;
mod facts;

use rustc_hash::FxHashMap;
use wasm_encoder::ConstExpr;
use wasm_fermata_runtime::STACK_RESERVE;

use super::imports::Imports;
use crate::SchedulerError;
use crate::analysis::stack_pointer::{self, Evidence};
use crate::ir::{Body, FuncId, GlobalSource, Module, Op, Stack};
use crate::link::{Bindings, Linker};
use checks::Guard;

/// The position of `stack_size` among the arguments of `spawn`.
const STACK_SIZE: usize = 3;

pub struct CStack {
    /// The global.
    pub pointer: u32,
    /// The lowest address of main's stack.
    lowest: u32,
}

impl CStack {
    /// `None` for a guest without one.
    pub fn find(module: &Module, imports: &Imports) -> Result<Option<Self>, SchedulerError> {
        let declaration = imports.find("stack_limit");
        let Some(pointer) =
            stack_pointer::named(module).map_or_else(|| by_use(module, imports), |named| Ok(Some(named)))?
        else {
            return Ok(None);
        };
        let top = match &module.globals[pointer as usize].source {
            GlobalSource::Init(init) => init.as_i32(),
            _ => None,
        };
        let declared = declaration.and_then(|function| *constant_arguments(module, function, 0).first()?);
        Ok(Some(Self { pointer, lowest: declared.filter(|&lowest| top.is_some_and(|top| lowest < top)).unwrap_or(0) }))
    }

    /// `guest` are the functions that were there before linking began.
    pub fn add_checks(&self, linker: &mut Linker, guest: Vec<FuncId>) {
        // The guest says this too, but perhaps only after main has used much of its stack.
        let limit = linker.global("link.limit");
        let initial = ConstExpr::i32_const(self.lowest.saturating_add(STACK_RESERVE) as i32);
        linker.module.globals[limit as usize].source = GlobalSource::Init(initial.into());

        let helpers = Guard::ALL.map(|_| linker.module.reserve_function());
        let users = guest.into_iter().filter(|&id| {
            linker.module.functions[id].body().is_some_and(|body| body.uses().touches_global(self.pointer))
        });
        let called = linker.module.rewrite_with(users.collect(), |code| {
            let called = checks::add(code, self.pointer, helpers);
            (called.contains(&true), called)
        });
        for guard in Guard::ALL.into_iter().filter(|&guard| called.iter().any(|(_, called)| called[guard as usize])) {
            linker.fill(helpers[guard as usize], guard.helper());
        }
    }
}

/// Adds the checks alone, for a host that switches stacks itself. Returns the global that holds the lowest value allowed.
///
/// `report` is given that global, and makes the body that runs just before an overflow traps.
pub fn check_stack_for_host<'a>(module: &mut Module<'a>, pointer: u32, report: impl Fn(u32) -> Body<'a>) -> u32 {
    let guest = module.functions.ids().collect();
    let mut linker = Linker::new(module, wasm_fermata_runtime::CORE, Bindings::default());
    CStack { pointer, lowest: 0 }.add_checks(&mut linker, guest);
    let limit = linker.global("link.limit");
    linker.finish_with(|_, _| report(limit));
    limit
}

/// Switching a global that is something else would be as wrong as sharing a stack, so any doubt is a refusal.
fn by_use(module: &Module, imports: &Imports) -> Result<Option<u32>, SchedulerError> {
    let (evidence, candidates) = stack_pointer::candidates(module);
    let is_declared = imports.find("stack_limit").is_some();
    if let [only] = candidates[..]
        && is_declared
    {
        return Ok(Some(only));
    }
    let Some(spawn) = imports.find("spawn") else { return Ok(None) };
    let gives_stacks = module.referenced_functions().any(|id| id == spawn)
        || constant_arguments(module, spawn, STACK_SIZE).iter().any(|&size| size != Some(0));
    let is_read = |&(global, writes): &(u32, bool)| !writes && stack_pointer::could_be(module, global);
    let is_in_doubt = match (is_declared || gives_stacks, evidence, &candidates[..]) {
        (true, Evidence::Strong, &[only]) => return Ok(Some(only)),
        (true, ..) => module.bodies().any(|(_, body)| body.uses().globals.iter().any(is_read)),
        (false, ..) => {
            evidence > Evidence::Weak && candidates.iter().any(|&global| module.globals[global as usize].name.is_none())
        }
    };
    if is_in_doubt { Err(SchedulerError::UnclearStackPointer) } else { Ok(None) }
}

/// One argument of each direct call of a function, where that is a constant or, as at -O0, a local just set to one.
fn constant_arguments(module: &Module, function: FuncId, position: usize) -> Vec<Option<u32>> {
    let callers = module.functions_where(|_, uses| uses.direct_callees().any(|callee| callee == function));
    let found = module.inspect(callers, |code| {
        let (mut stack, mut locals, mut arguments) =
            (Stack::<Option<u32>>::default(), FxHashMap::default(), Vec::new());
        for op in code.instrs.iter().map(|instr| instr.op) {
            let operands = stack.operands(code, op);
            match op {
                Op::Set(local) | Op::Tee(local) => _ = locals.insert(local, operands[0]),
                Op::Call(call) if call.callee == crate::ir::Callee::Direct(function) => {
                    arguments.push(operands.get(position).copied().flatten())
                }
                Op::Open(_) | Op::Else(_) | Op::Catch(..) | Op::End(_) => locals = FxHashMap::default(),
                _ => {}
            }
            let constant = match op {
                Op::I32(value) => Some(value as u32),
                Op::Get(local) | Op::Tee(local) => locals.get(&local).copied().flatten(),
                _ => None,
            };
            stack.step(code, op, constant);
        }
        arguments
    });
    found.into_iter().flat_map(|(_, arguments)| arguments).collect()
}

//! The guest's C stack: deciding which global points to it, and checking it for overflow.

mod bounds;
mod checks;
mod facts;

use wasm_encoder::{ConstExpr, ExportKind};
use wasm_fermata_runtime::STACK_RESERVE;

use super::imports::Imports;
use crate::SchedulerError;
use crate::analysis::stack_pointer::{self, Evidence};
use crate::analysis::{CallGraph, Source, constants};
use crate::ir::{Body, Callee, FuncId, GlobalSource, Module, Op, PerFunction};
use crate::link::{Bindings, Linker};
use checks::Guard;

/// The position of `stack_size` among the arguments of `spawn`.
const STACK_SIZE: usize = 3;

pub struct CStack {
    /// The global.
    pub pointer: u32,
    /// The ends of main's stack, or 0.
    lowest: u32,
    top: u32,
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
        let top = top.unwrap_or(0);
        Ok(Some(Self { pointer, lowest: declared.filter(|&lowest| lowest < top).unwrap_or(0), top }))
    }

    /// Returns the most that a call of each function can take of the stack, where that is known.
    pub fn add_checks_and_bound(&self, linker: &mut Linker, graph: &CallGraph) -> PerFunction<Option<u32>> {
        let module = &*linker.module;
        let callees = graph.callees(module);
        let can_be_called_back = graph.targets.contents(Source::Reference).open
            || module.exports.iter().any(|export| export.kind == ExportKind::Func && export.name != "_start");
        let mut frames = module.functions.map(|_| Some(0));
        super::host_calls::foreign(module).filter(|_| can_be_called_back).for_each(|import| frames[import] = None);
        linker.initialise("link.main_top", ConstExpr::i32_const(self.top as i32));
        self.add_checks(linker).into_iter().for_each(|(function, frame)| frames[function] = frame);
        bounds::of(linker.module, graph, &callees, &frames)
    }

    /// Comes before anything else is linked. Returns the size of the frame of each function that has one.
    fn add_checks(&self, linker: &mut Linker) -> Vec<(FuncId, Option<u32>)> {
        // The guest says this too, but perhaps only after main has used much of its stack.
        linker.initialise("link.limit", ConstExpr::i32_const(self.lowest.saturating_add(STACK_RESERVE) as i32));
        let users = linker.module.functions_where(|_, uses| uses.touches_global(self.pointer));
        let helpers = Guard::ALL.map(|_| linker.module.reserve_function());
        let found = linker.module.rewrite_with(users, |code| {
            let (called, frame) = checks::add(code, self.pointer, helpers);
            (called.contains(&true), (called, frame))
        });
        for guard in Guard::ALL.into_iter().filter(|&guard| found.iter().any(|(_, (called, _))| called[guard as usize]))
        {
            linker.fill(helpers[guard as usize], guard.helper());
        }
        found.into_iter().map(|(function, (_, frame))| (function, frame)).collect()
    }
}

/// Adds the checks alone, for a host that switches stacks itself. Returns the global that holds the lowest value allowed.
///
/// `report` is given that global, and makes the body that runs just before an overflow traps.
pub fn check_stack_for_host<'a>(module: &mut Module<'a>, pointer: u32, report: impl Fn(u32) -> Body<'a>) -> u32 {
    let mut linker = Linker::new(module, wasm_fermata_runtime::CORE, Bindings::default());
    CStack { pointer, lowest: 0, top: 0 }.add_checks(&mut linker);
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
        let mut arguments = Vec::new();
        constants::walk(code, |_, op, operands| {
            if matches!(op, Op::Call(call) if call.callee == Callee::Direct(function)) {
                arguments.push(operands.get(position).copied().flatten());
            }
        });
        arguments
    });
    found.into_iter().flat_map(|(_, arguments)| arguments).collect()
}

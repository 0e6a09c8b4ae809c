//! Removes the parameters that a function does not read or always gets the same constant for, and results that all callers drop.

use rustc_hash::FxHashMap;

use super::OptimiseSettings;
use crate::analysis::liveness::Liveness;
use crate::analysis::{FunctionSet, reach};
use crate::ir::{Call, Callee, Code, FuncId, Instr, Label, Local, Module, Op, Stack};

/// What all the calls of a function pass for one parameter.
#[derive(Clone, Copy, PartialEq)]
enum Argument {
    Constant(Op),
    Various,
    /// Somewhere it is one of several results, so it cannot be dropped where it is made.
    Tangled,
}

/// What is known of a function's calls.
#[derive(Clone)]
struct Callers {
    arguments: Vec<Argument>,
    drops_result: bool,
}

/// For each parameter that goes, the constant that takes its place if it is read.
struct Change {
    removed: Vec<Option<Option<Op>>>,
    drops_result: bool,
}

pub fn trim(module: &mut Module, settings: &OptimiseSettings) {
    let mut candidates: FunctionSet = module.functions.ids().collect();
    reach::roots(module).chain(module.referenced_functions()).for_each(|id| _ = candidates.remove(&id));
    // A later run may take an allocator by its name, and then needs its size where it was.
    let allocators = settings.awaits_lists.then(|| super::heap::roles(module, settings.allocators));
    candidates.retain(|&id| {
        module.functions[id].body().is_some()
            && allocators.as_ref().is_none_or(|roles| roles[id].is_none())
            && !settings.variables.contains_key(&id)
            && module.signature(id).params().iter().all(|ty| !ty.is_reference())
    });

    let involved = module.functions_where(|id, uses| {
        candidates.contains(&id) || uses.direct_callees().any(|callee| candidates.contains(&callee))
    });
    let surveys = module.inspect(involved, |code| {
        (survey_calls(code, &candidates), candidates.contains(&code.function).then(|| survey_body(code)))
    });
    let mut calls = FxHashMap::<FuncId, Callers>::default();
    surveys.iter().flat_map(|(_, (calls, _))| calls).for_each(|(callee, more)| merge(&mut calls, *callee, more));

    let mut changes = FxHashMap::default();
    for (id, (_, body)) in &surveys {
        let (Some((is_read, can_drop_result)), Some(calls)) = (body, calls.get(id)) else { continue };
        let removal = |(&is_read, &argument): (&bool, _)| match argument {
            Argument::Constant(constant) => Some(is_read.then_some(constant)),
            Argument::Various if !is_read => Some(None),
            _ => None,
        };
        let change = Change {
            removed: is_read
                .iter()
                .zip(&calls.arguments)
                .map(|(is_read, argument)| removal((is_read, argument)))
                .collect(),
            drops_result: calls.drops_result && *can_drop_result,
        };
        if change.drops_result || change.removed.iter().any(Option::is_some) {
            changes.insert(*id, change);
        }
    }

    let affected = module.functions_where(|id, uses| {
        changes.contains_key(&id) || uses.direct_callees().any(|callee| changes.contains_key(&callee))
    });
    module.rewrite(affected.clone(), |code| {
        change_calls(code, &changes);
        changes.get(&code.function).into_iter().for_each(|change| change_body(code, change));
        true
    });
    for (id, change) in affected.iter().filter_map(|&id| Some((id, changes.get(&id)?))) {
        let signature = module.signature(id).clone();
        let params: Vec<_> = signature
            .params()
            .iter()
            .zip(&change.removed)
            .filter(|(_, removed)| removed.is_none())
            .map(|(&ty, _)| ty)
            .collect();
        module.functions[id].ty =
            module.types.intern(&params, if change.drops_result { &[] } else { signature.results() });
        module.functions[id].local_names.clear();
    }
}

fn merge(all: &mut FxHashMap<FuncId, Callers>, callee: FuncId, more: &Callers) {
    let calls = all.entry(callee).or_insert_with(|| more.clone());
    calls.drops_result &= more.drops_result;
    for (known, &argument) in
        calls.arguments.iter_mut().zip(&more.arguments).filter(|(known, argument)| **known != **argument)
    {
        *known = if *known == Argument::Tangled || argument == Argument::Tangled {
            Argument::Tangled
        } else {
            Argument::Various
        };
    }
}

/// Visits each direct call, with the index of the instruction that makes each argument, if it makes nothing else.
fn for_each_call(code: &Code, mut visit: impl FnMut(usize, FuncId, bool, &[Option<usize>])) {
    let mut stack = Stack::default();
    for (index, op) in code.instrs.iter().map(|instr| instr.op).enumerate() {
        if let Op::Call(Call { callee: Callee::Direct(callee), tail }) = op {
            visit(index, callee, tail, stack.operands(code, op));
        }
        stack.step(code, op, (code.arity(op).1 == 1).then_some(index));
    }
}

fn survey_calls(code: &Code, candidates: &FunctionSet) -> FxHashMap<FuncId, Callers> {
    let mut calls = FxHashMap::default();
    for_each_call(code, |index, callee, is_tail, producers| {
        let argument = |producer: &Option<usize>| match producer.map(|producer| code.instrs[producer].op) {
            Some(op) if op.is_constant() => Argument::Constant(op),
            Some(_) => Argument::Various,
            None => Argument::Tangled,
        };
        if candidates.contains(&callee) {
            let drops_result =
                !is_tail && code.module.signature(callee).results().len() == 1 && code.instrs[index + 1].op == Op::Drop;
            merge(&mut calls, callee, &Callers { arguments: producers.iter().map(argument).collect(), drops_result });
        }
    });
    calls
}

/// Which parameters it reads, and whether it only returns in ways that would do without a result.
fn survey_body(code: &Code) -> (Vec<bool>, bool) {
    let mut is_plain = true;
    for op in code.instrs.iter().map(|instr| instr.op).filter(|op| !matches!(op, Op::Br(_) | Op::BrIf(_))) {
        is_plain &= !matches!(op, Op::Call(Call { tail: true, .. }));
        code.for_each_target(op, |label| is_plain &= label != Label::FUNCTION);
    }
    // Only a parameter whose first mention is a write is worth the cost of liveness.
    let mut starts_with_read = vec![None; code.params];
    for (op, local) in code.instrs.iter().filter_map(|instr| Some((instr.op, instr.op.local()?))) {
        if let Some(first) = starts_with_read.get_mut(local.index()) {
            first.get_or_insert(matches!(op, Op::Get(_)));
        }
    }
    if !starts_with_read.contains(&Some(false)) {
        return (starts_with_read.iter().map(Option::is_some).collect(), is_plain);
    }
    let Liveness { on_entry, everywhere, .. } = Liveness::of(code);
    (
        (0..code.params as u32)
            .map(|param| on_entry.contains(Local(param)) || everywhere.contains(Local(param)))
            .collect(),
        is_plain,
    )
}

fn change_calls(code: &mut Code, changes: &FxHashMap<FuncId, Change>) {
    let (mut is_dropped, mut results) = (vec![false; code.instrs.len()], Vec::new());
    for_each_call(code, |index, callee, _, producers| {
        let Some(change) = changes.get(&callee) else { return };
        producers
            .iter()
            .zip(&change.removed)
            .filter_map(|(&producer, removed)| removed.and(producer))
            .for_each(|producer| is_dropped[producer] = true);
        results.extend(change.drops_result.then_some(index + 1));
    });
    results.into_iter().for_each(|drop| code.instrs[drop].op = Op::Nop);
    for (instr, is_dropped) in code.take().into_iter().zip(is_dropped) {
        code.instrs.push(instr);
        if is_dropped {
            code.push(Op::Drop);
        }
    }
}

fn change_body(code: &mut Code, change: &Change) {
    let is_removed = |&local: &usize| change.removed.get(local).is_some_and(Option::is_some);
    let (removed, kept): (Vec<_>, Vec<_>) = (0..code.locals.len()).partition(is_removed);
    let order = [kept, removed.clone()].concat();
    let mut places = vec![Local(0); order.len()];
    (0..).zip(&order).for_each(|(place, &local)| places[local] = Local(place));
    code.locals = order.iter().map(|&local| code.locals[local]).collect();
    (code.params, code.has_moved_locals) = (code.params - removed.len(), true);

    let input = code.take();
    for (param, constant) in removed.into_iter().filter_map(|param| Some((param, change.removed[param]??))) {
        code.push(constant).push(Op::Set(places[param]));
    }
    for Instr { mut op, origin } in input {
        op.local_mut().into_iter().for_each(|local| *local = places[local.index()]);
        if change.drops_result
            && matches!(op, Op::Return | Op::End(Label::FUNCTION))
            && code.instrs.last().is_some_and(|last| last.op.continues())
        {
            code.push(Op::Drop);
        }
        code.push_at(op, origin);
    }
}

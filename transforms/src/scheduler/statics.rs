//! Two ways in which a program without threads relies on nothing else running during a call.
//!
//! The compiler guards a C++ local static with a plain flag, which it sets *after* the initialiser:
//!
//! ```wat
//! (br_if $done (i32.load8_u (i32.const $flag)))
//! (call $initialiser)
//! (i32.store8 (i32.const $flag) (i32.const 1))     ;; stop first, if another task has set it meanwhile
//! ```
//!
//! Nothing in the binary marks such a flag. One is taken to be a guard only if the whole module uses it in just this way.

use rustc_hash::FxHashMap;
use wasm_encoder::BlockType;

use super::imports::Imports;
use crate::SchedulerError;
use crate::analysis::{Analysis, constants};
use crate::ir::{Address, Callee, Code, Form, Label, Module, Op, Opcode};
use crate::link::Linker;

/// The text with which the crate `scoped-tls` panics, and which every program that reads such a local holds.
const SCOPED_TLS: &str = "cannot access a scoped thread local variable";

/// A borrow that a thread-local lends out could be taken by another task, and outlive its scope.
pub fn refuse_scoped_locals(module: &Module, imports: &Imports) -> Result<(), SchedulerError> {
    let is_at_risk = imports.find("spawn").is_some() && imports.find("allow_scoped_locals").is_none();
    let finder = aho_corasick::AhoCorasick::new([SCOPED_TLS]).expect("one short pattern");
    if is_at_risk && module.data.iter().any(|segment| finder.is_match(&*segment.bytes)) {
        return Err(SchedulerError::ScopedLocals);
    }
    Ok(())
}

/// What one function does with a byte at a constant address.
enum FlagUse {
    /// It sets the flag at this instruction, at the end of an initialiser that may wait.
    EndsWaitingInitialiser(usize),
    Other,
}

pub fn add_checks(linker: &mut Linker, analysis: &Analysis) {
    let functions = linker.module.functions_where(|id, _| linker.module.functions[id].input_range.is_some());
    let found = linker.module.inspect(functions, |code| survey(code, analysis));
    let mut is_guard = FxHashMap::default();
    for (flag, used) in found.iter().flat_map(|(_, uses)| uses) {
        *is_guard.entry(*flag).or_insert(true) &= !matches!(used, FlagUse::Other);
    }
    let mut ends = FxHashMap::<_, FxHashMap<_, _>>::default();
    for (function, uses) in found {
        for (flag, used) in uses.into_iter().filter(|(flag, _)| is_guard[flag]) {
            if let FlagUse::EndsWaitingInitialiser(at) = used {
                ends.entry(function).or_default().insert(at, flag);
            }
        }
    }
    if ends.is_empty() {
        return;
    }
    let stop = linker.function("link.initialised_twice");
    let mut functions = Vec::from_iter(ends.keys().copied());
    functions.sort_unstable();
    linker.module.rewrite(functions, |code| {
        for (at, instr) in code.take().into_iter().enumerate() {
            if let Some(&offset) = ends[&code.function].get(&at) {
                code.push_at(Op::I32(0), instr.origin.serving());
                code.push(Op::Load(Opcode::I32Load8U, Address { offset, align: 0, memory: 0 }));
                let is_set = code.open(Form::If, BlockType::Empty);
                code.push(Op::call(stop)).push(Op::End(is_set));
            }
            code.instrs.push(instr);
        }
        true
    });
}

/// A flag that has been read, and not yet set.
struct Initialiser {
    flag: u32,
    /// The constructs that are open just after the test, once that has been seen.
    depth: Option<usize>,
    /// Whether a branch after the test leaves for one of those.
    has_exit: bool,
    waits: bool,
}

fn survey(code: &Code, analysis: &Analysis) -> Vec<(u32, FlagUse)> {
    /// Initialisers that nest deeper than this are not followed, which keeps the time linear.
    const MOST_OPEN: usize = 8;
    let (mut uses, mut open) = (Vec::new(), Vec::<Initialiser>::new());
    let (mut depths, mut depth) = (vec![0; code.constructs.len()], 0);
    let waits = |callee| match callee {
        Callee::Direct(function) => analysis.reach.functions[function].is_some(),
        _ => analysis.graph.group_of(callee).is_some_and(|group| analysis.reach.groups[group].is_some()),
    };
    constants::walk(code, |at, op, operands| {
        let exit = |open: &mut [Initialiser], to: usize| {
            open.iter_mut().for_each(|one| one.has_exit |= one.depth.is_some_and(|depth| to <= depth))
        };
        match (op, operands) {
            (Op::Load(opcode, address), &[Some(base)]) if opcode == Opcode::I32Load8U && open.len() < MOST_OPEN => {
                let flag = base.wrapping_add(address.offset);
                open.push(Initialiser { flag, depth: None, has_exit: false, waits: false })
            }
            (Op::Store(opcode, address), &[Some(base), value]) => {
                let flag = base.wrapping_add(address.offset);
                let ended = open.iter().rposition(|one| one.flag == flag).map(|position| open.remove(position));
                let is_set = (opcode, value) == (Opcode::I32Store8, Some(1));
                match ended.filter(|one| is_set && one.depth == Some(depth) && !one.has_exit) {
                    Some(one) => uses.extend(one.waits.then_some((flag, FlagUse::EndsWaitingInitialiser(at)))),
                    None => uses.push((flag, FlagUse::Other)),
                }
            }
            (Op::Load(_, address), &[Some(base)]) => uses.push((base.wrapping_add(address.offset), FlagUse::Other)),
            (Op::Call(call), _) => open.iter_mut().for_each(|one| one.waits |= waits(call.callee)),
            (Op::Open(label), _) => {
                depth += 1;
                depths[label.index()] = depth;
            }
            (Op::End(label), _) if label != Label::FUNCTION => depth -= 1,
            (Op::Return, _) => exit(&mut open, 0),
            _ => code.for_each_target(op, |label| exit(&mut open, depths[label.index()])),
        }
        if matches!(op, Op::BrIf(_)) || matches!(op, Op::Open(label) if code.construct(label).form == Form::If) {
            open.iter_mut().for_each(|one| _ = one.depth.get_or_insert(depth));
        }
        let is_over = |one: &mut Initialiser| match one.depth {
            Some(own) => own > depth || op == Op::End(Label::FUNCTION),
            None => matches!(op, Op::Call(_) | Op::End(_)),
        };
        uses.extend(open.extract_if(.., is_over).map(|one| (one.flag, FlagUse::Other)));
    });
    uses
}

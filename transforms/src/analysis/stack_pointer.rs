//! Finds the global that points to the C stack, by its name or by how the code uses it.

use rustc_hash::FxHashMap;
use wasm_encoder::{ExportKind, ValType};

use crate::ir::{Code, Module, Op, Opcode, Stack};

const NAME: &str = "__stack_pointer";

/// How much a function's use of a global looks like that of a stack pointer. In each, it subtracts from the global.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// It uses the result as an address, or writes the global twice. So may an allocator or a counter.
    Weak,
    /// It takes an aligned amount, or uses the space without claiming it.
    Fair,
    /// It claims the space, uses it, and writes the global again.
    Strong,
}

/// The stack pointer, if the module's names or its code leave no doubt.
pub fn find(module: &Module) -> Option<u32> {
    named(module).or_else(|| match candidates(module) {
        (Evidence::Fair | Evidence::Strong, best) if best.len() == 1 => {
            Some(best[0]).filter(|&global| module.globals[global as usize].name.is_none())
        }
        _ => None,
    })
}

pub fn named(module: &Module) -> Option<u32> {
    let exported = module.export(NAME).filter(|export| export.kind == ExportKind::Global).map(|export| export.index);
    let has_name = (0..).zip(&module.globals).filter(|(_, global)| {
        global.name.as_deref() == Some(NAME) || global.import().is_some_and(|import| import.name == NAME)
    });
    exported.into_iter().chain(has_name.map(|(index, _)| index)).find(|&global| could_be(module, global))
}

pub fn could_be(module: &Module, global: u32) -> bool {
    let ty = module.globals[global as usize].ty;
    ty.mutable && ty.val_type == ValType::I32
}

/// The best evidence for any global, and the globals that have it.
pub fn candidates(module: &Module) -> (Evidence, Vec<u32>) {
    let users = module.functions_where(|_, uses| uses.globals.iter().any(|&(global, _)| could_be(module, global)));
    let mut found: Vec<_> =
        module.inspect(users, |code| survey(code)).into_iter().flat_map(|(_, found)| found).collect();
    found.sort_unstable();
    found.dedup();
    let best = found.last().map_or(Evidence::Weak, |last| last.0);
    (best, found.into_iter().filter(|entry| entry.0 == best).map(|entry| entry.1).collect())
}

#[derive(Clone, Copy, Default)]
enum Traced {
    #[default]
    Unknown,
    Constant(i32),
    /// A multiple of 8.
    Aligned,
    From {
        global: u32,
        is_lowered: bool,
    },
}

#[derive(Default)]
struct Habits {
    is_lowered: bool,
    is_aligned: bool,
    is_address: bool,
    writes: u32,
}

fn survey(code: &Code) -> Vec<(Evidence, u32)> {
    use Traced::*;
    let (mut stack, mut locals) = (Stack::<Traced>::default(), vec![Unknown; code.locals.len()]);
    let mut habits = FxHashMap::<u32, Habits>::default();
    for op in code.instrs.iter().map(|instr| instr.op) {
        let mut lower = |global, amount| {
            let habits = habits.entry(global).or_default();
            habits.is_lowered = true;
            habits.is_aligned |= matches!(amount, Aligned) || matches!(amount, Constant(bytes) if bytes % 8 == 0);
            From { global, is_lowered: true }
        };
        let result = match (op, stack.operands(code, op)) {
            (Op::I32(value), _) => Constant(value),
            (Op::GlobalGet(global), _) if could_be(code.module, global) => From { global, is_lowered: false },
            (Op::Get(local), _) => locals[local.index()],
            (Op::Set(local) | Op::Tee(local), &[value]) => {
                locals[local.index()] = value;
                value
            }
            (Op::Numeric(Opcode::I32Sub), &[from @ From { .. }, Constant(..=0)]) => from,
            (Op::Numeric(Opcode::I32Sub), &[From { global, .. }, amount])
            | (Op::Numeric(Opcode::I32Add), &[From { global, .. }, amount @ Constant(..0)]) => lower(global, amount),
            (
                Op::Numeric(Opcode::I32Add | Opcode::I32And | Opcode::I32Or),
                &[from @ From { .. }, _] | &[_, from @ From { .. }],
            ) => from,
            (Op::Numeric(Opcode::I32And), &[_, Constant(mask)]) if mask % 8 == 0 => Aligned,
            (Op::GlobalSet(written), &[From { global, .. }]) if written == global => {
                habits.entry(global).or_default().writes += 1;
                Unknown
            }
            (
                Op::Load(opcode, _) | Op::Store(opcode, _) | Op::Other(opcode, _),
                &[From { global, is_lowered: true }, ..],
            ) => {
                habits.entry(global).or_default().is_address |= opcode.takes_address();
                Unknown
            }
            _ => Unknown,
        };
        stack.step(code, op, result);
    }
    let evidence = |habits: &Habits| match *habits {
        Habits { is_lowered: false, .. } => None,
        Habits { is_address: true, writes: 2.., .. } => Some(Evidence::Strong),
        Habits { is_address: true, writes: 0, .. } | Habits { is_aligned: true, .. } => Some(Evidence::Fair),
        Habits { is_address, writes, .. } => (is_address || writes > 1).then_some(Evidence::Weak),
    };
    habits.iter().filter_map(|(&global, habits)| Some((evidence(habits)?, global))).collect()
}

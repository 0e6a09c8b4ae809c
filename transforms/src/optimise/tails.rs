//! Where several paths end in the same instructions, keeps one copy and branches to it.
//!
//! ```wat
//! (if C (then A  TAIL  return))        block $tail
//! B  TAIL  return                 →      (if C (then A  (br $tail)))  B
//!                                      end
//!                                      TAIL  return
//! ```
//!
//! A branch only goes forwards and outwards. So the copy that stays is the last, and the others lie inside its arm.

use rustc_hash::FxHashMap;
use wasm_encoder::BlockType;

use super::peephole::integers::{signed_len, unsigned_len};
use crate::analysis::Effects;
use crate::ir::{Code, Form, Instr, Label, Op, Origin, Stack};

/// These two keep the time linear.
const LONGEST_TAIL: usize = 200;
const MOST_COMPARED: usize = 200;
const BLOCK_BYTES: i64 = 3;
const BRANCH_BYTES: i64 = 2;

#[derive(Clone, Copy)]
struct Tail {
    /// The index of the instruction that leaves, or of the end of the arm.
    end: usize,
    falls_through: bool,
    /// Where its arm starts, if a block can open there and end before any of its statements.
    arm: Option<usize>,
}

/// Returns whether it changed anything. Unless `in_loops`, it adds no branch to the way round a loop.
pub fn fold(code: &mut Code, in_loops: bool) -> bool {
    // Code that moves out of a `try` would lose its handlers.
    if Effects::has_handlers(code) {
        return false;
    }
    let (groups, uses) = find_tails(code, in_loops);
    let mut insertions = Vec::new();
    for (exit, mut tails) in groups {
        while let Some(host) = tails.pop() {
            let Some(arm) = host.arm else { continue };
            let first = tails.partition_point(|tail| tail.end < arm).max(tails.len().saturating_sub(MOST_COMPARED));
            let shared: Vec<_> = tails[first..]
                .iter()
                .map(|tail| if tail.falls_through { 0 } else { shared_len(code, host.end, tail.end) })
                .collect();
            let frees_block = |count| matches!(exit, Op::Br(label) if host.falls_through && uses[label.index()] == count && code.construct(label).form == Form::Block);
            let Some((length, ty)) = best_cut(code, host, exit, &shared, frees_block) else { continue };
            let label = code.add_construct(Form::Block, ty);
            insertions.extend([(arm, Op::Open(label)), (host.end - length, Op::End(label))]);
            let mut shared = shared.into_iter();
            for tail in tails.extract_if(first.., |_| shared.next() >= Some(length)) {
                code.instrs[tail.end - length..tail.end].iter_mut().for_each(|instr| instr.op = Op::Nop);
                code.instrs[tail.end].op = Op::Br(label);
            }
        }
    }
    if insertions.is_empty() {
        return false;
    }
    insertions.sort_by_key(|&(at, _)| at);
    let mut insertions = insertions.into_iter().peekable();
    for (index, instr) in code.take().into_iter().enumerate() {
        while let Some((_, op)) = insertions.next_if(|&(at, _)| at == index) {
            code.instrs.push(Instr { op, origin: Origin::NONE });
        }
        code.instrs.extend(Some(instr).filter(|instr| !instr.op.is_nop()));
    }
    true
}

/// The tails that leave in the same way after the same instruction, in order, and how often each label is named.
fn find_tails(code: &Code, in_loops: bool) -> (Vec<(Op, Vec<Tail>)>, Vec<usize>) {
    let (mut stack, mut arms, mut uses) = (Stack::<()>::default(), vec![Some(0)], vec![0; code.constructs.len()]);
    let (mut positions, mut groups) = (FxHashMap::default(), Vec::<(Op, Vec<Tail>)>::new());
    let (mut loops, mut is_in_loop) = (0, vec![false; code.constructs.len()]);
    for (index, op) in code.instrs.iter().map(|instr| instr.op).enumerate() {
        match op {
            Op::Open(label) => {
                loops += usize::from(code.construct(label).form == Form::Loop);
                is_in_loop[label.index()] = loops > 0;
            }
            Op::End(label) => loops -= usize::from(code.construct(label).form == Form::Loop),
            _ => {}
        }
        code.for_each_target(op, |label| uses[label.index()] += 1);
        let exit = match op {
            Op::End(Label::FUNCTION) | Op::Br(Label::FUNCTION) => Some(Op::Return),
            Op::End(label) | Op::Else(label) if code.construct(label).form != Form::Loop => Some(Op::Br(label)),
            Op::Br(_) | Op::Return | Op::Unreachable => Some(op),
            _ => None,
        };
        // In an interpreter, one shared jump to the next instruction would be predicted much worse than many.
        let exit = exit.filter(|&exit| in_loops || !matches!(exit, Op::Br(label) if is_in_loop[label.index()]));
        if let (Some(exit), Some(last)) = (exit, code.instrs[..index].last().filter(|last| is_plain(last.op))) {
            let arm = arms[arms.len() - 1].filter(|_| stack.in_arm() == code.arity(op).0);
            let position = *positions.entry((exit, last.op)).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), || (exit, Vec::new()));
            groups[position].1.push(Tail { end: index, falls_through: op.ends_arm(), arm });
        }
        stack.step(code, op, ());
        if op.ends_arm() {
            arms.pop();
        }
        if let Op::Open(label) | Op::Else(label) = op {
            arms.push((code.construct(label).params == 0).then_some(index + 1));
        }
    }
    groups.retain(|(_, tails)| tails.len() > 1);
    (groups, uses)
}

fn is_plain(op: Op) -> bool {
    op.continues() && !op.ends_arm() && !matches!(op, Op::Open(_) | Op::BrOn(..) | Op::Nop)
}

fn shared_len(code: &Code, a: usize, b: usize) -> usize {
    let is_same = |(a, b): &(&Instr, &Instr)| match (a.op, b.op) {
        (Op::Other(_, a), Op::Other(_, b)) => code.encoding(a) == code.encoding(b),
        (op, other) => {
            op == other
                && is_plain(op)
                && code.annotations(a.origin).is_empty()
                && code.annotations(b.origin).is_empty()
        }
    };
    code.instrs[..a].iter().rev().zip(code.instrs[..b].iter().rev()).take(LONGEST_TAIL).take_while(is_same).count()
}

/// The length of the tail whose sharing saves most, and the type of the block that ends before it.
fn best_cut(
    code: &Code,
    host: Tail,
    exit: Op,
    shared: &[usize],
    frees_block: impl Fn(usize) -> bool,
) -> Option<(usize, BlockType)> {
    let (mut wanted, mut bytes) = (code.arity(exit).0, size(code, exit) - BRANCH_BYTES);
    let (mut best, mut most_saved) = (None, 0);
    for length in 1..=shared.iter().copied().max()? {
        let op = code.instrs[host.end - length].op;
        let (pops, pushes) = code.arity(op);
        let Some(rest) = wanted.checked_sub(pushes) else { break };
        (wanted, bytes) = (rest + pops, bytes + size(code, op));
        let ty = match (wanted, op) {
            (0, _) => BlockType::Empty,
            (1, Op::Set(local) | Op::Tee(local)) => BlockType::Result(code.locals[local.index()]),
            (1, Op::GlobalSet(global)) => BlockType::Result(code.module.globals[global as usize].ty.val_type),
            _ => continue,
        };
        let count = shared.iter().filter(|&&shared| shared >= length).count();
        let saved = bytes * count as i64 - if frees_block(count) { 0 } else { BLOCK_BYTES };
        if saved > most_saved {
            (best, most_saved) = (Some((length, ty)), saved);
        }
    }
    best
}

/// About how many bytes an instruction takes.
pub fn size(code: &Code, op: Op) -> i64 {
    match op {
        Op::Nop => 0,
        Op::Numeric(_) | Op::Drop | Op::Select | Op::Return | Op::Unreachable => 1,
        Op::I32(value) => 1 + i64::from(signed_len(value.into())),
        Op::I64(value) => 1 + i64::from(signed_len(value)),
        Op::F32(_) => 5,
        Op::F64(_) => 9,
        Op::Load(_, address) | Op::Store(_, address) => 2 + i64::from(unsigned_len(address.offset)),
        Op::Other(_, bytes) => code.encoding(bytes).len() as i64,
        _ => 2,
    }
}

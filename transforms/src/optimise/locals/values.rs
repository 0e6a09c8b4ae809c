//! Follows which values the locals hold, and uses what is already there.
//!
//! Equal computations get equal *numbers*. Then a write of what a local already holds goes, a read of a copy or of a
//! constant becomes one of its source, and a computation whose result is at hand is not repeated.
//!
//! What is learnt at one place holds at a later one if no path gets there without passing it, and no loop between
//! them writes the local. Structured control flow shows both without a graph.

use rustc_hash::FxHashMap;

use crate::analysis::Effects;
use crate::ir::{Code, Form, Instr, Local, Op, Stack};
use crate::optimise::tails::size;

const READ_BYTES: i64 = 2;

type Number = u32;

#[derive(Clone, Copy)]
struct Pushed {
    number: Number,
    /// The instructions that compute it, if they do nothing else, and their bytes.
    code: Option<(usize, usize, i64)>,
}

/// What a local holds since instruction `since` wrote it. Index 0 stands for the entry too, since no write can be first.
#[derive(Clone, Copy)]
struct Holding {
    number: Number,
    since: usize,
    /// The index of the next write of the local.
    until: usize,
}

#[derive(Clone, Copy, Default)]
struct Known {
    constant: Option<Op>,
    holder: Option<Local>,
    /// The last instruction that computed it.
    computed_at: Option<usize>,
}

struct Numbering<'n, 'm, 'a> {
    code: &'n mut Code<'m, 'a>,
    pinned: usize,
    known: Vec<Known>,
    numbers: FxHashMap<(Op, [Number; 2]), Number>,
    /// Changes whenever memory or a global may have.
    epoch: Number,
    holdings: Vec<Option<Holding>>,
    /// The writes whose holdings are still valid, in order.
    log: Vec<(usize, Local)>,
    /// The indices of the `Open` and the `End` of each open loop.
    loops: Vec<(usize, usize)>,
    /// A computation before this index may not be kept for reuse.
    reusable_from: usize,
    /// The locals in which to keep the results of these instructions.
    kept: FxHashMap<usize, Local>,
    has_changed: bool,
}

/// Returns whether it changed anything. With `adds_locals`, it keeps results for reuse in new ones, though not across a call.
pub fn propagate(code: &mut Code, pinned: usize, adds_locals: bool) -> bool {
    let (length, labels) = (code.instrs.len(), code.constructs.len());
    let (mut next_write, mut first_write, mut reads) =
        (vec![0; length], vec![length; code.locals.len()], vec![0u32; code.locals.len()]);
    // For each construct, its end, and the first instruction that some path to there does not pass.
    let (mut ends, mut forks) = (vec![0; labels], vec![usize::MAX; labels]);
    for (index, instr) in code.instrs.iter().enumerate().rev() {
        code.for_each_target(instr.op, |label| forks[label.index()] = index);
        match instr.op {
            Op::Get(local) => reads[local.index()] += 1,
            Op::Set(local) | Op::Tee(local) => {
                next_write[index] = std::mem::replace(&mut first_write[local.index()], index)
            }
            Op::End(label) => ends[label.index()] = index,
            Op::Open(label) => match code.construct(label).form {
                Form::Block => {}
                Form::Loop => forks[label.index()] = usize::MAX,
                _ => forks[label.index()] = index,
            },
            _ => {}
        }
    }

    let (holdings, log, loops, kept) = Default::default();
    let (known, numbers) =
        (Vec::with_capacity(length / 2), FxHashMap::with_capacity_and_hasher(length / 4, Default::default()));
    let mut this = Numbering {
        code,
        pinned,
        known,
        numbers,
        epoch: 0,
        holdings,
        log,
        loops,
        reusable_from: 0,
        kept,
        has_changed: false,
    };
    for (local, until) in first_write.into_iter().enumerate() {
        let zero = [Op::I32(0), Op::I64(0), Op::F32(0), Op::F64(0)]
            .into_iter()
            .find(|&zero| this.code.result_type(zero, 0, |_| unreachable!()) == this.code.locals[local]);
        let number = match zero.filter(|_| local >= this.code.params) {
            Some(zero) => this.number_of(zero, [0; 2]),
            None => this.fresh(),
        };
        this.holdings.push(Some(Holding { number, since: 0, until }));
    }
    let mut stack = Stack::<Option<Pushed>>::default();
    for (index, &next_write) in next_write.iter().enumerate() {
        let op = this.code.instrs[index].op;
        let result = match (op, stack.operands(this.code, op)) {
            (Op::Get(local), _) => Some(this.read(index, local, reads[local.index()])),
            (Op::Set(local) | Op::Tee(local), &[value]) => Some(this.write(index, local, value, next_write)),
            (
                Op::I32(_) | Op::I64(_) | Op::F32(_) | Op::F64(_) | Op::GlobalGet(_) | Op::Load(..) | Op::Numeric(_),
                operands,
            ) => this.compute(index, op, operands, adds_locals),
            _ => {
                match op {
                    Op::Open(label) if this.code.construct(label).form == Form::Loop => {
                        this.loops.push((index, ends[label.index()]))
                    }
                    Op::End(label) | Op::Else(label) | Op::Catch(label, _) => this.join(index, forks[label.index()]),
                    _ => {}
                }
                let enters_or_branches = matches!(op, Op::BrIf(_))
                    || matches!(op, Op::Open(label) if matches!(this.code.construct(label).form, Form::Block | Form::If));
                if !enters_or_branches && Effects::of(op, false).may_write_outside() {
                    this.epoch += 1;
                    this.reusable_from =
                        if matches!(op, Op::Store(..) | Op::GlobalSet(_)) { this.reusable_from } else { index };
                }
                None
            }
        };
        stack.step(this.code, op, result);
    }
    this.finish()
}

impl Numbering<'_, '_, '_> {
    fn fresh(&mut self) -> Number {
        self.known.push(Known::default());
        self.known.len() as Number - 1
    }

    fn number_of(&mut self, op: Op, operands: [Number; 2]) -> Number {
        *self.numbers.entry((op, operands)).or_insert_with(|| {
            self.known.push(Known { constant: op.is_constant().then_some(op), ..Known::default() });
            self.known.len() as Number - 1
        })
    }

    /// What a local is sure to hold here.
    fn held(&self, local: Local) -> Option<Number> {
        let holding = self.holdings[local.index()]?;
        let outermost_since = self.loops.get(self.loops.partition_point(|&(start, _)| start < holding.since));
        outermost_since.is_none_or(|&(_, end)| holding.until > end).then_some(holding.number)
    }

    fn holder(&self, number: Number) -> Option<Local> {
        self.known[number as usize].holder.filter(|&local| self.held(local) == Some(number))
    }

    fn hold(&mut self, index: usize, local: Local, number: Number, until: usize) {
        self.holdings[local.index()] = Some(Holding { number, since: index, until });
        self.log.push((index, local));
        if self.holder(number).is_none() {
            self.known[number as usize].holder = Some(local);
        }
    }

    fn replace(&mut self, index: usize, op: Op) {
        self.has_changed |= std::mem::replace(&mut self.code.instrs[index].op, op) != op;
    }

    fn read(&mut self, index: usize, local: Local, reads: u32) -> Pushed {
        let number = self.held(local).unwrap_or_else(|| {
            // Whatever it holds, it holds the same until it is written or a loop begins.
            let number = self.fresh();
            self.hold(index + 1, local, number, 0);
            number
        });
        let constant = self.known[number as usize]
            .constant
            .filter(|&constant| reads == 1 || size(self.code, constant) <= READ_BYTES);
        let same_type =
            self.holder(number).filter(|holder| self.code.locals[holder.index()] == self.code.locals[local.index()]);
        match (constant, same_type) {
            (Some(constant), _) => self.replace(index, constant),
            (_, Some(source)) if self.known[number as usize].constant.is_none() => self.replace(index, Op::Get(source)),
            _ => {}
        }
        Pushed { number, code: Some((index, index, size(self.code, self.code.instrs[index].op))) }
    }

    fn write(&mut self, index: usize, local: Local, value: Option<Pushed>, until: usize) -> Pushed {
        let number = value.map_or_else(|| self.fresh(), |value| value.number);
        if self.held(local) == Some(number) && local.index() >= self.pinned {
            self.replace(index, if matches!(self.code.instrs[index].op, Op::Set(_)) { Op::Drop } else { Op::Nop });
        }
        self.hold(index, local, number, until);
        Pushed { number, code: None }
    }

    fn compute(&mut self, index: usize, op: Op, operands: &[Option<Pushed>], adds_locals: bool) -> Option<Pushed> {
        let (mut numbers, mut code) = ([0; 2], Some((index, size(self.code, op))));
        for (position, operand) in operands.iter().enumerate().rev() {
            numbers[position] = operand.as_ref()?.number;
            code = code
                .zip(operand.as_ref()?.code)
                .filter(|&((start, _), (_, last, _))| last + 1 == start)
                .map(|((_, bytes), (first, _, more))| (first, bytes + more));
        }
        if matches!(op, Op::Load(..) | Op::GlobalGet(_)) {
            numbers[1] = self.epoch;
        }
        let number = self.number_of(op, numbers);
        let Some((start, bytes)) = code.filter(|&(_, bytes)| bytes > READ_BYTES && !op.is_constant()) else {
            self.known[number as usize].computed_at = Some(index);
            return Some(Pushed { number, code: code.map(|(start, bytes)| (start, index, bytes)) });
        };
        let ty = self.code.result_type(op, 0, |_| unreachable!("its type is its own"));
        let earlier = self.known[number as usize]
            .computed_at
            .filter(|&at| adds_locals && at >= self.reusable_from && self.code.instrs[at].op == op);
        let source = self
            .holder(number)
            .filter(|holder| self.code.locals[holder.index()] == ty && self.is_held_since_last_call(number))
            .or_else(|| {
                let at = earlier.filter(|at| bytes > 2 * READ_BYTES || self.kept.contains_key(at))?;
                Some(*self.kept.entry(at).or_insert_with(|| self.code.add_local(ty)))
            });
        let Some(source) = source else {
            self.known[number as usize].computed_at = Some(index);
            return Some(Pushed { number, code: Some((start, index, bytes)) });
        };
        (start..index).for_each(|at| self.replace(at, Op::Nop));
        self.replace(index, Op::Get(source));
        Some(Pushed { number, code: Some((start, index, READ_BYTES)) })
    }

    /// Keeping a value across a call costs a spill, or a place in a frame, which is more than computing it again.
    fn is_held_since_last_call(&self, number: Number) -> bool {
        self.known[number as usize]
            .holder
            .and_then(|local| self.holdings[local.index()])
            .is_some_and(|holding| holding.since >= self.reusable_from)
    }

    /// Paths meet at `index`, some of which have passed nothing after `fork`.
    fn join(&mut self, index: usize, fork: usize) {
        self.loops.pop_if(|&mut (_, end)| end == index);
        while let Some((_, local)) = self.log.pop_if(|&mut (since, _)| since > fork) {
            self.holdings[local.index()] = None;
        }
    }

    fn finish(self) -> bool {
        if self.has_changed {
            for (index, instr) in self.code.take().into_iter().enumerate().filter(|(_, instr)| !instr.op.is_nop()) {
                self.code.instrs.push(instr);
                self.code.instrs.extend(
                    self.kept.get(&index).map(|&local| Instr { op: Op::Tee(local), origin: instr.origin.serving() }),
                );
            }
        }
        self.has_changed
    }
}

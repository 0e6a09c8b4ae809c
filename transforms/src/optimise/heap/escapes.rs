//! Follows a function's parameters and allocations to all the places that they can reach.
//!
//! A pointer is a plain integer, so whatever is computed from a tracked value is tracked too. Each *source* has a bit.

use rustc_hash::FxHashMap;

use super::allocators::{Arguments, Role};
use crate::Placement;
use crate::analysis::{Effects, Webs};
use crate::ir::{Call, Callee, Code, FuncId, Label, Op, Opcode, PerFunction, Stack};

/// Parameters have the bits below this, and allocations the rest.
const FIRST_SITE: usize = 16;
const MOST_WALKS: usize = 10;
const LARGEST: u32 = 256;
pub const ALIGNMENT: u32 = 16;

/// What a function does with its parameters, as sets of their bits.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    escape: u64,
    returned: u64,
    freed: u64,
    /// All that it returns, joined. It may be exactly one of the parameters.
    result: Option<Tracked>,
}

impl Summary {
    fn returns(&mut self, value: Tracked) {
        // Code that cannot be reached returns the default.
        if value != Tracked::default() {
            self.result = Some(if self.result.is_none_or(|old| old == value) { value } else { Tracked::OTHER });
        }
    }
}

pub struct Knowledge<'k> {
    pub roles: &'k PerFunction<Option<Role>>,
    pub summaries: &'k FxHashMap<FuncId, Summary>,
    pub is_barrier: &'k dyn Fn(Callee) -> bool,
}

/// One call of an allocator.
pub struct AllocationSite {
    pub index: usize,
    pub allocator: FuncId,
    pub size: Option<u32>,
    pub zeroes: bool,
    pub placement: Placement,
    /// The indices of the calls that free it.
    pub frees: Vec<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Tracked {
    /// The sources that it may come from.
    sources: u64,
    /// Whether it may be anything but the very pointer that its one source gave.
    is_inexact: bool,
    constant: Option<u32>,
}

impl Tracked {
    const OTHER: Self = Self { sources: 0, is_inexact: true, constant: None };

    fn from(sources: u64) -> Self {
        Self { sources, ..Self::OTHER }
    }
}

struct Walker<'w> {
    code: &'w Code<'w, 'w>,
    knowledge: &'w Knowledge<'w>,
    webs: &'w Webs,
    /// What each web, and the values of each label, may hold. `None` until the first write is seen.
    held: Vec<Option<Tracked>>,
    labels: Vec<u64>,
    has_grown: bool,
    summary: Summary,
    sites: Vec<AllocationSite>,
}

/// `None` if the function is too tangled to follow in linear time.
pub fn follow(code: &Code, knowledge: &Knowledge) -> Option<(Summary, Vec<AllocationSite>)> {
    let webs = &Webs::of(code)?;
    let mut held = vec![None; webs.count];
    for &(local, web) in &webs.on_entry {
        let is_followed = local.index() < code.params.min(FIRST_SITE);
        held[web] =
            Some(if is_followed { Tracked { sources: 1 << local.0, ..Tracked::default() } } else { Tracked::OTHER });
    }
    let (labels, summary, sites) = (vec![0; code.constructs.len()], Summary::default(), Vec::new());
    let mut walker = Walker { code, knowledge, webs, held, labels, has_grown: true, summary, sites };
    (0..MOST_WALKS).find(|_| !walker.walk())?;
    // A handler can return what it caught.
    let result =
        walker.summary.result.filter(|_| code.construct(Label::FUNCTION).results == 1 && !Effects::has_handlers(code));
    Some((Summary { result, ..walker.summary }, walker.sites))
}

impl Walker<'_> {
    /// Returns whether it learnt anything.
    fn walk(&mut self) -> bool {
        (self.has_grown, self.summary, self.sites) = (false, Summary::default(), Vec::new());
        let (mut stack, mut verdicts, mut frees) = (Stack::<Tracked>::default(), Vec::new(), Vec::new());
        for (index, op) in self.code.instrs.iter().map(|instr| instr.op).enumerate() {
            let operands = stack.operands(self.code, op);
            let all = operands.iter().fold(0, |all, operand| all | operand.sources);
            let of = |positions: &[usize]| {
                positions
                    .iter()
                    .filter_map(|&position| operands.get(position))
                    .fold(0, |all, operand| all | operand.sources)
            };
            let result = match op {
                Op::I32(value) => Tracked { constant: Some(value as u32), ..Tracked::OTHER },
                Op::Get(_) => self.held[self.webs.of_access[index]].unwrap_or_default(),
                Op::Set(_) | Op::Tee(_) => self.write(self.webs.of_access[index], operands[0]),
                Op::Numeric(opcode) if opcode <= Opcode::F64Ge => Tracked::OTHER,
                Op::Numeric(_) => Tracked::from(all),
                Op::Select => Tracked::from(of(&[0, 1])),
                Op::Load(..) | Op::Drop | Op::Other(Opcode::MemoryCopy, _) => Tracked::OTHER,
                Op::Store(..) | Op::Other(Opcode::MemoryFill, _) => {
                    verdicts.push((of(&[1]), Placement::Stored));
                    Tracked::OTHER
                }
                Op::GlobalSet(_) | Op::Other(..) | Op::Throw(_) => {
                    verdicts
                        .push((all, if matches!(op, Op::Throw(_)) { Placement::Thrown } else { Placement::Stored }));
                    Tracked::OTHER
                }
                Op::Call(call) => {
                    let beneath =
                        stack.beneath(operands.len()).iter().rev().take(64).fold(0, |all, value| all | value.sources);
                    let beneath = if stack.height() > 64 + operands.len() { u64::MAX } else { beneath };
                    let live = self.webs.after_call[&index]
                        .iter()
                        .filter_map(|&web| self.held[web])
                        .fold(beneath, |all, value| all | value.sources);
                    self.call(index, call, operands, live, &mut verdicts, &mut frees)
                }
                _ => self.branch(op, operands, &mut verdicts),
            };
            stack.step(self.code, op, result);
        }

        let params = (1 << FIRST_SITE) - 1;
        for (sources, placement) in verdicts {
            match placement {
                Placement::Returned => self.summary.returned |= sources & params,
                Placement::FreedElsewhere => self.summary.freed |= sources & params,
                Placement::LiveInLoop | Placement::LiveAtSuspension => {}
                _ => self.summary.escape |= sources & params,
            }
            for (bit, site) in self.sites.iter_mut().enumerate().take(64 - FIRST_SITE) {
                if sources >> (FIRST_SITE + bit) & 1 == 1 && site.placement == Placement::Moved {
                    site.placement = placement;
                }
            }
        }
        for (index, sources) in frees {
            self.sites
                .get_mut(u64::trailing_zeros(sources) as usize - FIRST_SITE)
                .into_iter()
                .for_each(|site| site.frees.push(index));
        }
        self.has_grown
    }

    fn write(&mut self, web: usize, value: Tracked) -> Tracked {
        let joined = match self.held[web] {
            // The read that gave this has not been reached by any write yet.
            _ if value == Tracked::default() => return value,
            Some(old) if old != value => Tracked::from(old.sources | value.sources),
            _ => value,
        };
        self.has_grown |= self.held[web].replace(joined) != Some(joined);
        value
    }

    fn branch(&mut self, op: Op, operands: &[Tracked], verdicts: &mut Vec<(u64, Placement)>) -> Tracked {
        let has_condition = matches!(op, Op::BrIf(_) | Op::BrTable(_))
            || matches!(op, Op::Open(label) if operands.len() > self.code.construct(label).params.into());
        let carried = operands[..operands.len() - usize::from(has_condition)]
            .iter()
            .fold(0, |all, operand| all | operand.sources);
        let (code, mut result) = (self.code, carried);
        let mut carry = |label: Label| {
            if label == Label::FUNCTION {
                verdicts.push((carried, Placement::Returned));
                self.summary.returns(operands.first().copied().unwrap_or(Tracked::OTHER));
            }
            self.has_grown |= carried & !self.labels[label.index()] != 0;
            self.labels[label.index()] |= carried;
            result |= self.labels[label.index()];
        };
        match op {
            Op::Return => carry(Label::FUNCTION),
            Op::Open(label) | Op::Else(label) | Op::Catch(label, _) | Op::End(label) => carry(label),
            _ => code.for_each_target(op, carry),
        }
        Tracked::from(result)
    }

    /// `live` are the sources that are still needed afterwards.
    fn call(
        &mut self,
        index: usize,
        call: Call,
        operands: &[Tracked],
        live: u64,
        verdicts: &mut Vec<(u64, Placement)>,
        frees: &mut Vec<(usize, u64)>,
    ) -> Tracked {
        if call.tail {
            self.summary.returns(Tracked::OTHER);
        }
        let callee = if let Callee::Direct(callee) = call.callee { Some(callee) } else { None };
        let (role, all) = (
            callee.and_then(|callee| self.knowledge.roles[callee]),
            operands.iter().fold(0, |all, operand| all | operand.sources),
        );
        if role == Some(Role::Frees) {
            let is_own = !operands[0].is_inexact && operands[0].sources >> FIRST_SITE != 0 && !call.tail;
            if is_own {
                frees.push((index, operands[0].sources));
            } else {
                verdicts.push((operands[0].sources, Placement::FreedElsewhere));
            }
        }
        if (self.knowledge.is_barrier)(call.callee) {
            // A call that frees it is gone if it moves.
            verdicts.push((
                (live | all) & !if role == Some(Role::Frees) { operands[0].sources } else { 0 },
                Placement::LiveAtSuspension,
            ));
        }
        let summary = match role.zip(callee) {
            Some((Role::Allocates { arguments, zeroes }, allocator)) if !call.tail => {
                let constant = |position: usize| operands[position].constant;
                let size = match arguments {
                    Arguments::Size => constant(0),
                    Arguments::CountAndSize => {
                        constant(0).zip(constant(1)).and_then(|(count, size)| count.checked_mul(size))
                    }
                    Arguments::SizeAndAlignment => {
                        constant(0).filter(|_| constant(1).is_some_and(|alignment| alignment <= ALIGNMENT))
                    }
                };
                let bit = 1u64.checked_shl((FIRST_SITE + self.sites.len()) as u32);
                let placement = match size {
                    None => Placement::VariableSize,
                    Some(1..=LARGEST) if bit.is_some() => Placement::Moved,
                    Some(1..=LARGEST) => Placement::Unanalysed,
                    Some(_) => Placement::TooLarge,
                };
                self.sites.push(AllocationSite { index, allocator, size, zeroes, placement, frees: Vec::new() });
                verdicts.extend([(live & bit.unwrap_or(0), Placement::LiveInLoop), (all, Placement::PassedOn)]);
                return Tracked { sources: bit.unwrap_or(0), is_inexact: bit.is_none(), constant: None };
            }
            Some((Role::Frees, _)) => return Tracked::OTHER,
            Some(_) => None,
            None => callee.and_then(|callee| self.knowledge.summaries.get(&callee)),
        };

        let passed_as = |params: u64| {
            (0..)
                .zip(operands)
                .filter(|&(position, _)| position >= FIRST_SITE || params >> position & 1 == 1)
                .fold(0, |all, (_, operand)| all | operand.sources)
        };
        let Summary { escape, returned, freed, result } =
            summary.copied().unwrap_or(Summary { escape: u64::MAX, ..Summary::default() });
        verdicts.extend([(passed_as(escape), Placement::PassedOn), (passed_as(freed), Placement::FreedElsewhere)]);
        if call.tail {
            verdicts.push((passed_as(returned) | all >> FIRST_SITE << FIRST_SITE, Placement::Returned));
        }
        match result {
            Some(Tracked { sources, is_inexact: false, .. })
                if sources.is_power_of_two() && sources >> FIRST_SITE == 0 =>
            {
                operands[sources.trailing_zeros() as usize]
            }
            _ => Tracked::from(passed_as(returned)),
        }
    }
}

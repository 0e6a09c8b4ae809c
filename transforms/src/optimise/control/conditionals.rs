//! The rules for an `if` that is about to close.

use wasm_encoder::BlockType;

use super::{Arm, Simplifier};
use crate::analysis::Effects;
use crate::ir::{Instr, Label, Op, Opcode, Origin};

/// Swapping the arms of longer ones would take time in the square of their nesting.
const LONGEST_SWAPPED: usize = 400;
const LONGEST_CONDITION: usize = 40;

impl Simplifier<'_, '_, '_> {
    /// Returns whether the `if` has been dealt with, and needs no `End` here.
    pub(super) fn simplify_if(&mut self, arm: &mut Arm, end: Origin, is_last_in_arm: bool) -> bool {
        let construct = *self.code.construct(arm.label);
        if construct.params > 0 {
            return false;
        }
        if arm.otherwise.is_some_and(|(at, _)| at + 1 == self.code.instrs.len()) {
            self.code.instrs.pop();
            (arm.otherwise, self.is_reachable) = (None, true);
            // Its last branch is now known by nothing.
            self.left_nothing = false;
        }
        match arm.otherwise {
            None => self.without_else(arm, is_last_in_arm),
            Some((at, first_ends)) => self.with_else(arm, at, first_ends, end),
        }
    }

    fn without_else(&mut self, arm: &Arm, is_last_in_arm: bool) -> bool {
        let (open, length) = (self.code.instrs[arm.start], self.code.instrs.len() - arm.start - 1);
        let target = match self.last() {
            Op::Br(label) if label != arm.label => Some(label),
            Op::Return => Some(Label::FUNCTION),
            _ => None,
        };
        let replacement = match (length, target) {
            (0, _) => Op::Drop,
            (1, Some(target)) if self.code.label_arity(target) == 0 => Op::BrIf(target),
            (_, Some(target)) => return !is_last_in_arm && self.take_rest_as_else(arm, target),
            _ => return false,
        };
        self.code.instrs.truncate(arm.start);
        self.uses[Label::FUNCTION.index()] += 1;
        self.arm().height += 1;
        self.copy(Instr { op: replacement, ..open });
        true
    }

    /// The only arm ends by skipping the rest of the arm around it, so that can be its `else`.
    fn take_rest_as_else(&mut self, arm: &Arm, target: Label) -> bool {
        let outer = *self.arm();
        let construct = *self.code.construct(outer.label);
        let is_clear =
            self.left_nothing && outer.height == 0 && self.uses[arm.label.index()] == 0 && construct.results <= 1;
        if !is_clear
            || self.last() == Op::Return
            || self.falls_to[outer.label.index()] != Some(target)
            || !self.fits(target, outer.label)
        {
            return false;
        }
        let types = &self.code.module.types;
        self.code.retype(arm.label, types.block_type(types.block_signature(&construct.ty).1));
        self.uses[target.index()] -= 1;
        self.falls_to[arm.label.index()] = Some(target);
        let at = self.code.instrs.len() - 1;
        self.code.instrs[at].op = Op::Else(arm.label);
        self.open.push(Arm { otherwise: Some((at, true)), height: 0, is_made: true, ..*arm });
        self.is_reachable = true;
        true
    }

    fn with_else(&mut self, arm: &mut Arm, at: usize, first_ends: bool, end: Origin) -> bool {
        let (label, length) = (arm.label, self.code.instrs.len());
        let (construct, is_named) = (*self.code.construct(label), self.uses[label.index()] > 0);
        let is_negated = arm.start > 0 && self.code.instrs[arm.start - 1].op == Op::Numeric(Opcode::I32Eqz);
        if at == arm.start + 1 && construct.results == 0 {
            // The first arm is empty.
            let open = self.code.instrs[arm.start];
            self.code.instrs[arm.start] = Instr { op: Op::Numeric(Opcode::I32Eqz), origin: open.origin.serving() };
            self.code.instrs[at] = Instr { origin: open.origin.inverted(), ..open };
            (arm.start, arm.otherwise) = (at, None);
            return false;
        }
        if !is_named && construct.results == 1 && self.form_select(arm, at) {
            return true;
        }
        if let (Op::Set(local), true, 0, false) =
            (self.last(), self.code.instrs[at - 1].op == self.last(), construct.results, is_named)
        {
            let set = self.code.instrs.pop().expect("it is there");
            self.code.instrs[at - 1].op = Op::Nop;
            self.code.retype(label, BlockType::Result(self.code.locals[local.index()]));
            self.code.push_at(Op::End(label), end).instrs.push(set);
            return true;
        }
        if is_negated && length - arm.start <= LONGEST_SWAPPED {
            let instrs = &mut self.code.instrs[arm.start - 1..];
            (instrs[0].op, instrs[1].origin) = (Op::Nop, instrs[1].origin.inverted());
            let first = at - arm.start - 1;
            instrs[2..].rotate_left(first);
            instrs[2..length - arm.start + 1 - first].rotate_left(1);
            arm.otherwise = Some((length - first - 1, std::mem::replace(&mut self.is_reachable, first_ends)));
        }
        false
    }

    /// Two short values that cost nothing to compute need no branch.
    fn form_select(&mut self, arm: &Arm, at: usize) -> bool {
        let (length, longest) = (self.code.instrs.len(), if self.shrinks { 8 } else { 3 });
        let is_number = matches!(self.code.construct(arm.label).ty, BlockType::Result(ty) if !ty.is_reference());
        if !is_number
            || self.code.expression_before(at, longest) != Some(arm.start + 1)
            || self.code.expression_before(length, longest) != Some(at + 1)
        {
            return false;
        }
        let Some(condition) = self.code.expression_before(arm.start, LONGEST_CONDITION) else { return false };
        let [tested, first, second] = [condition..arm.start, arm.start + 1..at, at + 1..length]
            .map(|range| Effects::of_all(&self.code.instrs[range], false));
        if [first, second].iter().any(|value| !value.is_unobservable(false) || value.conflict(&tested)) {
            return false;
        }
        self.code.instrs[arm.start].op = Op::Select;
        self.code.instrs[at].op = Op::Nop;
        self.code.instrs[condition..].rotate_left(arm.start + 1 - condition);
        self.arm().height += 1;
        true
    }
}

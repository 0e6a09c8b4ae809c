//! The way out: a test after each site, and the code at the end of the function that saves the frame.
//!
//! ```wat
//! block $function_segment (result i32)
//!   block $group_segment (result i32)
//!     …
//!     call $may_suspend
//!     (drop (br_if $group_segment (i32.const 2) (global.get $state)))   ;; site 2
//!     …
//!     return
//!   end
//!   (call $push_i32x1 (local.get $c))      ;; the site's number stays on the stack
//! end
//! (call $push_i32x2 (local.get $context))
//! i32.const 0                              ;; the caller ignores it
//! ```
//!
//! Cranelift puts the moves for such a branch right behind it, so the normal path has to jump over them. Where speed
//! matters, the test is `(if (global.get $state) (then (br $group_segment (i32.const 2))))`, whose arm goes out of line.

use wasm_encoder::{BlockType, ValType};

use super::FEW_SITES;
use super::emit::Emitter;
use super::exits::{Action, Exit};
use super::outline::Site;
use super::segments::Segment;
use super::temporaries::is_strict;
use crate::analysis::LocalSet;
use crate::ir::{Form, Label, Local, Op, Opcode, Origin};
use crate::suspend::helpers::Helper;
use crate::suspend::in_place::Saving;

/// With these, a site's number still takes one byte.
const BIAS: i32 = -63;
const MOST_BIASED: usize = 40;

impl Emitter<'_, '_, '_> {
    /// Whether frames have to say which site they belong to.
    ///
    /// One that calls another module always does, or that one's forwarder could find its own tag on top and pass over us.
    pub fn numbers_sites(&self) -> bool {
        match &self.outline.sites[..] {
            [only] => self.identity.is_some() || (self.context.shares_buffer && only.may_leave_module),
            sites => sites.len() > 1,
        }
    }

    /// What a site adds to its number, where the outermost exit has an addition anyway that can take it off again.
    ///
    /// Cranelift computes equal constants once, so a common one would occupy a register across the call.
    fn bias(&self) -> i32 {
        if self.identity.is_some() && self.outline.sites.len() <= MOST_BIASED { BIAS } else { 0 }
    }

    pub fn segment(&self, locals: &LocalSet, is_outermost: bool) -> Segment {
        let is_common = is_outermost || self.outline.sites.len() <= FEW_SITES;
        self.new_segment(is_common, is_outermost && self.numbers_sites(), locals.iter())
    }

    /// Opens a block for each exit, and returns the size of the largest frame.
    pub fn open_exits(&mut self) -> u32 {
        if self.outline.sites.is_empty() {
            return 0;
        }
        self.plan_exits();
        let frame_size = self.exits.all.iter().map(|exit| exit.frame_size).max().unwrap_or(0);
        if frame_size == 0 {
            let is_last =
                |site: &Site| matches!(self.input[site.at as usize + 1].op, Op::Return | Op::End(Label::FUNCTION));
            self.exits.untested = self.outline.sites.iter().any(is_last);
            if self.exits.untested || self.results().is_empty() {
                self.exits.all.clear();
                return 0;
            }
        }
        if self.layout.saving == Saving::AtEachSite {
            self.exits.all.iter_mut().for_each(|exit| exit.is_at_sites = true);
        } else {
            self.exits.move_to_sites();
        }
        self.open_exits_in(0);
        frame_size
    }

    pub fn open_exits_in(&mut self, home: usize) {
        let ty = if self.numbers_sites() { BlockType::Result(ValType::I32) } else { BlockType::Empty };
        for exit in self.exits.all.iter_mut().filter(|exit| exit.home == home && !exit.is_at_sites) {
            exit.block = Some(self.code.open(Form::Block, ty));
        }
    }

    fn perform(&mut self, action: &Action) {
        match action {
            Action::Save(segment) => self.push_segment(segment),
            Action::Zero(locals) => self.zero(locals),
            Action::Decoy(label) => self.decoy_to(*label),
        }
    }

    /// `Nop` if frames have none.
    fn number_of(&self, site: usize) -> Op {
        if self.numbers_sites() { Op::I32(self.bias() + self.layout.site_numbers[site] as i32) } else { Op::Nop }
    }

    /// Goes after the call.
    pub fn test_for_unwind(&mut self, site: usize) {
        if self.exits.untested {
            return;
        }
        if self.outline.sites[site].is_final {
            return self.leave_site(site);
        }
        let (number, next) = (self.number_of(site), self.input[self.outline.sites[site].at as usize + 1].op);
        let exit = self.exits.all.get(self.exits.of_site[site]);
        let is_worth_an_arm = self.context.tactics.favours_speed && !number.is_nop() && next != Op::Unreachable;
        if exit.is_some_and(|exit| exit.is_at_sites || is_worth_an_arm) {
            self.get_state();
            let unwinding = self.open_if();
            self.leave_site(site);
            self.code.push(Op::End(unwinding));
        } else {
            let block = exit.and_then(|exit| exit.block).unwrap_or(Label::FUNCTION);
            self.code.push(number);
            self.get_state();
            self.code.push(Op::BrIf(block));
            if !number.is_nop() && !self.ignores_stack(next) {
                self.code.push(Op::Drop);
            }
        }
    }

    /// Starts on the way out, where the state is known to be unwinding.
    pub fn leave_site(&mut self, site: usize) {
        let exits = std::mem::take(&mut self.exits.all);
        let mut exit = self.exits.of_site[site];
        while exit > 0 && exits[exit].is_at_sites {
            self.perform(&exits[exit].action);
            exit = exits[exit].parent;
        }
        self.code.push(self.number_of(site));
        match exits.get(exit) {
            Some(Exit { block: Some(block), .. }) => _ = self.code.push(Op::Br(*block)),
            outermost => {
                outermost.into_iter().for_each(|exit| self.finish_frame(&exit.action));
                self.code.push(Op::Return);
            }
        }
        self.exits.all = exits;
    }

    /// Whether an instruction leaves its block and takes nothing from the stack.
    fn ignores_stack(&self, op: Op) -> bool {
        matches!(op, Op::Return | Op::Br(_) | Op::Unreachable) && self.code.arity(op).0 == 0
    }

    /// Writes the exits of the function or of a vast loop, where nothing falls through to them.
    pub fn close_exits_in(&mut self, home: usize) {
        let exits = std::mem::take(&mut self.exits.all);
        let own = exits.iter().enumerate().rev().filter(|(_, exit)| exit.home == home);
        let mut closing = own.filter_map(|(index, exit)| Some((index, exit, exit.block?))).peekable();
        while let Some((index, exit, block)) = closing.next() {
            self.code.push(Op::End(block));
            if index == 0 {
                self.finish_frame(&exit.action);
                break;
            }
            self.perform(&exit.action);
            if closing.peek().is_none_or(|next| next.0 != exit.parent) {
                self.code.push(Op::Br(exits[exit.parent].block.expect("an exit with a child has a block")));
            }
        }
        self.exits.all = exits;
    }

    /// Goes just before the function's `end`.
    pub fn close_exits(&mut self, end: Origin) {
        if self.exits.all.first().is_none_or(|outermost| outermost.is_at_sites) {
            return;
        }
        if self.is_reachable() {
            self.code.push_at(Op::Return, end.serving());
        }
        self.close_exits_in(0);
    }

    /// Performs the outermost exit, and leaves the function's results on the stack.
    fn finish_frame(&mut self, action: &Action) {
        let addend = self.identity.unwrap_or(0) - self.bias();
        if addend != 0 {
            self.code.push(Op::I32(addend)).numeric(Opcode::I32Add);
        }
        self.perform(action);
        if let Some(tagged) = self.tagged {
            self.push_segment(&self.owner_segment());
            self.code.emit(|code| tagged.leave(code));
            self.call(Helper::Push(ValType::I32, 1));
        }
        self.results().to_vec().into_iter().for_each(|result| self.placeholder(result));
    }

    fn params(&self) -> impl DoubleEndedIterator<Item = Local> + use<> {
        (0..self.code.params as u32).map(Local)
    }

    /// The parameters for which a forwarder has no default to pass, in the order that it pops them.
    pub fn owner_segment(&self) -> Segment {
        self.new_segment(false, false, self.params().rev().filter(|&param| is_strict(self.code, param)))
    }

    /// Any value of the type.
    fn placeholder(&mut self, ty: ValType) {
        let ValType::Ref(reference @ wasm_encoder::RefType { nullable: false, .. }) = ty else {
            self.code.push_default(ty);
            return;
        };
        match self.params().find(|param| self.code.module.types.is_subtype(self.code.locals[param.index()], ty)) {
            Some(param) => _ = self.code.push(Op::Get(param)),
            None => self.call(Helper::Placeholder(reference.heap_type)),
        }
    }
}

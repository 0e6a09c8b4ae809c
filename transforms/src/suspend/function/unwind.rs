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

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, ValType};

use super::emit::Emitter;
use super::outline::{Goal, Site};
use super::segments::Segment;
use super::temporaries::is_strict;
use crate::analysis::LocalSet;
use crate::ir::{Form, Label, Local, Op, Opcode, Origin};
use crate::suspend::helpers::Helper;

/// With no more sites than this, every segment is as likely to be passed as the outermost.
const FEW_SITES: usize = 4;

/// With these, a site's number still takes one byte.
const BIAS: i32 = -63;
const MOST_BIASED: usize = 40;
/// To build on a zeroing of fewer locals would take more bytes than it saves.
const FEWEST_SHARED: usize = 3;
/// How many zeroings are considered for that, which keeps the work linear.
const CANDIDATES: usize = 48;
/// In a vast loop, each exit costs slots on the engine's stack. So this many sites repeat a zeroing, and none builds on another.
const MOST_REPEATING: u32 = 2;

/// One step on the way out, after which an unwind goes on to the step's parent.
struct Exit {
    action: Action,
    parent: usize,
    /// The bytes of its segment and of those around it.
    frame_size: u32,
    /// How many sites and other exits lead here.
    users: u32,
    /// The scope at whose end it is written: the function, or a vast loop.
    home: usize,
    /// Whether it is written at its sites instead.
    is_at_sites: bool,
    /// Present once its home has started.
    block: Option<Label>,
}

impl Exit {
    fn new(action: Action, parent: usize, frame_size: u32, home: usize) -> Self {
        Self { action, parent, frame_size, users: 0, home, is_at_sites: false, block: None }
    }
}

enum Action {
    Save(Segment),
    Zero(LocalSet),
    /// The last in a vast loop, which seems to lead back to its start.
    Decoy(Label),
}

#[derive(Default)]
pub struct Exits {
    /// Each comes after its parent. There are none if the function saves nothing and can just return.
    all: Vec<Exit>,
    of_site: Vec<usize>,
    /// Whether the only site is followed by a return anyway, and has nothing to save.
    untested: bool,
}

impl Exits {
    fn add(&mut self, action: Action, size: u32, parent: usize) -> usize {
        self.all[parent].users += 1;
        let Exit { frame_size, home, .. } = self.all[parent];
        self.all.push(Exit::new(action, parent, frame_size + size, home));
        self.all.len() - 1
    }

    /// Marks the exits that are not worth a block.
    fn move_to_sites(&mut self) {
        for exit in &mut self.all[1..] {
            let may_repeat = exit.home > 0 && matches!(exit.action, Action::Zero(_));
            exit.is_at_sites = exit.users <= if may_repeat { MOST_REPEATING } else { 1 };
        }
        for child in 1..self.all.len() {
            let parent = self.all[child].parent;
            self.all[parent].is_at_sites = false;
        }
    }

    /// Adds an exit for each set that is not empty. It zeroes some of the set, and leaves the rest to its parent.
    fn add_zeroings<'s>(
        &mut self,
        sets: impl Iterator<Item = &'s LocalSet>,
        save: usize,
    ) -> FxHashMap<&'s LocalSet, usize> {
        let mut sets: Vec<_> = sets.filter(|set| !set.is_empty()).map(|set| (set.len(), set)).collect();
        sets.sort_by_key(|&(len, _)| len);
        let (mut exits, mut added) = (FxHashMap::default(), Vec::<(usize, &LocalSet, usize)>::new());
        let considered = if self.all[save].home == 0 { CANDIDATES } else { 0 };
        for (len, set) in sets {
            exits.entry(set).or_insert_with(|| {
                let mut candidates = added.iter().rev().take(considered).filter(|(len, ..)| *len >= FEWEST_SHARED);
                let exit = match candidates.find(|(len, part, _)| part.shared_len(set) == *len) {
                    Some(&(_, part, parent)) => self.add(Action::Zero(set.without(part)), 0, parent),
                    None => self.add(Action::Zero(set.clone()), 0, save),
                };
                added.push((len, set, exit));
                exit
            });
        }
        exits
    }
}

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
        self.exits.move_to_sites();
        self.open_exits_in(0);
        frame_size
    }

    pub fn open_exits_in(&mut self, home: usize) {
        let ty = if self.numbers_sites() { BlockType::Result(ValType::I32) } else { BlockType::Empty };
        for exit in self.exits.all.iter_mut().filter(|exit| exit.home == home && !exit.is_at_sites) {
            exit.block = Some(self.code.open(Form::Block, ty));
        }
    }

    fn plan_exits(&mut self) {
        let (outline, layout) = (self.outline, self.layout);
        let segment = self.segment(&layout.scopes[0].common, true);
        let tag_size = |_| self.owner_segment().size + self.context.abi.buffer.size_of([ValType::I32].into_iter());
        let frame_size = segment.size + self.tagged.map_or(0, tag_size);
        self.exits.all.push(Exit::new(Action::Save(segment), 0, frame_size, 0));
        self.exits.of_site = vec![0; outline.sites.len()];

        let mut of_scope = vec![0; outline.scopes.len()];
        for (index, (scope, layout)) in outline.scopes.iter().zip(&layout.scopes).enumerate() {
            if let Some(vast) = &scope.vast {
                of_scope[index] = self.exits.add(Action::Decoy(vast.label), 0, of_scope[index]);
                self.exits.all[of_scope[index]].home = index;
            }
            let common = if index == 0 { 0 } else { self.add_save(&layout.common, of_scope[index]) };
            for group in &layout.groups {
                let save = self.add_save(&group.locals, common);
                let zeroings =
                    self.exits.add_zeroings(group.targets.iter().map(|&target| &layout.zeroed[target]), save);
                for &target in &group.targets {
                    let exit = zeroings.get(&layout.zeroed[target]).copied().unwrap_or(save);
                    match scope.targets[target].goal {
                        Goal::Site(site) => {
                            self.exits.of_site[site] = exit;
                            self.exits.all[exit].users += 1;
                        }
                        Goal::Scope(inner) => of_scope[inner] = exit,
                    }
                }
            }
        }
        outline.echoes.iter().for_each(|echo| self.exits.all[self.exits.of_site[echo.site]].users += 1);
    }

    fn add_save(&mut self, locals: &LocalSet, parent: usize) -> usize {
        let segment = self.segment(locals, false);
        if segment.is_empty() {
            return parent;
        }
        let size = segment.size;
        self.exits.add(Action::Save(segment), size, parent)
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
        let block = match exits.get(self.exits.of_site[site]) {
            Some(Exit { is_at_sites: true, action, parent, .. }) => {
                self.perform(action);
                exits[*parent].block
            }
            exit => exit.and_then(|exit| exit.block),
        };
        self.code.push(self.number_of(site)).push(block.map_or(Op::Return, Op::Br));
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
            let addend = self.identity.unwrap_or(0) - self.bias();
            if index == 0 && addend != 0 {
                self.code.push(Op::I32(addend)).numeric(Opcode::I32Add);
            }
            self.perform(&exit.action);
            if index > 0 && closing.peek().is_none_or(|next| next.0 != exit.parent) {
                self.code.push(Op::Br(exits[exit.parent].block.expect("an exit with a child has a block")));
            }
        }
        self.exits.all = exits;
    }

    /// Goes just before the function's `end`.
    pub fn close_exits(&mut self, end: Origin) {
        if self.exits.all.is_empty() {
            return;
        }
        if self.is_reachable() {
            self.code.push_at(Op::Return, end.serving());
        }
        self.close_exits_in(0);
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
    fn owner_segment(&self) -> Segment {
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

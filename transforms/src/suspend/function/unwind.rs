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

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, ValType};

use super::code::{Goal, Kind, Label, Op};
use super::emit::Emitter;
use super::local_set::LocalSet;
use super::segments::Segment;
use super::writer::Mark;
use crate::ir::{opcode, push_default};
use crate::suspend::helpers::{Helper, Late};

/// With no more sites than this, every segment is as likely to be passed as the outermost.
const FEW_SITES: usize = 4;

/// One step on the way out, after which an unwind goes on to the step's parent.
struct Exit {
    action: Action,
    parent: usize,
    /// The bytes of its segment and of those around it.
    frame_size: u32,
    /// How many sites and other exits lead here.
    users: u32,
    /// `None` for one that only one site uses, which is written at that site.
    mark: Option<Mark>,
}

enum Action {
    Save(Segment),
    Zero(LocalSet),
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
        let frame_size = self.all[parent].frame_size + size;
        self.all.push(Exit { action, parent, frame_size, users: 0, mark: Some(Mark::default()) });
        self.all.len() - 1
    }
}

impl Emitter<'_, '_> {
    /// Whether frames have to say which site they belong to.
    ///
    /// One that calls another module always does, or that one's forwarder could find its own tag on top and pass over us.
    pub fn numbers_sites(&self) -> bool {
        match &self.code.sites[..] {
            [only] => self.context.shares_buffer && only.may_leave_module,
            sites => sites.len() > 1,
        }
    }

    pub fn segment(&self, locals: &LocalSet, is_outermost: bool) -> Segment {
        let is_common = is_outermost || self.code.sites.len() <= FEW_SITES;
        Segment::new(self.context, &self.locals, is_common, is_outermost && self.numbers_sites(), locals.iter())
    }

    /// Opens a block for each exit, and returns the size of the largest frame.
    pub fn open_exits(&mut self) -> u32 {
        if self.code.sites.is_empty() {
            return 0;
        }
        self.plan_exits();
        let frame_size = self.exits.all.iter().map(|exit| exit.frame_size).max().unwrap_or(0);
        if frame_size == 0 {
            let is_last = |pair: &[Op]| {
                matches!((pair[0].kind, pair[1].kind), (Kind::Site(_), Kind::Return | Kind::End(Label::FUNCTION)))
            };
            self.exits.untested = self.code.ops.windows(2).any(is_last);
            if self.exits.untested || self.context.module.signature(self.function).results().is_empty() {
                self.exits.all.clear();
                return 0;
            }
        }
        for &exit in &self.exits.of_site {
            if exit > 0 && self.exits.all[exit].users == 1 {
                self.exits.all[exit].mark = None;
            }
        }
        let ty = if self.numbers_sites() { BlockType::Result(ValType::I32) } else { BlockType::Empty };
        for mark in self.exits.all.iter_mut().filter_map(|exit| exit.mark.as_mut()) {
            *mark = self.out.open(ty);
        }
        frame_size
    }

    fn plan_exits(&mut self) {
        let (code, context) = (self.code, self.context);
        let segment = self.segment(&self.layout.scopes[0].common, true);
        let mut frame_size = segment.size(context, &self.locals);
        if self.tagged.is_some() {
            frame_size += self.owner_segment().size(context, &self.locals)
                + context.abi.buffer.size_of([ValType::I32].into_iter());
        }
        self.exits.all.push(Exit {
            action: Action::Save(segment),
            parent: 0,
            frame_size,
            users: 0,
            mark: Some(Mark::default()),
        });
        self.exits.of_site = vec![0; code.sites.len()];

        let mut of_scope = vec![0; code.scopes.len()];
        let mut zeroings = FxHashMap::default();
        for (index, (scope, layout)) in code.scopes.iter().zip(&self.layout.scopes).enumerate() {
            let common = if index == 0 { 0 } else { self.add_save(&layout.common, of_scope[index]) };
            for group in &layout.groups {
                let save = self.add_save(&group.locals, common);
                for &target in &group.targets {
                    let exit = match &layout.zeroed[target] {
                        zeroed if zeroed.is_empty() => save,
                        zeroed => *zeroings
                            .entry((save, zeroed))
                            .or_insert_with(|| self.exits.add(Action::Zero(zeroed.clone()), 0, save)),
                    };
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
    }

    fn add_save(&mut self, locals: &LocalSet, parent: usize) -> usize {
        let segment = self.segment(locals, false);
        if segment.is_empty() {
            return parent;
        }
        let size = segment.size(self.context, &self.locals);
        self.exits.add(Action::Save(segment), size, parent)
    }

    fn perform(&mut self, action: &Action) {
        match action {
            Action::Save(segment) => segment.push(self.context, &mut self.locals, &mut self.out),
            Action::Zero(locals) => self.zero(locals),
        }
    }

    /// Goes after the call, which is operation `index`.
    pub fn test_for_unwind(&mut self, site: usize, index: usize) {
        if self.exits.untested {
            return;
        }
        let exits = std::mem::take(&mut self.exits.all);
        let state = self.context.abi.buffer.state;
        let number = self.numbers_sites().then_some(self.layout.site_numbers[site] as i32);
        match exits.get(self.exits.of_site[site]) {
            Some(Exit { mark: None, action, parent, .. }) => {
                self.out.code().global_get(state);
                self.out.open_if();
                self.perform(action);
                self.push_number(number);
                self.out.br(exits[*parent].mark.expect("an exit with a child has a block"));
                self.out.end();
            }
            exit => {
                self.push_number(number);
                self.out.code().global_get(state);
                self.out.br_if(exit.and_then(|exit| exit.mark).unwrap_or(self.mark(Label::FUNCTION)));
                if number.is_some() && !self.ignores_stack(self.code.ops[index + 1]) {
                    self.out.code().drop();
                }
            }
        }
        self.exits.all = exits;
    }

    fn push_number(&mut self, number: Option<i32>) {
        if let Some(number) = number {
            self.out.code().i32_const(number);
        }
    }

    /// Whether an operation leaves its block and takes nothing from the stack.
    fn ignores_stack(&self, op: Op) -> bool {
        let returns_nothing = self.context.module.signature(self.function).results().is_empty();
        match op.kind {
            Kind::Return | Kind::Branch(Label::FUNCTION) => returns_nothing,
            Kind::Branch(label) => matches!(self.code.construct(label).ty, BlockType::Empty),
            Kind::Exit => self.out.source.bytes()[op.start as usize] == opcode::UNREACHABLE,
            _ => false,
        }
    }

    /// Goes just before the function's `end`, which is operation `index`.
    pub fn close_exits(&mut self, index: usize) {
        let exits = std::mem::take(&mut self.exits.all);
        if exits.is_empty() {
            return;
        }
        if !matches!(self.code.ops[index - 1].kind, Kind::Return | Kind::Exit | Kind::Branch(_) | Kind::Table(_)) {
            self.out.locate(self.code.ops[index].start).return_();
        }
        for exit in exits.iter().rev().filter(|exit| exit.mark.is_some()) {
            self.out.end();
            self.perform(&exit.action);
            let parent = exits[exit.parent].mark.expect("an exit with a child has a block");
            if exit.mark != Some(parent) && self.out.depth(parent) > 0 {
                self.out.br(parent);
            }
        }
        if let Some(tagged) = self.tagged {
            self.owner_segment().push(self.context, &mut self.locals, &mut self.out);
            tagged.leave(&mut self.out.code());
            self.out.call(Helper::Push(ValType::I32, 1));
        }
        for &result in self.context.module.signature(self.function).results() {
            self.placeholder(result);
        }
    }

    /// The parameters for which a forwarder has no default to pass, in the order that it pops them.
    fn owner_segment(&self) -> Segment {
        let strict = self.locals.params().rev().filter(|&param| self.locals.is_strict(param));
        Segment::new(self.context, &self.locals, false, false, strict)
    }

    /// Any value of the type.
    fn placeholder(&mut self, ty: ValType) {
        let ValType::Ref(reference @ wasm_encoder::RefType { nullable: false, .. }) = ty else {
            return push_default(&mut self.out.code(), ty);
        };
        match self.locals.params().find(|&param| self.context.module.types.is_subtype(self.locals.ty(param), ty)) {
            Some(param) => self.out.get(param),
            None => self.out.late(opcode::CALL, Late::Placeholder(reference.heap_type)),
        }
    }
}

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

use wasm_encoder::{BlockType, ValType};

use super::code::{Goal, Kind, Label};
use super::emit::Emitter;
use super::local_set::LocalSet;
use super::segments::Segment;
use super::writer::Mark;
use crate::instrument::helpers::Helper;
use crate::module::push_default;

/// Saves one segment, and goes on to save the one around it.
struct Exit {
    segment: Segment,
    parent: usize,
    /// The bytes of this segment and those around it.
    frame_size: u32,
    mark: Mark,
}

#[derive(Default)]
pub struct Exits {
    /// Each comes after its parent. There are none if the function saves nothing and can just return.
    all: Vec<Exit>,
    of_site: Vec<usize>,
    /// Whether the only site is followed by a return anyway, and has nothing to save.
    untested: bool,
}

impl Emitter<'_, '_> {
    /// Whether frames have to say which site they belong to.
    pub fn numbers_sites(&self) -> bool {
        self.code.sites.len() > 1
    }

    pub fn segment(&self, locals: &LocalSet, is_outermost: bool) -> Segment {
        Segment::new(self.context, &self.locals, is_outermost && self.numbers_sites(), locals.iter())
    }

    /// Opens a block for each segment, and returns the size of the largest frame.
    pub fn open_exits(&mut self) -> u32 {
        let code = self.code;
        if code.sites.is_empty() {
            return 0;
        }
        let segment = self.segment(&self.layout.scopes[0].common, true);
        let tag_size = self.tagged.map_or(0, |_| {
            self.owner_segment().size(self.context, &self.locals)
                + self.context.abi.buffer.size_of([ValType::I32].into_iter())
        });
        let frame_size = segment.size(self.context, &self.locals) + tag_size;
        self.exits.all.push(Exit { segment, parent: 0, frame_size, mark: Mark::default() });
        self.exits.of_site = vec![0; code.sites.len()];

        let mut of_scope = vec![0; code.scopes.len()];
        for (index, (scope, layout)) in code.scopes.iter().zip(&self.layout.scopes).enumerate() {
            let common = if index == 0 { 0 } else { self.add_exit(&layout.common, of_scope[index]) };
            for group in &layout.groups {
                let exit = self.add_exit(&group.locals, common);
                for &target in &group.targets {
                    match scope.targets[target].goal {
                        Goal::Site(site) => self.exits.of_site[site] = exit,
                        Goal::Scope(inner) => of_scope[inner] = exit,
                    }
                }
            }
        }

        let frame_size = self.exits.all.iter().map(|exit| exit.frame_size).max().unwrap_or(0);
        if frame_size == 0 {
            let is_last = |pair: &[super::code::Op]| {
                matches!((pair[0].kind, pair[1].kind), (Kind::Site(_), Kind::Return | Kind::End(Label::FUNCTION)))
            };
            self.exits.untested = code.ops.windows(2).any(is_last);
            if self.exits.untested || self.context.module.signature(self.function).results().is_empty() {
                self.exits.all.clear();
            }
        }
        let ty = if self.numbers_sites() { BlockType::Result(ValType::I32) } else { BlockType::Empty };
        for exit in &mut self.exits.all {
            exit.mark = self.out.open(ty);
        }
        frame_size
    }

    fn add_exit(&mut self, locals: &LocalSet, parent: usize) -> usize {
        let segment = self.segment(locals, false);
        if segment.is_empty() {
            return parent;
        }
        let frame_size = self.exits.all[parent].frame_size + segment.size(self.context, &self.locals);
        self.exits.all.push(Exit { segment, parent, frame_size, mark: Mark::default() });
        self.exits.all.len() - 1
    }

    pub fn test_for_unwind(&mut self, site: usize) {
        if self.exits.untested {
            return;
        }
        let exit = self.exits.all.get(self.exits.of_site[site]).map_or(self.mark(Label::FUNCTION), |exit| exit.mark);
        let (depth, state) = (self.out.depth(exit), self.context.abi.buffer.state);
        if self.numbers_sites() {
            self.out.code().i32_const(self.layout.site_numbers[site] as i32).global_get(state).br_if(depth).drop();
        } else {
            self.out.code().global_get(state).br_if(depth);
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
        for (position, exit) in exits.iter().enumerate().rev() {
            self.out.end();
            exit.segment.push(self.context, &mut self.locals, &mut self.out);
            if exit.parent + 1 < position {
                self.out.br(exits[exit.parent].mark);
            }
        }
        if let Some(tagged) = self.tagged {
            self.owner_segment().push(self.context, &mut self.locals, &mut self.out);
            self.out.code().i32_const(tagged.tag);
            self.out.call(Helper::Push(ValType::I32, 1));
        }
        for &result in self.context.module.signature(self.function).results() {
            self.placeholder(result);
        }
    }

    /// The parameters for which a forwarder has no default to pass, in the order that it pops them.
    fn owner_segment(&self) -> Segment {
        let strict = self.locals.params().rev().filter(|&param| self.locals.is_strict(param));
        Segment::new(self.context, &self.locals, false, strict)
    }

    /// Any value of the type.
    fn placeholder(&mut self, ty: ValType) {
        let ValType::Ref(reference @ wasm_encoder::RefType { nullable: false, .. }) = ty else {
            return push_default(&mut self.out.code(), ty);
        };
        match self.locals.params().find(|&param| self.context.module.types.is_subtype(self.locals.ty(param), ty)) {
            Some(param) => self.out.get(param),
            None => self.out.call(Helper::Placeholder(reference.heap_type)),
        }
    }
}

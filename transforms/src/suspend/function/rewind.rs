//! The way back in: the dispatch at the start of each scope.
//!
//! ```wat
//! block $site_2  block $site_1  block $site_0     ;; the scope's early blocks
//!   (if (global.get $state) (then
//!     block $group
//!       call $pop_i32x2  local.set $context  global.set $site
//!       (br_table $site_0 $site_1 $group (global.get $site))
//!     end
//!     call $pop_i32x1  local.set $c
//!     br $site_2))
//! ```
//!
//! The site's number waits in a global. In a local it would be alive around every loop.

use std::ops::Range;

use wasm_encoder::BlockType;

use super::emit::Emitter;
use super::layout::TargetGroup;
use super::outline::{Entrance, Exception, Goal, Target, Thrown};
use crate::ir::{Form, Label, Local, Op, Opcode};

/// A run of more site numbers than this is found by a comparison, not listed in a table. Listing
/// the sites of nested scopes at every level would be quadratic.
const LONGEST_LISTED: usize = 10;
/// V8 accepts 65,520 entries in a `br_table`.
pub const LARGEST_TABLE: u32 = 50_000;

/// What a `catch_all` notes when it cannot keep what it caught.
const FOREIGN: i32 = -1;
/// What it notes when a rewind enters it in place of such an exception.
const LOST: i32 = -2;

/// Sends these site numbers to this block.
type Route = (Range<u32>, Label);

/// A group with a segment of its own: the block after which that is popped, and where its targets are.
struct Stop<'g> {
    block: Label,
    group: &'g TargetGroup,
    routes: Vec<Route>,
}

impl<'e> Emitter<'e, '_, '_> {
    /// `index` is that of the scope's first instruction.
    pub fn start_scope(&mut self, scope: usize, index: usize) {
        let this = &self.outline.scopes[scope];
        if let Entrance::Throws(owner, Thrown::OneOf { which, options }) = &this.entrance {
            self.note_caught(*owner, *which, options);
        }
        // A rewind needs no branch to a target that comes first anyway.
        let next = self.input[index..].iter().map(|instr| instr.op).find(|&op| !self.is_left_out(op));
        self.omitted = match this.targets[..] {
            [Target { resume: Some(label), .. }] if next == Some(Op::End(label)) => Some(label),
            _ => None,
        };
        if let Some(vast) = &this.vast {
            self.open_vast(scope, vast);
        }
        for &label in this.early_blocks.iter().rev().filter(|&&label| Some(label) != self.omitted) {
            self.code.push(Op::Open(label));
        }
        self.dispatch(scope);
    }

    fn dispatch(&mut self, scope: usize) {
        let (targets, layout) = (&self.outline.scopes[scope].targets, &self.layout.scopes[scope]);
        let common = self.segment(&layout.common, scope == 0);
        let tagged = self.tagged.filter(|_| scope == 0);
        if let [Target { resume: Some(label), .. }] = targets[..]
            && common.is_empty()
            && layout.cleared.is_empty()
            && tagged.is_none()
        {
            if self.omitted.is_none() {
                self.get_state();
                self.code.push(Op::BrIf(label));
            }
            return;
        }

        self.get_state();
        let rewinding = self.open_if();
        if let Some(tagged) = tagged {
            self.code.emit(|code| tagged.enter(code, !targets.is_empty()));
        }
        if let Some(vast) = &self.outline.scopes[scope].vast {
            self.pop_segment(&common);
            self.zero(&layout.cleared);
            self.dispatch_vast(scope, vast);
            self.code.push(Op::End(rewinding));
            return;
        }
        // A handler is entered by a throw, which follows a block of its own.
        let blocks: Vec<_> =
            targets.iter().map(|target| target.resume.unwrap_or_else(|| self.open_block(BlockType::Empty))).collect();
        let (routes, stops) = self.routes(scope, &blocks);

        self.pop_segment(&common);
        self.zero(&layout.cleared);
        let is_on_stack = scope == 0 && self.numbers_sites() && self.take_site_number(&routes);
        if self.omitted.is_none() {
            self.select(&routes, is_on_stack);
        }
        for Stop { block, group, routes } in stops.iter().rev() {
            self.code.push(Op::End(*block));
            self.pop_segment(&self.segment(&group.locals, false));
            self.select(routes, false);
        }
        for (target, &block) in targets.iter().zip(&blocks).rev() {
            if let Target { resume: None, goal: Goal::Scope(handler) } = *target {
                self.code.push(Op::End(block));
                self.throw_into(handler);
            }
        }
        self.code.push(Op::End(rewinding));
    }

    /// Where a rewind goes once the scope's common segment is popped. It opens a block for each stop on the way.
    fn routes(&mut self, scope: usize, blocks: &[Label]) -> (Vec<Route>, Vec<Stop<'e>>) {
        let (layout, targets) = (self.layout, &self.outline.scopes[scope].targets);
        let (mut first_routes, mut stops) = (Vec::new(), Vec::new());
        for group in &layout.scopes[scope].groups {
            let routes: Vec<_> =
                group.targets.iter().map(|&target| (layout.sites_of(targets[target].goal), blocks[target])).collect();
            if group.locals.is_empty() {
                first_routes.extend(routes);
            } else {
                let block = self.open_block(BlockType::Empty);
                first_routes.push((routes[0].0.start..routes[routes.len() - 1].0.end, block));
                stops.push(Stop { block, group, routes });
            }
        }
        (first_routes, stops)
    }

    /// Deals with the number that was just popped. Returns whether it stays on the stack, for the one table that needs it.
    fn take_site_number(&mut self, routes: &[Route]) -> bool {
        let (sites, site) = (self.outline.sites.len(), self.context.abi.site);
        match self.identity {
            Some(identity) if sites == 1 => self.code.push(Op::I32(identity)).numeric(Opcode::I32Ne).trap_if(),
            Some(identity) => {
                self.code.push(Op::I32(identity)).numeric(Opcode::I32Sub).push(Op::GlobalSet(site));
                self.code.push(Op::GlobalGet(site)).push(Op::I32(sites as i32)).numeric(Opcode::I32GeU).trap_if();
            }
            None if self.omitted.is_none() && routes.len() == sites && sites < LARGEST_TABLE as usize => return true,
            None => _ = self.code.push(Op::GlobalSet(site)),
        }
        false
    }

    /// Branches by the site's number, which is one that `routes` lists, in order and without gaps.
    fn select(&mut self, mut routes: &[Route], is_on_stack: bool) {
        while let Some((first, _)) = routes.first() {
            let ends_table =
                |(sites, _): &Route| sites.len() > LONGEST_LISTED || sites.end - first.start > LARGEST_TABLE;
            let (table, rest) =
                routes.split_at(routes.iter().position(ends_table).map_or(routes.len(), |last| last + 1));
            let ((sites, last), listed) = table.split_last().expect("a table has a route");
            routes = rest;
            if !rest.is_empty() {
                self.code
                    .push(Op::GlobalGet(self.context.abi.site))
                    .push(Op::I32(sites.end as i32))
                    .numeric(Opcode::I32LtU);
            }
            match (listed.is_empty(), rest.is_empty()) {
                (true, true) => _ = self.code.push(Op::Br(*last)),
                (true, false) => _ = self.code.push(Op::BrIf(*last)),
                (false, true) => self.table(listed, *last, is_on_stack),
                (false, false) => {
                    let in_range = self.open_if();
                    self.table(listed, *last, false);
                    self.code.push(Op::End(in_range));
                }
            }
        }
    }

    fn table(&mut self, listed: &[Route], default: Label, is_on_stack: bool) {
        if !is_on_stack {
            self.code.push(Op::GlobalGet(self.context.abi.site));
        }
        // Cranelift compiles even the smallest table to an indirect jump.
        if let [(sites, label)] = listed {
            if sites.end > 1 {
                self.code.push(Op::I32(sites.end as i32)).numeric(Opcode::I32GeU);
            }
            self.code.push(Op::BrIf(default)).push(Op::Br(*label));
            return;
        }
        // A few unused entries are shorter than a subtraction.
        let mut unused = listed[0].0.start as usize;
        if unused > 3 {
            self.code.push(Op::I32(std::mem::take(&mut unused) as i32)).numeric(Opcode::I32Sub);
        }
        let entries = listed.iter().flat_map(|(sites, label)| std::iter::repeat_n(*label, sites.len()));
        let table = self.code.add_table(std::iter::repeat_n(default, unused).chain(entries).chain([default]));
        self.code.push(Op::BrTable(table));
    }

    fn private_tag(&mut self) -> u32 {
        self.uses_private_tag = true;
        self.context.helpers.private_tag
    }

    /// At the start of a `catch_all`, rethrows and catches again to learn the tag and the payload.
    fn note_caught(&mut self, owner: Label, which: Local, options: &[Exception]) {
        let probe = self.code.open(Form::Try(None), BlockType::Empty);
        self.code.push(Op::Rethrow(owner));
        for (position, Exception { tag, payload }) in (0..).zip(options) {
            self.code.push(Op::Catch(probe, Some(*tag)));
            payload.iter().rev().for_each(|&local| _ = self.code.push(Op::Set(local)));
            self.code.push(Op::I32(position)).push(Op::Set(which));
        }
        for (tag, note) in [(Some(self.private_tag()), LOST), (None, FOREIGN)] {
            self.code.push(Op::Catch(probe, tag)).push(Op::I32(note)).push(Op::Set(which));
        }
        self.code.push(Op::End(probe));
        self.caught.insert(owner, which);
    }

    fn throw_into(&mut self, handler: usize) {
        match &self.outline.scopes[handler].entrance {
            Entrance::Throws(_, Thrown::Known(exception)) => return self.throw(exception),
            Entrance::Throws(_, Thrown::OneOf { which, options }) => {
                for (position, exception) in (0..).zip(options) {
                    self.code.push(Op::Get(*which)).push(Op::I32(position)).numeric(Opcode::I32Eq);
                    let is_it = self.open_if();
                    self.throw(exception);
                    self.code.push(Op::End(is_it));
                }
            }
            Entrance::Throws(_, Thrown::Anything) | Entrance::FallsIn | Entrance::Loop(_) => {}
        }
        let tag = self.private_tag();
        self.code.push(Op::Throw(tag));
    }

    fn throw(&mut self, exception: &Exception) {
        for &local in &exception.payload {
            self.code.push(Op::Get(local));
            self.assert_non_null(local);
        }
        self.code.push(Op::Throw(exception.tag));
    }

    /// Goes before a `rethrow`: a foreign exception does not survive a suspension.
    pub fn trap_if_lost(&mut self, owner: Label) {
        if let Some(&which) = self.caught.get(&owner) {
            self.code.push(Op::Get(which)).push(Op::I32(LOST)).numeric(Opcode::I32Eq).trap_if();
        }
    }
}

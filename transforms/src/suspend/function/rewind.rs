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

use super::code::{Entrance, Exception, Goal, Kind, Label, Target, Thrown};
use super::emit::Emitter;
use super::writer::Mark;
use crate::ir::opcode;
use crate::suspend::helpers::Late;

/// A run of more site numbers than this is found by a comparison, not listed in a table. Listing
/// the sites of nested scopes at every level would be quadratic.
const LONGEST_LISTED: usize = 10;
/// V8 accepts 65,520 entries in a `br_table`.
const LARGEST_TABLE: u32 = 50_000;

/// What a `catch_all` notes when it cannot keep what it caught.
const FOREIGN: i32 = -1;
/// What it notes when a rewind enters it in place of such an exception.
const LOST: i32 = -2;

/// Sends these site numbers to this block.
type Route = (Range<u32>, Mark);

impl Emitter<'_, '_> {
    /// `index` is the position of the scope's `Dispatch`.
    pub fn start_scope(&mut self, scope: usize, index: usize) {
        let code = self.code;
        let this = &code.scopes[scope];
        if let Entrance::Throws(Thrown::OneOf { which, options }) = &this.entrance {
            self.note_caught(which.0, options);
        }
        // A rewind needs no branch to a target that comes first anyway.
        let next = code.ops[index + 1..].iter().find(|op| op.kind != Kind::Moved).map(|op| op.kind);
        let falls_into = match this.targets[..] {
            [Target { resume: Some(label), .. }] if next == Some(Kind::End(label)) => Some(label),
            _ => None,
        };
        for &label in this.early_blocks.iter().rev().filter(|&&label| Some(label) != falls_into) {
            self.without_params(opcode::BLOCK, code.construct(label).ty);
            self.marks[label.index()] = Some(self.out.opened());
        }
        self.dispatch(scope, falls_into);
    }

    fn dispatch(&mut self, scope: usize, falls_into: Option<Label>) {
        let (targets, layout) = (&self.code.scopes[scope].targets, &self.layout.scopes[scope]);
        let common = self.segment(&layout.common, scope == 0);
        let tagged = self.tagged.filter(|_| scope == 0);
        let state = self.context.abi.buffer.state;
        if let [Target { resume: Some(label), .. }] = targets[..]
            && common.is_empty()
            && layout.cleared.is_empty()
            && tagged.is_none()
        {
            if falls_into.is_none() {
                self.out.code().global_get(state);
                self.out.br_if(self.mark(label));
            }
            return;
        }

        self.out.code().global_get(state);
        self.out.open_if();
        if let Some(tagged) = tagged {
            tagged.enter(&mut self.out.code(), !targets.is_empty());
        }
        let marks: Vec<_> = (targets.iter())
            .map(|target| match target.resume {
                Some(label) => self.marks[label.index()].unwrap_or_default(),
                None => self.out.open(BlockType::Empty),
            })
            .collect();
        let routes_of = |targets_here: &[usize], marks: &[Mark]| -> Vec<Route> {
            targets_here.iter().map(|&target| (self.layout.sites_of(targets[target].goal), marks[target])).collect()
        };
        let inner_routes: Vec<_> = layout.groups.iter().map(|group| routes_of(&group.targets, &marks)).collect();
        let mut routes = Vec::new();
        for (group, inner) in layout.groups.iter().zip(&inner_routes) {
            if group.locals.is_empty() {
                routes.extend_from_slice(inner);
            } else {
                routes.push((inner[0].0.start..inner[inner.len() - 1].0.end, self.out.open(BlockType::Empty)));
            }
        }

        common.pop(self.context, &mut self.locals, &mut self.out);
        self.zero(&layout.cleared);
        let on_stack = scope == 0 && self.numbers_sites() && falls_into.is_none() && self.reads_site_once(&routes);
        if scope == 0 && self.numbers_sites() && !on_stack {
            self.out.code().global_set(self.context.abi.site);
        }
        if falls_into.is_none() {
            self.select(&routes, on_stack);
        }
        for (group, inner) in
            layout.groups.iter().zip(&inner_routes).rev().filter(|(group, _)| !group.locals.is_empty())
        {
            self.out.end();
            self.segment(&group.locals, false).pop(self.context, &mut self.locals, &mut self.out);
            self.select(inner, false);
        }
        for target in targets.iter().rev() {
            if let Target { resume: None, goal: Goal::Scope(handler) } = *target {
                self.out.end();
                self.throw_into(handler);
            }
        }
        self.out.end();
    }

    /// Whether one table at the function's entry tells all its sites apart.
    fn reads_site_once(&self, routes: &[Route]) -> bool {
        routes.len() == self.code.sites.len() && routes.len() < LARGEST_TABLE as usize
    }

    /// Branches by the site's number, which is one that `routes` lists, in order and without gaps.
    fn select(&mut self, mut routes: &[Route], on_stack: bool) {
        let site = self.context.abi.site;
        while let Some((first, _)) = routes.first() {
            let ends_table =
                |(sites, _): &Route| sites.len() > LONGEST_LISTED || sites.end - first.start > LARGEST_TABLE;
            let (table, rest) =
                routes.split_at(routes.iter().position(ends_table).map_or(routes.len(), |last| last + 1));
            let (last, listed) = table.split_last().expect("a table has a route");
            routes = rest;
            if !rest.is_empty() {
                self.out.code().global_get(site).i32_const(last.0.end as i32).i32_lt_u();
            }
            match (listed.is_empty(), rest.is_empty()) {
                (true, true) => self.out.br(last.1),
                (true, false) => self.out.br_if(last.1),
                (false, true) => self.table(listed, last.1, on_stack),
                (false, false) => {
                    self.out.open_if();
                    self.table(listed, last.1, false);
                    self.out.end();
                }
            }
        }
    }

    fn table(&mut self, listed: &[Route], default: Mark, on_stack: bool) {
        if !on_stack {
            self.out.code().global_get(self.context.abi.site);
        }
        // Cranelift compiles even the smallest table to an indirect jump.
        if let [(sites, mark)] = listed {
            if sites.end > 1 {
                self.out.code().i32_const(sites.end as i32).i32_ge_u();
            }
            self.out.br_if(default);
            return self.out.br(*mark);
        }
        // A few unused entries are shorter than a subtraction.
        let mut unused = listed[0].0.start as usize;
        if unused > 3 {
            self.out.code().i32_const(std::mem::take(&mut unused) as i32).i32_sub();
        }
        let mut depths = vec![self.out.depth(default); unused];
        for (sites, mark) in listed {
            depths.extend(std::iter::repeat_n(self.out.depth(*mark), sites.len()));
        }
        let default = self.out.depth(default);
        self.out.code().br_table(depths, default);
    }

    /// At the start of a `catch_all`, rethrows and catches again to learn the tag and the payload.
    fn note_caught(&mut self, which: u32, options: &[Exception]) {
        self.out.code().try_(BlockType::Empty).rethrow(1);
        for (position, Exception { tag, payload }) in (0..).zip(options) {
            let mut code = self.out.code();
            code.catch(*tag);
            payload.iter().rev().for_each(|local| _ = code.local_set(local.0));
            code.i32_const(position).local_set(which);
        }
        self.out.late(opcode::CATCH, Late::PrivateTag);
        self.out.code().i32_const(LOST).local_set(which).catch_all().i32_const(FOREIGN).local_set(which).end();
    }

    fn throw_into(&mut self, handler: usize) {
        match &self.code.scopes[handler].entrance {
            Entrance::Throws(Thrown::Known(exception)) => return self.throw(exception),
            Entrance::Throws(Thrown::OneOf { which, options }) => {
                for (position, exception) in (0..).zip(options) {
                    self.out.code().local_get(which.0).i32_const(position).i32_eq();
                    self.out.open_if();
                    self.throw(exception);
                    self.out.end();
                }
            }
            Entrance::Throws(Thrown::Anything) | Entrance::FallsIn => {}
        }
        self.out.late(opcode::THROW, Late::PrivateTag);
    }

    fn throw(&mut self, exception: &Exception) {
        for &local in &exception.payload {
            self.out.get(local);
            self.assert_non_null(local);
        }
        self.out.code().throw(exception.tag);
    }

    /// Goes before a `rethrow`: a foreign exception does not survive a suspension.
    pub fn trap_if_lost(&mut self, handler: usize) {
        let scope = self.code.handlers[handler].scope.map(|scope| &self.code.scopes[scope as usize]);
        if let Some(Entrance::Throws(Thrown::OneOf { which, .. })) = scope.map(|scope| &scope.entrance) {
            self.out.code().local_get(which.0).i32_const(LOST).i32_eq().if_(BlockType::Empty).unreachable().end();
        }
    }
}

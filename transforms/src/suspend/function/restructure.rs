//! Makes every site reachable by a forward branch from the start of its scope.
//!
//! A branch can leave a block but cannot enter one. So the blocks around a site open *early*, at the
//! start of the enclosing scope, and one more early block ends just before the site:
//!
//! ```wat
//! A                            block $outer
//! block $outer                   block $resume
//!   B                              (dispatch)     ;; a rewind does `br $resume`
//!   call $may_suspend     →        A
//!   C                              B
//! end                            end
//!                                call $may_suspend
//!                                C
//!                              end
//! ```
//!
//! An `if` around a site becomes two such blocks. A loop, a `try` and a `try_table` would mean
//! something else if they opened early, so each is a scope: a target of the scope around it, with a
//! dispatch of its own. So is a legacy handler, which can only be entered by throwing.

use wasm_encoder::{BlockType, ValType};

use super::Context;
use super::code::{Code, Entrance, Exception, Form, Goal, Kind, Label, Op, Scope, Target, Thrown};
use super::decode::{Decoded, Effect};
use super::locals::{Local, Locals, Purpose};
use super::operands::{Operand, Operands};
use crate::ir::{VALIDATED, is_defaultable};

struct Frame {
    /// The height of the operand stack below the construct's parameters.
    base: usize,
    /// The scope around the construct.
    outer: usize,
    /// For a `try`, the scope of its body, from which a rewind throws to its handlers.
    body: usize,
    /// For an `if` that has become blocks: the one that ends at `else`, and the parameters.
    pending_else: Option<(Label, Vec<Operand>)>,
}

struct Restructurer<'r> {
    context: &'r Context<'r>,
    input: &'r [Op],
    effects: &'r [Effect],
    code: Code,
    operands: Operands<'r>,
    frames: Vec<Frame>,
    scope: usize,
}

type Types<'t> = &'t [wasmparser::ValType];

pub fn restructure(context: &Context, decoded: Decoded) -> Code {
    let Decoded { mut code, effects, pushed } = decoded;
    let input = std::mem::take(&mut code.ops);
    let locals = std::mem::replace(&mut code.locals, Locals::new(&[], &[]));
    let operands = Operands::new(&input, locals, context.validators);
    let frames = vec![Frame { base: 0, outer: 0, body: 0, pending_else: None }];
    let mut this = Restructurer { context, input: &input, effects: &effects, code, operands, frames, scope: 0 };
    this.operands.offset = input[0].start;
    this.start_scope(Entrance::FallsIn, Vec::new());

    let mut pushed = &pushed[..];
    for (index, (op, &effect)) in input.iter().zip(&effects).enumerate() {
        let results = pushed.split_off(..effect.pushes as usize).expect("each push has a type");
        this.operands.offset = op.start;
        match op.kind {
            Kind::Site(site) => this.site(index, site as usize, results),
            Kind::Open(label) => this.open(index, label, results),
            Kind::Else(label) => this.otherwise(index, label, results),
            Kind::Catch(handler) => this.catch(index, handler as usize, results),
            Kind::End(label) => this.end(index, label, results),
            _ => this.operands.copy(index, effect, results),
        }
    }
    Code { ops: this.operands.out, locals: this.operands.locals, ..this.code }
}

impl Restructurer<'_> {
    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect(VALIDATED)
    }

    fn start_scope(&mut self, entrance: Entrance, kept: Vec<Local>) {
        self.scope = self.code.scopes.len();
        self.code.scopes.push(Scope { entrance, early_blocks: Vec::new(), targets: Vec::new(), kept });
        self.operands.add(Kind::Dispatch(self.scope as u32));
    }

    fn end_early_block(&mut self, label: Label) {
        self.code.scopes[self.scope].early_blocks.push(label);
        self.operands.add(Kind::End(label));
    }

    /// Marks the place where a rewind for `goal` arrives. The stack must be clear.
    fn resume_here(&mut self, goal: Goal) {
        let label = self.code.add_construct(Form::Block, BlockType::Empty);
        self.end_early_block(label);
        self.code.scopes[self.scope].targets.push(Target { resume: Some(label), goal });
    }

    fn site(&mut self, index: usize, site: usize, results: Types) {
        let effect = self.effects[index];
        let height = self.operands.height();
        let call = &self.code.sites[site];
        let first_argument = height - effect.pops as usize;
        let ignored = first_argument..first_argument + if call.repeats_arguments { 0 } else { call.arguments as usize };
        if call.passes_table_entry {
            let purposes = [Purpose::TableEntry(height as u32 - 2), Purpose::Operand(height as u32 - 1)];
            let types = [height - 2, height - 1].map(|height| self.operands.type_at(height));
            let locals = [0, 1].map(|position| self.operands.locals.temporary(purposes[position], types[position]));
            self.operands.park_in(&locals);
        }
        let returning = height - self.consumed_from(index);
        self.operands.clear(returning, |height| !ignored.contains(&height));
        self.resume_here(Goal::Site(site));

        let mut reads = Vec::new();
        self.operands.bring_back(returning, |height, local| reads.push((height, local)));
        // Reading a relaxed local traps while it is null, even if the callee will ignore the value.
        reads.retain(|(height, local)| !ignored.contains(height) || self.operands.locals.is_relaxed(*local));
        self.code.sites[site].operand_sources = reads.into_iter().map(|(_, local)| local).collect();
        self.operands.copy(index, effect, results);
    }

    /// How many of the present operands the straight-line code from the site at `index` takes.
    ///
    /// Bringing them all back before the call spares parking its results to get underneath them.
    fn consumed_from(&self, index: usize) -> usize {
        let (mut consumed, mut produced) = (0, 0u32);
        for (position, (op, effect)) in self.input[index..].iter().zip(&self.effects[index..]).enumerate() {
            if position > 0 && matches!(op.kind, Kind::Site(_) | Kind::Open(_)) {
                break;
            }
            consumed += effect.pops.saturating_sub(produced);
            produced = produced.saturating_sub(effect.pops) + effect.pushes;
            if matches!(op.kind, Kind::Else(_) | Kind::Catch(_) | Kind::End(_)) {
                break;
            }
        }
        consumed as usize
    }

    fn open(&mut self, index: usize, label: Label, params: Types) {
        let effect = self.effects[index];
        let base = self.operands.height() - effect.pops as usize;
        self.frames.push(Frame { base, outer: self.scope, body: self.scope, pending_else: None });
        let construct = self.code.construct(label);
        if !construct.has_site {
            return self.operands.copy(index, effect, params);
        }
        match construct.form {
            Form::Block => self.operands.clear(usize::MAX, |_| true),
            Form::If => self.open_if(label, base),
            Form::Loop => self.open_loop(index, base, params),
            Form::Try | Form::TryTable => {
                self.operands.clear(usize::MAX, |_| true);
                self.resume_here(Goal::Scope(self.code.scopes.len()));
                self.operands.out.push(self.input[index]);
                self.start_scope(Entrance::FallsIn, Vec::new());
                self.frame().body = self.scope;
            }
        }
    }

    fn open_if(&mut self, label: Label, base: usize) {
        let condition = self.operands.height() - 1;
        if self.operands.holds_more_than(1) {
            self.operands.clear(condition, |_| false);
        }
        self.operands.fetch(1);
        self.operands.reset(condition, &[]);
        let needs_else = self.code.construct(label).has_else || condition > base;
        let skip_to = if needs_else { self.code.add_construct(Form::Block, BlockType::Empty) } else { label };
        self.operands.add(Kind::BranchUnless(skip_to));
        self.frame().pending_else = needs_else.then_some((skip_to, self.operands.snapshot(base)));
    }

    /// Branches to a loop carry its parameters, so it keeps them. They pass from locals to the same
    /// locals, which does no harm when a rewind comes through.
    fn open_loop(&mut self, index: usize, base: usize, params: Types) {
        let depth = self.frames.len() as u32;
        let types: Vec<_> = params.iter().map(|&ty| self.context.validators.value_type(ty)).collect();
        let locals = self.entrance_locals(depth, &types);
        self.operands.park_in(&locals);
        self.resume_here(Goal::Scope(self.code.scopes.len()));
        self.operands.bring_back(base, |_, _| {});
        self.operands.copy(index, self.effects[index], params);
        self.operands.park_in(&locals);
        let kept = locals.into_iter().filter(|&local| self.operands.locals.is_relaxed(local)).collect();
        self.start_scope(Entrance::FallsIn, kept);
    }

    fn entrance_locals(&mut self, depth: u32, types: &[ValType]) -> Vec<Local> {
        let local = |(position, &ty)| self.operands.locals.temporary(Purpose::Entrance { depth, position }, ty);
        (0..).zip(types).map(local).collect()
    }

    fn otherwise(&mut self, index: usize, label: Label, params: Types) {
        self.operands.fetch(self.effects[index].pops as usize);
        if !self.start_else(label) {
            let base = self.frame().base;
            self.operands.out.push(self.input[index]);
            self.operands.reset(base, params);
        }
    }

    /// Ends the first arm of an `if` that has become blocks, if that is still to do.
    fn start_else(&mut self, label: Label) -> bool {
        let base = self.frame().base;
        let Some((skip_to, params)) = self.frame().pending_else.take() else { return false };
        self.operands.add(Kind::Branch(label));
        self.end_early_block(skip_to);
        self.operands.restore(base, params);
        true
    }

    fn catch(&mut self, index: usize, handler: usize, payload: Types) {
        let &mut Frame { base, body, .. } = self.frame();
        self.operands.fetch(self.effects[index].pops as usize);
        self.operands.out.push(self.input[index]);
        self.operands.reset(base, payload);
        if !self.code.handlers[handler].has_site {
            return;
        }
        let (thrown, kept) = self.thrown(handler);
        if let Thrown::Known(exception) = &thrown {
            self.operands.park_in(&exception.payload);
        }
        let scope = self.code.scopes.len();
        self.code.scopes[body].targets.push(Target { resume: None, goal: Goal::Scope(scope) });
        self.code.handlers[handler].scope = Some(scope as u32);
        self.start_scope(Entrance::Throws(thrown), kept);
    }

    /// What a rewind throws to enter a handler, and which locals it needs for that.
    fn thrown(&mut self, handler: usize) -> (Thrown, Vec<Local>) {
        let module = self.context.module;
        let depth = self.frames.len() as u32;
        let (tag, is_rethrown) = (self.code.handlers[handler].tag, self.code.handlers[handler].is_rethrown);
        let mut exception = |tag: u32| {
            let types = module.types.signature(module.tags[tag as usize].ty).params();
            Exception { tag, payload: self.entrance_locals(depth, types) }
        };
        match tag {
            Some(tag) => {
                let exception = exception(tag);
                let matters = |local: &Local| is_rethrown || !is_defaultable(self.operands.locals.ty(*local));
                let kept = exception.payload.iter().copied().filter(matters).collect();
                (Thrown::Known(exception), kept)
            }
            None if is_rethrown => {
                let options: Vec<_> = (0..module.tags.len() as u32).map(exception).collect();
                let which = self.operands.locals.temporary(Purpose::Caught { depth }, ValType::I32);
                let kept = options.iter().flat_map(|option| &option.payload).copied().chain([which]).collect();
                (Thrown::OneOf { which, options }, kept)
            }
            None => (Thrown::Anything, Vec::new()),
        }
    }

    fn end(&mut self, index: usize, label: Label, results: Types) {
        self.operands.fetch(self.effects[index].pops as usize);
        // An `if` with parameters and no `else` passes them on as its results.
        if self.start_else(label) {
            self.operands.fetch(results.len());
        }
        let Frame { base, outer, .. } = self.frames.pop().expect(VALIDATED);
        let construct = self.code.construct(label);
        self.scope = outer;
        if construct.has_site && matches!(construct.form, Form::Block | Form::If) && label != Label::FUNCTION {
            self.code.scopes[outer].early_blocks.push(label);
        }
        self.operands.out.push(self.input[index]);
        self.operands.reset(base, results);
    }
}

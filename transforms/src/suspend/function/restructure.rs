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

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, ValType};

use super::operands::{Operand, Operands};
use super::outline::{Entrance, Exception, Goal, Outline, Scope, Target, Thrown};
use super::survey::{Handler, Survey};
use super::temporaries::{Purpose, Temporaries, is_relaxed};
use crate::ir::{Code, Construct, Form, Instr, Label, Local, Op, Opcode, VALIDATED, is_defaultable};

/// A construct that is being copied.
struct Nesting {
    /// The height of the operand stack below the construct's parameters.
    base: usize,
    /// The scope around the construct.
    outer: usize,
    /// The scope of its body. From that of a `try`, a rewind throws to its handlers.
    body: usize,
    /// For an `if` that has become blocks: the one that ends at `else`, and the parameters.
    pending_else: Option<(Label, Vec<Operand>)>,
}

struct Restructurer<'r, 'm, 'a> {
    input: &'r [Instr],
    ends: Vec<u32>,
    handlers: FxHashMap<u32, Handler>,
    has_else: Vec<bool>,
    outline: Outline,
    operands: Operands<'r, 'm, 'a>,
    open: Vec<Nesting>,
    scope: usize,
    /// Whether arguments that a rewind does not need are computed before it arrives, although that takes more code.
    parks_arguments: bool,
}

/// An early block keeps its `Open` where that was, for now. One that is added has none.
pub fn restructure(
    code: &mut Code,
    Survey { sites, echoes, has_site, has_else, ends, handlers }: Survey,
    parks_arguments: bool,
) -> (Outline, Temporaries) {
    let input = code.take();
    let open = vec![Nesting { base: 0, outer: 0, body: 0, pending_else: None }];
    let (outline, operands) = (Outline { sites, echoes, has_site, ..Outline::default() }, Operands::new(&input, code));
    let mut this =
        Restructurer { input: &input, ends, handlers, has_else, outline, operands, open, scope: 0, parks_arguments };
    this.start_scope(Entrance::FallsIn, Vec::new());

    let (mut index, mut site) = (0, 0);
    while index < input.len() {
        let next_site = this.outline.sites.get(site).map_or(usize::MAX, |site| site.at as usize);
        if this.operands.height() == 0 {
            let end = this.plain_statements(index, next_site);
            this.operands.code.instrs.extend_from_slice(&input[std::mem::replace(&mut index, end)..end]);
        }
        this.operands.origin = input[index].origin;
        match input[index].op {
            _ if index == next_site => {
                this.site(index, site);
                site += 1;
            }
            Op::Open(label) => this.open(index, label),
            Op::Else(label) => this.otherwise(index, label),
            Op::Catch(label, tag) => this.catch(index, label, tag),
            Op::End(label) => this.end(index, label),
            _ => this.operands.copy(index),
        }
        index += 1;
    }
    (this.outline, this.operands.temporaries)
}

impl Restructurer<'_, '_, '_> {
    /// From an empty stack, finds the end of the whole statements that have nothing to do with a site.
    fn plain_statements(&self, start: usize, next_site: usize) -> usize {
        let (mut index, mut height, mut end) = (start, 0, start);
        loop {
            let op = self.input[index].op;
            if index == next_site || op.ends_arm() || !op.continues() {
                return end;
            }
            let (pops, mut pushes) = self.operands.code.arity(op);
            if let Op::Open(label) = op {
                if self.outline.has_site[label.index()] {
                    return end;
                }
                (index, pushes) =
                    (self.ends[label.index()] as usize, self.operands.code.construct(label).results.into());
            }
            (index, height) = (index + 1, height - pops + pushes);
            end = if height == 0 { index } else { end };
        }
    }

    fn innermost(&mut self) -> &mut Nesting {
        self.open.last_mut().expect(VALIDATED)
    }

    fn mark(&mut self, goal: Goal) {
        self.outline.marks.push((self.operands.code.instrs.len() as u32, goal));
    }

    fn start_scope(&mut self, entrance: Entrance, kept: Vec<Local>) {
        let outer_loop = self.outline.scopes.get(self.scope).and_then(|outer| match outer.entrance {
            Entrance::Loop(_) => Some(self.scope),
            _ => outer.outer_loop,
        });
        self.scope = self.outline.scopes.len();
        let (early_blocks, targets, instrs, vast, is_in_vast) = Default::default();
        self.outline.scopes.push(Scope { entrance, early_blocks, targets, kept, outer_loop, instrs, vast, is_in_vast });
        self.mark(Goal::Scope(self.scope));
    }

    fn end_early_block(&mut self, label: Label) {
        self.outline.scopes[self.scope].early_blocks.push(label);
        self.operands.code.push(Op::End(label));
    }

    /// Marks the place where a rewind for `goal` arrives. The stack must be clear.
    fn resume_here(&mut self, goal: Goal) {
        let label = self.block_just_ended().unwrap_or_else(|| {
            let label = self.operands.code.add_construct(Form::Block, BlockType::Empty);
            self.end_early_block(label);
            label
        });
        self.outline.scopes[self.scope].targets.push(Target { resume: Some(label), goal });
    }

    /// A plain block that ends right here will do for that. It opens early, if it did not already.
    fn block_just_ended(&mut self) -> Option<Label> {
        let code = &*self.operands.code;
        let Op::End(label) = code.instrs.iter().rev().map(|instr| instr.op).find(|op| !op.is_nop())? else {
            return None;
        };
        if !matches!(code.construct(label), Construct { form: Form::Block, ty: BlockType::Empty, .. }) {
            return None;
        }
        if self.outline.has_site.get_mut(label.index()).is_some_and(|is_early| !std::mem::replace(is_early, true)) {
            self.outline.scopes[self.scope].early_blocks.push(label);
        }
        Some(label)
    }

    fn site(&mut self, index: usize, site: usize) {
        let height = self.operands.height();
        let call = &self.outline.sites[site];
        let first_argument = height - self.operands.code.arity(self.input[index].op).0;
        let ignored = first_argument..first_argument + if call.repeats_arguments { 0 } else { call.arguments as usize };
        if call.passes_table_entry {
            let purposes = [
                (height - 2, Purpose::TableEntry(height as u32 - 2)),
                (height - 1, Purpose::Operand(height as u32 - 1)),
            ];
            let locals =
                purposes.map(|(height, purpose)| self.operands.temporary(purpose, self.operands.type_at(height)));
            self.operands.park_in(&locals);
        }
        let returning = height - self.consumed_from(index, site);
        self.operands.clear(returning, |height| self.parks_arguments || !ignored.contains(&height));
        self.resume_here(Goal::Site(site));

        let mut reads = Vec::new();
        self.operands.bring_back(returning, |height, local| reads.push((height, local)));
        // Reading a relaxed local traps while it is null, even if the callee will ignore the value.
        reads.retain(|(height, local)| !ignored.contains(height) || is_relaxed(self.operands.code, *local));
        self.outline.sites[site].operand_sources = reads.into_iter().map(|(_, local)| local).collect();
        self.outline.sites[site].at = self.operands.code.instrs.len() as u32;
        self.mark(Goal::Site(site));
        self.operands.copy(index);
    }

    /// How many of the present operands the straight-line code from the site at `start` takes.
    ///
    /// Bringing them all back before the call spares parking its results to get underneath them.
    fn consumed_from(&self, start: usize, site: usize) -> usize {
        let (mut consumed, mut produced) = (0, 0usize);
        for instr in
            &self.input[start..self.outline.sites.get(site + 1).map_or(self.input.len(), |next| next.at as usize)]
        {
            if matches!(instr.op, Op::Open(_)) || consumed == self.operands.height() {
                break;
            }
            let (pops, pushes) = self.operands.code.arity(instr.op);
            consumed += pops.saturating_sub(produced);
            produced = produced.saturating_sub(pops) + pushes;
            if instr.op.ends_arm() || !instr.op.continues() {
                break;
            }
        }
        consumed
    }

    fn open(&mut self, index: usize, label: Label) {
        let instr = self.input[index];
        let base = self.operands.height() - self.operands.code.arity(instr.op).0;
        self.open.push(Nesting { base, outer: self.scope, body: self.scope, pending_else: None });
        if !self.outline.has_site[label.index()] {
            return self.operands.copy(index);
        }
        match self.operands.code.construct(label).form {
            Form::Block => {
                self.operands.clear(usize::MAX, |_| true);
                self.operands.code.instrs.push(instr);
            }
            Form::If => self.open_if(instr, label, base),
            Form::Loop => self.open_loop(index, label, base),
            Form::Try(_) | Form::TryTable(_) => {
                self.operands.clear(usize::MAX, |_| true);
                self.resume_here(Goal::Scope(self.outline.scopes.len()));
                self.operands.code.instrs.push(instr);
                self.start_scope(Entrance::FallsIn, Vec::new());
                self.innermost().body = self.scope;
            }
        }
    }

    fn open_if(&mut self, instr: Instr, label: Label, base: usize) {
        let condition = self.operands.height() - 1;
        if self.operands.holds_more_than(1) {
            self.operands.clear(condition, |_| false);
        }
        self.operands.fetch(1);
        self.operands.truncate(condition);
        let code = &mut *self.operands.code;
        let needs_else = self.has_else[label.index()] || condition > base;
        let skip_to = if needs_else { code.add_construct(Form::Block, BlockType::Empty) } else { label };
        code.constructs[label.index()].form = Form::Block;
        code.push_at(Op::Numeric(Opcode::I32Eqz), instr.origin.serving());
        code.push_at(Op::BrIf(skip_to), instr.origin.inverted()).push(instr.op);
        self.innermost().pending_else = needs_else.then_some((skip_to, self.operands.snapshot(base)));
    }

    /// Branches to a loop carry its parameters, so it keeps them. They pass from locals to the same
    /// locals, which does no harm when a rewind comes through.
    fn open_loop(&mut self, index: usize, label: Label, base: usize) {
        let (types, ty) = (&self.operands.code.module.types, self.operands.code.construct(label).ty);
        let locals = self.entrance_locals(types.block_signature(&ty).0);
        self.operands.park_in(&locals);
        self.resume_here(Goal::Scope(self.outline.scopes.len()));
        self.operands.bring_back(base, |_, _| {});
        let start = self.operands.code.instrs.len();
        self.operands.copy(index);
        self.operands.park_in(&locals);
        let kept = locals.into_iter().filter(|&local| is_relaxed(self.operands.code, local)).collect();
        self.start_scope(Entrance::Loop(label), kept);
        self.outline.scopes[self.scope].instrs.start = start;
        self.innermost().body = self.scope;
    }

    fn entrance_locals(&mut self, types: &[ValType]) -> Vec<Local> {
        let depth = self.open.len() as u32;
        (0..)
            .zip(types)
            .map(|(position, &ty)| self.operands.temporary(Purpose::Entrance { depth, position }, ty))
            .collect()
    }

    /// Puts on the output's stack the results of the arm that ends at `index`, if its end can be reached.
    fn fetch_results(&mut self, index: usize) {
        if self.input[..index].last().is_none_or(|before| before.op.continues()) {
            self.operands.fetch(self.operands.code.arity(self.input[index].op).0);
        }
    }

    fn otherwise(&mut self, index: usize, label: Label) {
        self.fetch_results(index);
        if !self.start_else(label) {
            let base = self.innermost().base;
            self.operands.end_arm(base, self.input[index]);
        }
    }

    /// Ends the first arm of an `if` that has become blocks, if that is still to do.
    fn start_else(&mut self, label: Label) -> bool {
        let base = self.innermost().base;
        let Some((skip_to, params)) = self.innermost().pending_else.take() else { return false };
        if self.operands.code.instrs.last().is_some_and(|last| last.op.continues()) {
            self.operands.add(Op::Br(label));
        }
        self.end_early_block(skip_to);
        self.operands.restore(base, params);
        true
    }

    fn catch(&mut self, index: usize, label: Label, tag: Option<u32>) {
        let &mut Nesting { base, body, .. } = self.innermost();
        self.fetch_results(index);
        self.operands.end_arm(base, self.input[index]);
        let Some(&Handler { has_site: true, is_rethrown }) = self.handlers.get(&(index as u32)) else { return };
        let (thrown, kept) = self.thrown(tag, is_rethrown);
        if let Thrown::Known(exception) = &thrown {
            self.operands.park_in(&exception.payload);
        }
        let goal = Goal::Scope(self.outline.scopes.len());
        self.outline.scopes[body].targets.push(Target { resume: None, goal });
        self.start_scope(Entrance::Throws(label, thrown), kept);
    }

    /// What a rewind throws to enter a handler, and which locals it needs for that.
    fn thrown(&mut self, tag: Option<u32>, is_rethrown: bool) -> (Thrown, Vec<Local>) {
        let module = self.operands.code.module;
        let mut exception = |tag: u32| Exception {
            tag,
            payload: self.entrance_locals(module.types.signature(module.tags[tag as usize].ty).params()),
        };
        match tag {
            Some(tag) => {
                let exception = exception(tag);
                let matters = |local: &Local| is_rethrown || !is_defaultable(self.operands.code.locals[local.index()]);
                let kept = exception.payload.iter().copied().filter(matters).collect();
                (Thrown::Known(exception), kept)
            }
            None if is_rethrown => {
                let options: Vec<_> = (0..module.tags.len() as u32).map(exception).collect();
                let which = self.operands.temporary(Purpose::Caught { depth: self.open.len() as u32 }, ValType::I32);
                let kept = options.iter().flat_map(|option| &option.payload).copied().chain([which]).collect();
                (Thrown::OneOf { which, options }, kept)
            }
            None => (Thrown::Anything, Vec::new()),
        }
    }

    fn end(&mut self, index: usize, label: Label) {
        self.fetch_results(index);
        let construct = *self.operands.code.construct(label);
        // An `if` with parameters and no `else` passes them on as its results.
        if self.start_else(label) {
            self.operands.fetch(construct.results.into());
        }
        let Nesting { base, outer, body, .. } = self.open.pop().expect(VALIDATED);
        self.scope = outer;
        match construct.form {
            _ if !self.outline.has_site[label.index()] || label == Label::FUNCTION => {}
            Form::Block => self.outline.scopes[outer].early_blocks.push(label),
            Form::Loop => self.outline.scopes[body].instrs.end = self.operands.code.instrs.len(),
            _ => {}
        }
        self.operands.end_arm(base, self.input[index]);
    }
}

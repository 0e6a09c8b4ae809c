//! Keeps the native frame of a function with a *vast* loop small, on engines that share stack slots only by position.
//!
//! V8 up to Node 20 has a simpler register allocator for huge functions. It puts the blocks in a row, and gives a value a slot
//! from its first mention there to its last. A dispatch far from its sites then costs a slot for every value at every
//! site, and so does an exit: tens of kilobytes in an interpreter. The order comes from a depth-first search that keeps
//! loops together, so *decoys*, which are branches that are never taken, can put each such edge beside its site:
//!
//! ```wat
//! loop $loop
//!   block $exit  block $gate  …
//!     (if (global.get $state) (then
//!       block $detour  …                             ;; pops the segment of the site's group
//!         (br_table $detour $site_1 … (global.get $site))
//!       end  (br_if $case_0 never)  (br $site_0)))   ;; the way to the first site of a case passes a decoy to that case
//!     …
//!   end  (br_if $loop never)  (br $error)            ;; a label outside that many cases branch to
//!   end  (call $push_i32x1 …)  (br_if $loop never)  (br $outer_exit)
//! end
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use wasm_encoder::BlockType;

use super::emit::Emitter;
use super::outline::{Entrance, Goal, Outline, Scope, Target};
use super::rewind::LARGEST_TABLE;
use crate::ir::{Code, Instr, Label, Op, Opcode};

/// In instructions. V8 changes its allocator at 8,192 values, and compiled code has fewer values than instructions.
const LEAST_LENGTH: usize = 12_000;
const LEAST_TARGETS: usize = 64;
/// Fewer branches to a label cost fewer slots than its gate would.
const LEAST_BRANCHES: u32 = 4;

pub struct Vast {
    pub label: Label,
    /// For each target that is the first in a case of the loop's largest `br_table`, the block after which that starts.
    pub cases: Vec<Option<Label>>,
    /// The labels outside the loop that get a gate.
    gated: Vec<Label>,
}

/// A vast loop that is being written.
pub struct OpenLoop {
    pub label: Label,
    scope: usize,
    /// The block that ends with the loop, by which its body passes the gates and the exits.
    past_exits: Label,
    /// The gate of each label that has one.
    gates: FxHashMap<Label, Label>,
}

/// Marks the vast loops. Each has a target for every three sites in it, so few can nest, and the work stays nearly linear.
pub fn find(code: &Code, outline: &mut Outline) {
    if code.instrs.len() < LEAST_LENGTH {
        return;
    }
    let mut sites = vec![0; outline.scopes.len()];
    for (index, scope) in outline.scopes.iter_mut().enumerate().rev() {
        let behind = |goal| if let Goal::Scope(inner) = goal { sites[inner] } else { 1 };
        sites[index] = scope.targets.iter().map(|target| behind(target.goal)).sum::<usize>();
        if let Entrance::Loop(label) = scope.entrance
            && scope.instrs.len() >= LEAST_LENGTH
            && scope.targets.len() >= LEAST_TARGETS.max(sites[index] / 3)
            && sites[index] <= LARGEST_TABLE as usize
            && code.construct(label).params == 0
        {
            let instrs = &code.instrs[scope.instrs.clone()];
            scope.vast = Some(Vast { label, cases: cases(code, instrs, scope), gated: gated(code, instrs, label) });
        }
    }
    for index in 0..outline.scopes.len() {
        let Scope { vast, outer_loop, .. } = &outline.scopes[index];
        outline.scopes[index].is_in_vast =
            vast.is_some() || outer_loop.is_some_and(|outer| outline.scopes[outer].is_in_vast);
    }
}

fn cases(code: &Code, instrs: &[Instr], scope: &Scope) -> Vec<Option<Label>> {
    let tables = instrs.iter().filter_map(|instr| if let Op::BrTable(table) = instr.op { Some(table) } else { None });
    let largest = tables.map(|table| code.table(table)).max_by_key(|labels| labels.len()).unwrap_or_default();
    let starts: FxHashSet<_> = largest.iter().copied().filter(|&label| code.label_arity(label) == 0).collect();
    let (mut cases, mut latest) = (Vec::new(), None);
    for &block in &scope.early_blocks {
        latest = starts.get(&block).copied().or(latest);
        if scope.targets.get(cases.len()).is_some_and(|target| target.resume == Some(block)) {
            cases.push(latest.take());
        }
    }
    cases
}

fn gated(code: &Code, instrs: &[Instr], own: Label) -> Vec<Label> {
    let mut branches = FxHashMap::<Label, u32>::default();
    for instr in instrs {
        match instr.op {
            Op::Br(label) | Op::BrIf(label) => *branches.entry(label).or_default() += 1,
            Op::End(label) => _ = branches.remove(&label),
            _ => {}
        }
    }
    branches.retain(|&label, &mut count| label != own && count >= LEAST_BRANCHES && code.label_arity(label) == 0);
    let mut labels = Vec::from_iter(branches.into_keys());
    labels.sort_unstable();
    labels
}

impl Emitter<'_, '_, '_> {
    /// Goes just after the loop's `loop`.
    pub fn open_vast(&mut self, scope: usize, vast: &Vast) {
        let past_exits = self.open_block(self.code.construct(vast.label).ty);
        self.open_exits_in(scope);
        let gates = vast.gated.iter().map(|&label| (label, self.open_block(BlockType::Empty))).collect();
        self.vast_loops.push(OpenLoop { label: vast.label, scope, past_exits, gates });
    }

    /// Where a branch to a label goes from here.
    pub fn through_gate(&self, label: Label) -> Label {
        self.vast_loops.last().and_then(|open| open.gates.get(&label)).copied().unwrap_or(label)
    }

    /// Goes just before the loop's `end`.
    pub fn close_vast(&mut self) {
        let OpenLoop { label, scope, past_exits, gates } = self.vast_loops.pop().expect("a vast loop is open");
        if self.is_reachable() {
            self.code.push(Op::Br(past_exits));
        }
        for &target in self.outline.scopes[scope].vast.iter().flat_map(|vast| &vast.gated).rev() {
            self.code.push(Op::End(gates[&target]));
            self.decoy_to(label);
            self.code.push(Op::Br(self.through_gate(target)));
        }
        self.close_exits_in(scope);
        self.code.push(Op::End(past_exits));
    }

    /// Cranelift sees that two reads of the state are equal, and drops the branch. Node 20's V8 does not.
    pub fn decoy_to(&mut self, label: Label) {
        self.get_state();
        self.get_state();
        self.code.numeric(Opcode::I32Ne).push(Op::BrIf(label));
    }

    /// The rest of a dispatch whose common segment is popped. Its sites are numbered in the order of the code.
    pub fn dispatch_vast(&mut self, scope: usize, vast: &Vast) {
        let (layout, targets) = (self.layout, &self.outline.scopes[scope].targets);
        let resume_of = |target: &Target| target.resume.expect("a loop has no handler");
        let mut detours = Vec::new();
        let mut onwards = Vec::from_iter(targets.iter().map(resume_of));
        for (onward, case) in onwards.iter_mut().zip(&vast.cases) {
            if let Some(case) = case.filter(|&case| case != *onward) {
                let detour = self.open_block(BlockType::Empty);
                detours.push((detour, case, std::mem::replace(onward, detour)));
            }
        }
        let popped = self.open_block(BlockType::Empty);
        let (mut stops, mut stop_of) = (Vec::new(), vec![popped; targets.len()]);
        for group in layout.scopes[scope].groups.iter().filter(|group| !group.locals.is_empty()) {
            let stop = self.open_block(BlockType::Empty);
            group.targets.iter().for_each(|&target| stop_of[target] = stop);
            stops.push((stop, &group.locals));
        }

        self.branch_by_target(scope, &stop_of);
        for &(stop, locals) in stops.iter().rev() {
            self.code.push(Op::End(stop));
            self.pop_segment(&self.segment(locals, false));
            self.code.push(Op::Br(popped));
        }
        self.code.push(Op::End(popped));
        self.branch_by_target(scope, &onwards);
        for &(detour, case, resume) in detours.iter().rev() {
            self.code.push(Op::End(detour));
            self.decoy_to(case);
            self.code.push(Op::Br(resume));
        }
    }

    /// `labels` has one for each target of the scope.
    fn branch_by_target(&mut self, scope: usize, labels: &[Label]) {
        let (layout, targets) = (self.layout, &self.outline.scopes[scope].targets);
        let entries = |(target, &label): (&Target, _)| std::iter::repeat_n(label, layout.sites_of(target.goal).len());
        let table = self.code.add_table(targets.iter().zip(labels).flat_map(entries));
        self.code.push(Op::GlobalGet(self.context.abi.site)).push(Op::I32(layout.scopes[scope].sites.start as i32));
        self.code.numeric(Opcode::I32Sub).push(Op::BrTable(table));
    }
}

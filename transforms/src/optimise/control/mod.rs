//! Removes blocks and branches that do nothing, and forms `if` and `else` from the blocks that LLVM emits.
//!
//! ```wat
//! block $done
//!   block $else
//!     (br_if $else (i32.eqz C))        (if C
//!     A  (br $done)               →      (then A)
//!   end                                  (else B))
//!   B
//! end
//! ```
//!
//! One pass copies the function, and looks at each construct as it closes. An `if` that it makes has no `end` in the
//! input: it stays open until the arm around it ends.

mod conditionals;
mod threading;
mod tight_loops;

use rustc_hash::FxHashSet;
use wasm_encoder::BlockType;

use crate::ir::{Code, Form, Instr, Label, Op, Opcode, Origin};

/// A construct that is open in the output.
#[derive(Clone, Copy)]
struct Arm {
    label: Label,
    /// The indices in the output of its `Open`, and of its `Else` with whether the first arm reached that.
    start: usize,
    otherwise: Option<(usize, bool)>,
    /// How many operands the present arm has.
    height: usize,
    /// Whether it ends with the arm around it.
    is_made: bool,
    /// Whether a `br_if` in it stays one, unless an `if` saves a branch.
    keeps_order: bool,
    /// For an `if` whose condition is constant, which has become a block: whether it is the first arm that runs.
    runs_first: Option<bool>,
}

struct Simplifier<'s, 'm, 'a> {
    code: &'s mut Code<'m, 'a>,
    shrinks: bool,
    falls_to: Vec<Option<Label>>,
    keep_order: FxHashSet<Label>,
    /// How many instructions name each label, and where in the output the first is.
    uses: Vec<u32>,
    first_use: Vec<usize>,
    /// The label that has taken over from each one that has gone.
    heirs: Vec<Label>,
    open: Vec<Arm>,
    is_reachable: bool,
    /// Whether the last branch left no other operand behind.
    left_nothing: bool,
    /// The construct that closed last, and the index of its `Open`.
    closed: (Label, usize),
    /// The length of the output when it ended in an `unreachable` that was only there to follow a construct that never ends.
    filler: Option<usize>,
}

/// Returns whether the function has become shorter.
pub fn simplify(code: &mut Code, shrinks: bool) -> bool {
    let falls_to = threading::thread(code);
    let (input, labels) = (code.take(), code.constructs.len());
    let (mut uses, mut first_use) = (vec![0; labels], vec![usize::MAX; labels]);
    for instr in &input {
        code.for_each_target(instr.op, |label| {
            uses[label.index()] += 1;
            // Only the plain branches can be given another label.
            if !matches!(instr.op, Op::Br(_) | Op::BrIf(_)) {
                first_use[label.index()] = 0;
            }
        });
    }
    let keep_order = if shrinks { FxHashSet::default() } else { tight_loops::arms_that_leave(code, &input) };
    let function = Arm {
        label: Label::FUNCTION,
        start: 0,
        otherwise: None,
        height: 0,
        is_made: false,
        keeps_order: false,
        runs_first: None,
    };
    let (heirs, closed) = ((0..labels as u32).map(Label).collect(), (Label::FUNCTION, 0));
    let mut this = Simplifier {
        code,
        shrinks,
        falls_to,
        keep_order,
        uses,
        first_use,
        heirs,
        open: vec![function],
        is_reachable: true,
        left_nothing: false,
        closed,
        filler: None,
    };
    // In unreachable code, how many constructs have opened since it began.
    let mut skipped = 0;
    for (index, &instr) in input.iter().enumerate() {
        match instr.op {
            Op::Open(_) if !this.is_reachable => skipped += 1,
            Op::End(_) if skipped > 0 => skipped -= 1,
            op if op.ends_arm() && skipped == 0 => this.end_arm(instr),
            _ if !this.is_reachable => {}
            Op::Open(label) => this.open(instr, label),
            Op::BrIf(label) if this.branch_to_if(instr, label, &input[index + 1..]) => {}
            _ => this.copy(instr),
        }
    }
    let Simplifier { code, heirs, .. } = this;
    for instr in &mut code.instrs {
        if let Op::Br(label) | Op::BrIf(label) = &mut instr.op {
            *label = heirs[label.index()];
        }
    }
    code.compact();
    code.instrs.len() < input.len()
}

impl Simplifier<'_, '_, '_> {
    fn arm(&mut self) -> &mut Arm {
        self.open.last_mut().expect("the function is open")
    }

    fn last(&self) -> Op {
        self.code.instrs.last().map_or(Op::Nop, |last| last.op)
    }

    fn copy(&mut self, instr: Instr) {
        let (pops, pushes) = self.code.arity(instr.op);
        if let Op::Br(label) | Op::BrIf(label) = instr.op {
            self.first_use[label.index()] = self.first_use[label.index()].min(self.code.instrs.len());
        }
        let arm = self.arm();
        arm.height = arm.height - pops + pushes;
        (self.left_nothing, self.is_reachable) = (arm.height == 0, instr.op.continues());
        self.code.instrs.push(instr);
    }

    /// Makes the condition on top of the stack its opposite.
    fn negate(&mut self, origin: Origin) {
        match self.last() {
            Op::Numeric(Opcode::I32Eqz) => _ = self.code.instrs.pop(),
            _ => _ = self.code.push_at(Op::Numeric(Opcode::I32Eqz), origin.serving()),
        }
    }

    fn open(&mut self, instr: Instr, label: Label) {
        let construct = *self.code.construct(label);
        self.arm().height -= self.code.arity(instr.op).0;
        let runs_first = if let (Form::If, 0, Op::I32(condition)) = (construct.form, construct.params, self.last()) {
            Some(condition != 0)
        } else {
            None
        };
        if let Some(runs_first) = runs_first {
            self.code.instrs.pop();
            (self.code.constructs[label.index()].form, self.is_reachable) = (Form::Block, runs_first);
        }
        self.open.push(Arm {
            label,
            start: self.code.instrs.len(),
            otherwise: None,
            height: construct.params.into(),
            is_made: false,
            keeps_order: self.keep_order.contains(&label),
            runs_first,
        });
        self.code.instrs.push(instr);
    }

    /// Turns a `br_if` into an `if` around the rest of its arm, where that saves a block or a branch.
    fn branch_to_if(&mut self, instr: Instr, target: Label, rest: &[Instr]) -> bool {
        let arm = *self.arm();
        let (construct, is_block) = (
            *self.code.construct(arm.label),
            self.code.construct(target).form == Form::Block && target != Label::FUNCTION,
        );
        if arm.height != 1 || construct.results > 0 || self.falls_to[arm.label.index()] != Some(target) {
            return false;
        }
        let is_first_of_own = arm.label == target
            && is_block
            && construct.params == 0
            && arm.runs_first.is_none()
            && self.first_use[target.index()] == usize::MAX;
        let skips_a_branch = matches!(rest, [Instr { op: Op::Br(_), .. }, next, ..] if next.op.ends_arm());
        if arm.keeps_order && !skips_a_branch {
            return false;
        }
        let label = if is_first_of_own {
            self.code.instrs[arm.start].op = Op::Nop;
            self.code.constructs[target.index()].form = Form::If;
            self.open.pop();
            target
        } else if (is_block && self.uses[target.index()] == 1) || skips_a_branch {
            let label = self.code.add_construct(Form::If, BlockType::Empty);
            self.arm().height = 0;
            self.falls_to.push(Some(target));
            self.uses.push(0);
            self.first_use.push(usize::MAX);
            self.heirs.push(label);
            label
        } else {
            return false;
        };
        self.uses[target.index()] -= 1;
        self.negate(instr.origin);
        self.open.push(Arm {
            label,
            start: self.code.instrs.len(),
            otherwise: None,
            height: 0,
            is_made: !is_first_of_own,
            keeps_order: arm.keeps_order,
            runs_first: None,
        });
        self.code.push_at(Op::Open(label), instr.origin.inverted());
        true
    }

    /// Removes a last instruction that only does what the end of the arm would.
    fn trim_arm(&mut self) {
        let arm = *self.arm();
        let (falls_to, construct) = (self.falls_to[arm.label.index()], *self.code.construct(arm.label));
        match self.last() {
            Op::Br(label) if self.left_nothing && falls_to == Some(label) && self.fits(label, arm.label) => {
                self.uses[label.index()] -= 1
            }
            Op::Return
                if self.left_nothing && falls_to == Some(Label::FUNCTION) && self.fits(Label::FUNCTION, arm.label) => {}
            Op::BrIf(label) if falls_to == Some(label) && construct.results == 0 => {
                self.uses[label.index()] -= 1;
                return self.code.instrs.last_mut().into_iter().for_each(|last| last.op = Op::Drop);
            }
            Op::Unreachable
                if self.filler == Some(self.code.instrs.len()) && self.left_nothing && construct.results <= 1 =>
            {
                // The construct that never ends may as well have the results of this one.
                let results = self.code.module.types.block_signature(&construct.ty).1;
                self.code.retype(self.closed.0, self.code.module.types.block_type(results));
            }
            _ => return,
        }
        self.code.instrs.pop();
        self.is_reachable = true;
    }

    /// Whether the values for a branch to `target` will do as the results of `label`.
    fn fits(&self, target: Label, label: Label) -> bool {
        (0..self.code.label_arity(target)).all(|position| {
            self.code.label_type(target, position)
                == self.code.result_type(Op::End(label), position, |_| unreachable!("its type is declared"))
        })
    }

    fn end_arm(&mut self, instr: Instr) {
        while self.arm().is_made {
            self.trim_arm();
            self.close(Origin::NONE, true);
        }
        let arm = *self.arm();
        match (instr.op, arm.runs_first) {
            (Op::Else(_), Some(false)) => (self.is_reachable, self.arm().runs_first) = (true, Some(true)),
            (Op::Else(_), Some(true)) if !self.is_reachable => {}
            (Op::Else(label), Some(true)) => {
                self.uses[label.index()] += 1;
                self.copy(Instr { op: Op::Br(label), ..instr });
            }
            (Op::End(_), _) => {
                self.is_reachable |= arm.runs_first == Some(false);
                self.trim_arm();
                self.close(instr.origin, false);
            }
            _ => {
                self.trim_arm();
                let otherwise = Some((self.code.instrs.len(), self.is_reachable));
                *self.arm() = Arm { otherwise, height: self.code.arity(instr.op).1, ..arm };
                self.code.instrs.push(instr);
                self.is_reachable = true;
            }
        }
    }

    fn close(&mut self, origin: Origin, is_last_in_arm: bool) {
        let mut arm = self.open.pop().expect("an arm is open");
        let label = arm.label;
        if label == Label::FUNCTION {
            self.code.push_at(Op::End(label), origin);
            return;
        }
        if self.code.construct(label).form == Form::If && self.simplify_if(&mut arm, origin, is_last_in_arm) {
            return;
        }
        let construct = *self.code.construct(label);
        let is_named = self.uses[label.index()] > 0;
        let inner = self.code.construct(self.closed.0);
        let has_heir = self.last() == Op::End(self.closed.0)
            && self.first_use[label.index()] > self.closed.1
            && matches!(inner.form, Form::Block | Form::If)
            && construct.results + inner.results == 0;
        if (matches!(construct.form, Form::Block | Form::Loop) && !is_named)
            || (construct.form == Form::Block && has_heir)
        {
            if is_named {
                self.heirs[label.index()] = self.closed.0;
                self.uses[self.closed.0.index()] += self.uses[label.index()];
            }
            self.code.instrs[arm.start].op = Op::Nop;
            self.code.instrs.pop_if(|last| last.op.is_nop());
            self.left_nothing &= self.arm().height == 0;
            self.arm().height += usize::from(construct.results);
            return;
        }

        let ends = match construct.form {
            Form::Loop => self.is_reachable,
            Form::If => self.is_reachable || is_named || arm.otherwise.is_none_or(|(_, first_ends)| first_ends),
            _ => true,
        };
        self.code.push_at(Op::End(label), origin);
        (self.closed, self.is_reachable) = ((label, arm.start), true);
        if ends || construct.params > 0 {
            self.arm().height += usize::from(construct.results);
        } else {
            self.code.retype(label, BlockType::Empty);
            self.copy(Instr { op: Op::Unreachable, origin: Origin::NONE });
            self.filler = Some(self.code.instrs.len());
        }
    }
}

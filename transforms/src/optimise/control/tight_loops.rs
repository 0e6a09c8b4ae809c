//! Finds where forming an `if` would slow a short loop down.
//!
//! ```wat
//! block $differ  loop $next
//!   (br_if $differ (i32.ne …))     ;; as an `if` around the rest, this is taken on every turn
//!   …  (br_if $next …)  (br $same)
//! end  end
//! ```
//!
//! Cranelift puts what follows a `br_if` right behind it, but the arm of an `if` only if that falls through to its end.

use rustc_hash::FxHashSet;

use crate::ir::{Code, Form, Instr, Label, Op};

/// In instructions. One more taken branch is negligible in a longer loop, or beside a call or an inner loop.
const LONGEST: usize = 100;

/// The constructs in such loops whose ends are not reached by falling through.
pub fn arms_that_leave(code: &Code, instrs: &[Instr]) -> FxHashSet<Label> {
    let (mut found, mut start) = (FxHashSet::default(), None);
    if !code.constructs.iter().any(|construct| construct.form == Form::Loop) {
        return found;
    }
    let left = |pair: &[Instr]| {
        if let Op::End(label) = pair[1].op { (!pair[0].op.continues()).then_some(label) } else { None }
    };
    for (index, instr) in instrs.iter().enumerate() {
        match instr.op {
            Op::Open(label) if code.construct(label).form == Form::Loop => start = Some(index),
            Op::Call(_) => start = None,
            Op::End(label) if code.construct(label).form == Form::Loop => {
                let tight = start.take().filter(|start| index - start <= LONGEST);
                found.extend(tight.into_iter().flat_map(|start| instrs[start..=index].windows(2).filter_map(left)));
            }
            _ => {}
        }
    }
    found
}

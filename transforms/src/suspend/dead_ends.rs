//! Finds the functions that never return, such as those that raise an error or abort.
//!
//! When an instrumented one does come back, it is unwinding. So its site needs no test of the state, and nothing is live after it.

use std::sync::OnceLock;

use crate::ir::{Code, FuncId, Label, Module, Op, PerFunction};

/// Few calls are followed by `unreachable`, so a function is looked at only when one asks.
pub struct DeadEnds(PerFunction<OnceLock<bool>>);

impl DeadEnds {
    pub fn new(module: &Module) -> Self {
        Self(module.functions.map(|_| OnceLock::new()))
    }

    /// The function has to be a defined one, and not yet instrumented.
    pub fn contains(&self, module: &Module, function: FuncId) -> bool {
        *self.0[function].get_or_init(|| !may_return(&Code::of(module, function)))
    }
}

fn may_return(code: &Code) -> bool {
    let (_end, instrs) = code.instrs.split_last().expect("a function has an end");
    let returns = |op| {
        let mut returns = op == Op::Return || matches!(op, Op::Call(call) if call.tail);
        code.for_each_target(op, |label| returns |= label == Label::FUNCTION);
        returns
    };
    instrs.last().is_none_or(|last| last.op.continues()) || instrs.iter().any(|instr| returns(instr.op))
}

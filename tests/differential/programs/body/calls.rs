//! Calls of every kind, and changes to the table.

use super::{Body, Dialect, Kind};

impl Body<'_> {
    pub(super) fn direct_call(&mut self, callee: usize) {
        let signature = &self.plan.functions[callee];
        self.values(&signature.params);
        self.emit(format!("call {}", self.plan.name(callee)));
        self.consume(&signature.results);
    }

    pub(super) fn call(&mut self) {
        let (plan, caller) = (self.plan, self.index.expect("`run` has no statements"));
        let callee = self.rng.usize(..plan.import() + usize::from(self.pauses));
        let signature = &plan.functions[callee];
        if plan.changes_table && self.rng.u8(..3) == 0 {
            self.replace(caller);
        }
        if plan.tail_calls && signature.results == plan.functions[caller].results && self.rng.bool() {
            self.leave(true, |body| body.transfer(callee, "return_call"));
        } else if callee > caller && self.rng.bool() {
            self.direct_call(callee);
        } else {
            self.emit("call $again if");
            self.within(Kind::Block, &[], |body| {
                body.transfer(callee, "call");
                body.consume(&signature.results);
            });
            self.emit("end");
        }
    }

    /// `instruction` is `call` or `return_call`.
    fn transfer(&mut self, callee: usize, instruction: &str) {
        let (name, address) = (self.plan.name(callee), self.plan.address);
        self.values(&self.plan.functions[callee].params);
        match self.rng.u8(..3) {
            0 => self.emit(format!("{instruction} {name}")),
            1 if self.plan.dialect == Dialect::Standard => {
                self.emit(format!("ref.func {name} {instruction}_ref $s{callee}"));
            }
            _ => {
                let other = self.twin(callee);
                self.emit(format!("{address}.const {callee} {address}.const {other}"));
                self.condition();
                self.emit(format!("select {instruction}_indirect $functions (type $s{callee})"));
            }
        }
    }

    /// Puts another function in a slot, which may be that of a call in progress.
    fn replace(&mut self, slot: usize) {
        let twin = self.twin(slot);
        let name = self.plan.name(twin);
        self.emit(format!("{}.const {slot} ref.func {name} table.set $functions", self.plan.address));
    }

    /// A function with the same signature, possibly itself.
    fn twin(&mut self, function: usize) -> usize {
        let functions = &self.plan.functions;
        let twins: Vec<_> = (0..functions.len()).filter(|&other| functions[other] == functions[function]).collect();
        twins[self.rng.usize(..twins.len())]
    }
}

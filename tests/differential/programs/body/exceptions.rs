//! Throwing and catching, in both dialects.

use super::{Body, Dialect, I32, Kind, Type, list};

impl Body<'_> {
    pub(super) fn throw(&mut self) {
        let Some(tag) = self.rng.choice(0..self.plan.tags.len()) else { return self.call() };
        let handler = self.rng.choice(self.depths(|label| label.kind == Kind::Handler));
        self.leave(false, |body| match (body.plan.dialect, handler) {
            (Dialect::Legacy, Some(depth)) if body.rng.u8(..4) > 0 => body.emit(format!("rethrow {}", depth + 1)),
            (Dialect::Standard, _) if body.rng.u8(..3) == 0 => body.emit("local.get $exception br_on_null 0 throw_ref"),
            _ if body.rng.u8(..4) == 0 => body.emit("call $raise unreachable"),
            _ if body.pauses && body.rng.bool() => {
                body.value(I32);
                body.emit("call $fail unreachable");
            }
            _ => {
                body.values(&body.plan.tags[tag]);
                body.emit(format!("throw $t{tag}"));
            }
        });
    }

    /// A `try` or a `try_table`, with `params` on the stack already.
    pub(super) fn guarded(&mut self, params: &[Type], results: &[Type]) {
        match self.plan.dialect {
            Dialect::Standard => self.try_table(params, results),
            Dialect::Legacy => self.legacy_try(params, results),
        }
    }

    /// It throws more often than other code does, so that handlers run.
    fn throwing_arm(&mut self, params: &[Type], results: &[Type]) {
        self.arm(params, results);
        if self.rng.u8(..4) > 0 {
            self.throw();
        }
    }

    fn try_table(&mut self, params: &[Type], results: &[Type]) {
        let tag = self.rng.choice(0..self.plan.tags.len()).filter(|_| self.rng.u8(..3) > 0);
        let payload = tag.map_or(&[][..], |tag| &self.plan.tags[tag]);
        let (suffix, exception) = if self.rng.bool() { ("_ref", "(result exnref)") } else { ("", "") };
        let clause = tag.map_or(format!("(catch_all{suffix} 0)"), |tag| format!("(catch{suffix} $t{tag} 0)"));
        let (param, result) = (list("param", params), list("result", results));

        self.emit(format!("block {param} {result}"));
        self.within(Kind::Block, results, |body| {
            // Whatever else is thrown may go straight to an outer label.
            let outer = body.rng.choice(body.depths(|label| label.kind != Kind::Loop && label.types.is_empty()));
            let other = outer.filter(|_| body.rng.bool()).map(|depth| format!("(catch_all {})", depth + 1));
            body.emit(format!("block {param} {} {exception}", list("result", payload)));
            body.emit(format!("try_table {param} {result} {clause} {}", other.unwrap_or_default()));
            body.within(Kind::Hidden, &[], |body| {
                body.within(Kind::Block, results, |body| body.throwing_arm(params, results));
            });
            body.emit("end br 1 end");
            if !exception.is_empty() {
                if body.rng.bool() {
                    body.statement();
                }
                body.emit("local.set $exception");
            }
            body.arm(payload, results);
        });
        self.emit("end");
    }

    fn legacy_try(&mut self, params: &[Type], results: &[Type]) {
        self.emit(format!("try {} {}", list("param", params), list("result", results)));
        self.within(Kind::Block, results, |body| body.throwing_arm(params, results));
        if self.rng.u8(..4) == 0 {
            let depth = self.rng.usize(..self.labels.len());
            return self.emit(format!("delegate {depth}"));
        }
        let tags = self.plan.tags.iter().enumerate().map(|(tag, payload)| (format!("catch $t{tag}"), &payload[..]));
        for (clause, payload) in tags.chain([("catch_all".to_owned(), &[][..])]) {
            if self.rng.u8(..3) > 0 {
                self.emit(clause);
                // Handlers come last, and would otherwise find the budget spent.
                self.budget += usize::from(self.labels.len() < 4) * 2;
                self.within(Kind::Handler, results, |body| {
                    body.arm(payload, results);
                    if body.rng.u8(..3) == 0 {
                        body.throw();
                    }
                });
            }
        }
        self.emit("end");
    }
}

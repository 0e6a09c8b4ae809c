//! Writes one random function. Statements and values nest in each other freely, so a pause may have any operands
//! beneath it and any blocks around it.

mod calls;
mod exceptions;

use fastrand::Rng;

use super::module::{Dialect, Plan};
use super::types::{I32, Type, list};

/// About how many choices that nest go into a function.
const BUDGET: std::ops::Range<usize> = 4..32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Block,
    Loop,
    /// A legacy `catch`, which `rethrow` can name.
    Handler,
    /// Where a `try_table` delivers its exception. No branch goes there.
    Hidden,
}

#[derive(Clone)]
struct Label {
    kind: Kind,
    /// What a branch to it carries.
    types: Vec<Type>,
}

pub struct Body<'a> {
    plan: &'a Plan,
    rng: &'a mut Rng,
    /// `None` for `run`.
    index: Option<usize>,
    locals: Vec<Type>,
    /// The function's own comes first.
    labels: Vec<Label>,
    budget: usize,
    pauses: bool,
    code: String,
}

impl<'a> Body<'a> {
    pub fn function(plan: &'a Plan, rng: &'a mut Rng, index: usize) -> String {
        let signature = &plan.functions[index];
        let mut body = Self::new(plan, rng, Some(index), &signature.params, &signature.results);
        body.pauses = index == 0 || body.rng.u8(..5) > 0;
        let mut declared: Vec<_> = (0..body.rng.usize(..6)).map(|_| body.any_type()).collect();
        declared.push(I32);
        for &ty in &declared {
            if ty.is_reference() || body.rng.u8(..4) > 0 {
                body.leaf(ty);
                body.emit(format!("local.set {}", body.locals.len()));
            }
            body.locals.push(ty);
        }
        while body.budget > BUDGET.start {
            body.statement();
        }
        body.sequence(&signature.results);
        let keeps_exception = plan.dialect == Dialect::Standard && !plan.tags.is_empty();
        let exception = if keeps_exception { "(local $exception exnref)" } else { "" };
        format!("(func $f{index} (type $s{index}) {} {exception}\n{})", list("local", &declared), body.code)
    }

    /// The export, which calls each function and survives its exceptions.
    pub fn run(plan: &'a Plan, rng: &'a mut Rng, prelude: &str) -> String {
        let mut body = Self::new(plan, rng, None, &[], &[I32]);
        body.budget = 0;
        body.emit(prelude);
        for function in [0].into_iter().chain(0..plan.import()) {
            let (open, close) = match plan.dialect {
                _ if plan.tags.is_empty() => ("", ""),
                Dialect::Standard => ("block try_table (catch_all 0)", "end end"),
                Dialect::Legacy => ("try", "catch_all end"),
            };
            if function == 0 || body.rng.bool() {
                body.emit(open);
                body.direct_call(function);
                body.emit(close);
            }
        }
        format!("(func $run (result i32)\n{}{}.const 0 i32.load)", body.code, plan.address)
    }

    fn new(plan: &'a Plan, rng: &'a mut Rng, index: Option<usize>, params: &[Type], results: &[Type]) -> Self {
        let labels = vec![Label { kind: Kind::Block, types: results.to_vec() }];
        let budget = rng.usize(BUDGET);
        Self { plan, rng, index, locals: params.to_vec(), labels, budget, pauses: false, code: String::new() }
    }

    fn emit(&mut self, code: impl AsRef<str>) {
        self.code.extend([code.as_ref(), "\n"]);
    }

    fn spend(&mut self) -> bool {
        self.budget.checked_sub(1).map(|left| self.budget = left).is_some()
    }

    fn any_type(&mut self) -> Type {
        self.plan.types[self.rng.usize(..self.plan.types.len())]
    }

    /// Mostly none.
    fn some_types(&mut self) -> Vec<Type> {
        (0..self.rng.usize(..5).saturating_sub(2)).map(|_| self.any_type()).collect()
    }

    fn local_of(&mut self, ty: Type) -> Option<usize> {
        self.rng.choice((0..self.locals.len()).filter(|&local| self.locals[local] == ty).collect::<Vec<_>>())
    }

    /// Pushes a value without nesting.
    fn leaf(&mut self, ty: Type) {
        let source = match (self.local_of(ty), self.rng.u8(..8)) {
            (Some(local), 0..5) => return self.emit(format!("local.get {local}")),
            (_, 0 | 5) => format!("{}.const 0 i32.load", self.plan.address),
            (_, 6) => "global.get $fuel".to_owned(),
            _ => format!("i32.const {}", self.rng.i32(..)),
        };
        self.emit(format!("{source} {}", ty.make));
    }

    /// Pushes a value.
    fn value(&mut self, ty: Type) {
        if self.rng.bool() || !self.spend() {
            return self.leaf(ty);
        }
        match (self.rng.u8(..8), self.local_of(ty)) {
            (0, Some(local)) => {
                self.value(ty);
                self.emit(format!("local.tee {local}"));
            }
            (1, _) => self.construct(&[ty]),
            (2, _) => {
                self.value(ty);
                self.statement();
            }
            (3, _) => {
                self.values(&[ty, ty]);
                self.condition();
                self.emit(format!("select (result {})", ty.name));
            }
            (4, _) => {
                let other = self.any_type();
                self.values(&[I32, other]);
                self.emit(format!("{} i32.sub {}", other.fold, ty.make));
            }
            _ => {
                self.pause();
                self.emit(ty.make);
            }
        }
    }

    fn values(&mut self, types: &[Type]) {
        types.iter().for_each(|&ty| self.value(ty));
    }

    /// Pushes an `i32`.
    fn pause(&mut self) {
        self.value(I32);
        self.emit(if self.pauses { "call $pause" } else { "i32.popcnt" });
    }

    fn condition(&mut self) {
        self.value(I32);
        self.emit("i32.popcnt i32.const 1 i32.and");
    }

    /// Pops values, into locals or into the digest.
    fn consume(&mut self, types: &[Type]) {
        for &ty in types.iter().rev() {
            match self.local_of(ty).filter(|_| self.rng.bool()) {
                Some(local) => self.emit(format!("local.set {local}")),
                None => self.emit(format!("{} call $note", ty.fold)),
            }
        }
    }

    /// Leaves the operand stack as it is.
    fn statement(&mut self) {
        if !self.spend() {
            return;
        }
        match self.rng.u8(..20) {
            0..5 => {
                self.pause();
                self.consume(&[I32]);
            }
            5..8 => {
                let ty = self.any_type();
                self.value(ty);
                self.consume(&[ty]);
            }
            8..13 => {
                let results = self.some_types();
                self.construct(&results);
                self.consume(&results);
            }
            13..15 => self.branch(),
            15..18 => self.call(),
            _ => self.throw(),
        }
    }

    fn statements(&mut self) {
        (0..self.rng.usize(..4)).for_each(|_| self.statement());
    }

    fn sequence(&mut self, results: &[Type]) {
        self.statements();
        self.values(results);
        if self.rng.u8(..4) == 0 {
            self.statement();
        }
    }

    /// The inside of a block that starts with `params` on its stack.
    fn arm(&mut self, params: &[Type], results: &[Type]) {
        if self.rng.bool() {
            self.statement();
        }
        self.consume(params);
        self.sequence(results);
    }

    fn within(&mut self, kind: Kind, types: &[Type], write: impl FnOnce(&mut Self)) {
        self.labels.push(Label { kind, types: types.to_vec() });
        write(self);
        self.labels.pop();
    }

    /// A block of any kind.
    fn construct(&mut self, results: &[Type]) {
        let params = self.some_types();
        self.values(&params);
        let ty = format!("{} {}", list("param", &params), list("result", results));
        match self.rng.u8(..10) {
            0..4 if !self.plan.tags.is_empty() => return self.guarded(&params, results),
            0 | 4 => {
                self.emit(format!("block {ty}"));
                self.within(Kind::Block, results, |body| body.arm(&params, results));
            }
            1 | 5 | 6 => {
                self.condition();
                self.emit(format!("if {ty}"));
                self.within(Kind::Block, results, |body| {
                    body.arm(&params, results);
                    if params != results || body.rng.bool() {
                        body.emit("else");
                        body.arm(&params, results);
                    }
                });
            }
            _ => {
                self.emit(format!("loop {ty}"));
                self.within(Kind::Loop, &params, |body| {
                    body.arm(&params, &params);
                    body.emit("call $again br_if 0");
                    body.arm(&params, results);
                });
            }
        }
        self.emit("end");
    }

    /// The depths of the labels that pass a test.
    fn depths(&self, test: impl Fn(&Label) -> bool) -> Vec<usize> {
        let labels = self.labels.iter().rev().enumerate();
        labels.filter(|(_, label)| label.kind != Kind::Hidden && test(label)).map(|(depth, _)| depth).collect()
    }

    /// Wraps code that does not fall through in a test, and sometimes puts dead code after it.
    fn leave(&mut self, may_repeat: bool, write: impl FnOnce(&mut Self)) {
        if may_repeat {
            self.emit("call $again")
        } else {
            self.condition()
        }
        self.emit("if");
        self.within(Kind::Block, &[], |body| {
            write(body);
            if body.rng.u8(..8) == 0 {
                body.statement();
            }
        });
        self.emit("end");
    }

    fn branch(&mut self) {
        let depth = self.rng.choice(self.depths(|_| true)).expect("the function's own label");
        let Label { kind, types } = self.labels[self.labels.len() - 1 - depth].clone();
        match self.rng.u8(..4) {
            0 | 1 => {
                self.values(&types);
                if kind == Kind::Loop {
                    self.emit("call $again")
                } else {
                    self.condition()
                }
                self.emit(format!("br_if {depth}"));
                self.consume(&types);
            }
            2 => self.leave(kind == Kind::Loop, |body| {
                body.values(&types);
                let is_outermost = depth + 2 == body.labels.len();
                body.emit(if is_outermost { "return".to_owned() } else { format!("br {}", depth + 1) });
            }),
            _ => self.leave(true, |body| {
                body.values(&types);
                body.value(I32);
                let depths = body.depths(|label| label.types == types);
                let [a, b, c] = [(); 3].map(|()| depths[body.rng.usize(..depths.len())]);
                body.emit(format!("i32.const 3 i32.rem_u br_table {a} {b} {c}"));
            }),
        }
    }
}

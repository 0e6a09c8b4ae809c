//! Turns legacy exception handling into `try_table` and `exnref`.
//!
//! ```wat
//! try $done              block $done
//!                          block $other (result exnref)
//!                            block $error (result i32)
//!                              try_table (catch $e $error) (catch_all_ref $other)
//!   (call $work)                 (call $work)
//!                              end
//!                              (br $done)
//! catch $e                   end
//!   (call $report)           (call $report)
//!                            (br $done)
//! catch_all                end
//!                          (local.set $exception)
//!   (call $clean_up)       (call $clean_up)
//!   (rethrow $done)        (throw_ref (local.get $exception))
//! end                    end
//! ```
//!
//! Only a handler that is rethrown from takes the exception, since a reference is costly to suspend with.
//!
//! A `delegate` skips the handlers between it and its label. It becomes a handler that branches to a *landing*: a
//! block followed by `throw_ref`, around the body of the construct that is to see the exception next, or of the function.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, Catch, ValType};

use crate::Error;
use crate::ir::{Code, Form, FuncId, Instr, Label, Local, Module, Op, Origin, TypeId, limits};

/// How many clauses engines allow a `try_table`.
const CLAUSES: usize = 10_000;

pub fn to_exnref(module: &mut Module) -> Result<(), Error> {
    let functions = module.functions_where(|_, uses| uses.has_legacy_try);
    let plans: FxHashMap<_, _> = module.inspect(functions.clone(), |code| plan(code)).into_iter().collect();
    let mut types = FxHashMap::default();
    for &function in &functions {
        for plan in &plans[&function] {
            within(module, function, "handlers in one `try`", plan.handlers.len(), CLAUSES)?;
            for &arrival in plan.handlers.iter().chain(&plan.landing) {
                if let Entry::Vacant(entry) = types.entry(arrival) {
                    entry.insert(arrival.block_type(module, function)?);
                }
            }
        }
    }
    if types.keys().any(|arrival| arrival.has_exception) {
        module.record_feature("reference-types");
    }
    if types.values().any(|ty| matches!(ty, BlockType::FunctionType(_))) {
        module.record_feature("multivalue");
    }
    module.rewrite(functions, |code| {
        let plans = &plans[&code.function];
        let stages = vec![Stage::default(); plans.len()];
        Translator { code, plans, types: &types, stages, ends: Vec::new(), spare_locals: Vec::new() }.translate();
        true
    });
    Ok(())
}

fn within(module: &Module, id: FuncId, what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
    if count > limit {
        return Err(Error::FunctionLimit { function: module.display_name(id), what, count, limit });
    }
    Ok(())
}

/// An added block, at whose end an exception arrives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Arrival {
    /// The type of the construct whose parameters pass through it.
    params_of: Option<TypeId>,
    /// The tag whose payload arrives.
    tag: Option<u32>,
    has_exception: bool,
}

impl Arrival {
    fn new(code: &Code, label: Label, tag: Option<u32>, has_exception: bool) -> Self {
        let params_of = match code.construct(label).ty {
            BlockType::FunctionType(ty) if code.construct(label).params > 0 => Some(TypeId(ty)),
            _ => None,
        };
        Self { params_of, tag, has_exception }
    }

    fn block_type(self, module: &mut Module, function: FuncId) -> Result<BlockType, Error> {
        let params_of = |ty: Option<TypeId>| ty.map_or(Vec::new(), |ty| module.types.signature(ty).params().to_vec());
        let params = params_of(self.params_of);
        let mut results = params_of(self.tag.map(|tag| module.tags[tag as usize].ty));
        results.extend(self.has_exception.then_some(ValType::EXNREF));
        within(module, function, "values that one handler takes", results.len(), limits::PARAMETERS)?;
        Ok(match params.is_empty() && results.len() < 2 {
            true => module.types.block_type(&results),
            false => BlockType::FunctionType(module.types.intern(&params, &results).0),
        })
    }

    fn clause(self, label: u32) -> Catch {
        match (self.tag, self.has_exception) {
            (Some(tag), false) => Catch::One { tag, label },
            (Some(tag), true) => Catch::OneRef { tag, label },
            (None, false) => Catch::All { label },
            (None, true) => Catch::AllRef { label },
        }
    }
}

/// What one construct needs.
#[derive(Clone, Default)]
struct Plan {
    handlers: Vec<Arrival>,
    /// The construct at whose landing its one handler ends.
    delegates_to: Option<Label>,
    landing: Option<Arrival>,
}

/// A plan for each label.
fn plan(code: &Code) -> Vec<Plan> {
    let mut plans = vec![Plan::default(); code.constructs.len()];
    // For each open construct, the one that first sees what its current arm throws.
    let mut catchers = vec![Label::FUNCTION; plans.len()];
    let mut open = vec![Label::FUNCTION];
    for instr in &code.instrs {
        match instr.op {
            Op::Open(label) => {
                let outer = catchers[open[open.len() - 1].index()];
                let catcher = match code.construct(label).form {
                    Form::Try(Some(target)) => catchers[target.index()],
                    form if form.catches() => label,
                    _ => outer,
                };
                // A `delegate` that skips no handler is only a block.
                if catcher != label && catcher != outer {
                    plans[label.index()].handlers.push(Arrival::new(code, label, None, true));
                    plans[label.index()].delegates_to = Some(catcher);
                    plans[catcher.index()].landing = Some(Arrival::new(code, catcher, None, true));
                }
                catchers[label.index()] = catcher;
                open.push(label);
            }
            Op::Catch(label, tag) => {
                catchers[label.index()] = catchers[open[open.len() - 2].index()];
                plans[label.index()].handlers.push(Arrival::new(code, label, tag, false));
            }
            Op::Rethrow(label) => {
                plans[label.index()].handlers.last_mut().expect("it is in a handler").has_exception = true;
            }
            Op::End(_) => _ = open.pop(),
            _ => {}
        }
    }
    plans
}

/// How far the translation of one construct has come.
#[derive(Clone, Default)]
struct Stage {
    handlers_begun: usize,
    /// Present while its body is open.
    landing: Option<Label>,
    /// Where the current handler keeps its exception.
    exception: Option<Local>,
}

struct Translator<'t, 'm, 'a> {
    code: &'t mut Code<'m, 'a>,
    plans: &'t [Plan],
    types: &'t FxHashMap<Arrival, BlockType>,
    stages: Vec<Stage>,
    /// The `End` of each open `try_table` and handler's block that was added, innermost last.
    ends: Vec<Op>,
    spare_locals: Vec<Local>,
}

impl Translator<'_, '_, '_> {
    fn translate(mut self) {
        let instrs = self.code.take();
        self.begin_body(Label::FUNCTION);
        for Instr { op, origin } in instrs {
            match op {
                Op::Open(label) => {
                    self.code.push_at(op, origin);
                    self.begin_body(label);
                }
                Op::Catch(label, _) => {
                    self.begin_handler(label, origin);
                    self.keep_exception(label);
                }
                Op::Rethrow(label) => {
                    let exception = self.stages[label.index()].exception.expect("its handler keeps it");
                    self.code.push_at(Op::Get(exception), origin.serving()).push_at(Op::ThrowRef, origin);
                }
                Op::End(label) => {
                    if let Some(catcher) = self.plans[label.index()].delegates_to {
                        self.begin_handler(label, origin.serving());
                        self.code.push(Op::Br(self.stages[catcher.index()].landing.expect("its body is open")));
                    }
                    self.end_arm(label);
                    self.code.push_at(op, origin);
                }
                _ => _ = self.code.push_at(op, origin),
            }
        }
    }

    fn begin_body(&mut self, label: Label) {
        let Plan { handlers, landing, .. } = &self.plans[label.index()];
        let construct = &mut self.code.constructs[label.index()];
        if let Form::Try(_) = construct.form {
            construct.form = Form::Block;
        }
        if !handlers.is_empty() {
            let (ty, added) = (construct.ty, handlers.len() + 1);
            self.code.emit(|code| {
                handlers.iter().rev().for_each(|handler| _ = code.block(self.types[handler]));
                code.try_table(ty, (0..).zip(handlers).map(|(at, handler)| handler.clause(at)).collect::<Vec<_>>());
                (0..added).for_each(|_| _ = code.end());
            });
            let first_end = self.code.instrs.len() - added;
            self.ends.extend(self.code.instrs.drain(first_end..).rev().map(|end| end.op));
        }
        self.stages[label.index()].landing = landing.map(|landing| self.code.open(Form::Block, self.types[&landing]));
    }

    fn end_arm(&mut self, label: Label) {
        let stage = &mut self.stages[label.index()];
        self.spare_locals.extend(stage.exception.take());
        if let Some(landing) = stage.landing.take() {
            self.leave(label);
            self.code.push(Op::End(landing)).push(Op::ThrowRef);
        }
    }

    /// Ends the arm before it, and leaves what was caught on the stack.
    fn begin_handler(&mut self, label: Label, origin: Origin) {
        self.end_arm(label);
        if self.stages[label.index()].handlers_begun == 0 {
            self.end_added(Origin::NONE);
        }
        self.leave(label);
        self.end_added(origin);
        self.stages[label.index()].handlers_begun += 1;
    }

    fn keep_exception(&mut self, label: Label) {
        let stage = &mut self.stages[label.index()];
        if self.plans[label.index()].handlers[stage.handlers_begun - 1].has_exception {
            let local = self.spare_locals.pop().unwrap_or_else(|| self.code.add_local(ValType::EXNREF));
            stage.exception = Some(local);
            self.code.push(Op::Set(local));
        }
    }

    fn end_added(&mut self, origin: Origin) {
        self.code.push_at(self.ends.pop().expect("each was opened with its `try`"), origin);
    }

    fn leave(&mut self, label: Label) {
        if self.code.instrs.last().is_some_and(|last| last.op.continues()) {
            self.code.push(Op::Br(label));
        }
    }
}

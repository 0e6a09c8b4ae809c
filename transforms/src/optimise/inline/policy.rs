//! Which of the functions that may be inlined are worth it.

use super::rules::Rules;
use super::template::Template;
use crate::analysis::{CallGraph, Control, Hint, Runtime, reach};
use crate::ir::{Call, Callee, FuncId, Instr, Module, Op, PerFunction};
use crate::optimise::OptimiseSettings;
use crate::{InlineLimits, OptLevel};

/// No instruction but `br_table` is longer.
const LONGEST_INSTRUCTION: u64 = 20;
const DEFAULT_ALWAYS: u32 = 2;
const DEFAULT_CALLER_BYTES: u32 = 400 << 10;
/// Hints and limits may double the code, or add this much to a small module. Nested ones could grow it exponentially.
const LEAST_BUDGET: i64 = 1 << 20;

/// What a function takes beside its instructions: its size, its type, its count of locals and its `end`.
const FUNCTION_BYTES: i64 = 4;
/// The least that instrumenting a function adds, and what a site adds for each argument that it must keep.
const INSTRUMENTATION_BYTES: i64 = 16;
const KEPT_ARGUMENT_BYTES: i64 = 6;

/// How one function is used.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The calls at which it may be inlined.
    calls: u32,
    /// Those of them whose own hint asks for it.
    hinted_calls: u32,
    /// Whether something else keeps it in the module.
    stays: bool,
    /// The most locals that one of its callers has.
    caller_locals: usize,
}

#[derive(PartialEq)]
pub enum Calls {
    All,
    /// Those whose own hint asks for inlining.
    Hinted,
}

pub struct Policy {
    level: OptLevel,
    limits: InlineLimits,
    usage: PerFunction<Usage>,
    always: PerFunction<bool>,
    has_variables: PerFunction<bool>,
    /// The functions that reach a blocking import or the top of the runtime by direct calls.
    blocks: PerFunction<bool>,
    /// How many bytes inlining may still add.
    budget: i64,
}

impl Policy {
    pub fn new(module: &Module, graph: &CallGraph, rules: &Rules, settings: &OptimiseSettings) -> Self {
        let blocks = |id| {
            settings.selection.as_ref().is_some_and(|selection| selection.blocking.contains(&id))
                || Control::of(module, id).and_then(Control::runtime) == Some(Runtime::Top)
        };
        Self {
            level: settings.level,
            limits: settings.inline_limits,
            usage: usage(module, rules),
            always: module.functions.ids().map(|id| rules.hint(id) == Hint::Always).collect(),
            has_variables: module.functions.ids().map(|id| settings.variables.contains_key(&id)).collect(),
            blocks: reach::reaching(module, graph, blocks),
            budget: module.bodies().map(|(_, body)| body.bytes().len() as i64).sum::<i64>().max(LEAST_BUDGET),
        }
    }

    pub fn caller_bytes(&self) -> u64 {
        self.limits.caller_bytes.unwrap_or(DEFAULT_CALLER_BYTES).into()
    }

    /// Whether something other than the calls that can be inlined keeps the function in the module.
    pub fn stays(&self, id: FuncId) -> bool {
        self.usage[id].stays
    }

    pub fn is_worth_a_look(&self, module: &Module, id: FuncId) -> bool {
        let most_bytes =
            (u64::from(self.size_limit(id)) + module.signature(id).params().len() as u64 + 1) * LONGEST_INSTRUCTION;
        let is_small = module.functions[id].body().is_some_and(|body| body.code_len() as u64 <= most_bytes);
        self.usage[id].calls > 0 && (is_small || self.usage[id].hinted_calls > 0 || self.always[id])
    }

    fn size_limit(&self, id: FuncId) -> u32 {
        // Inlining larger functions saves a few bytes each, and loses more than that in compression.
        let (flexible, one_caller) = if self.level == OptLevel::O1 { (8, 8) } else { (20, 40) };
        let limit = if self.has_one_caller(id) {
            self.limits.one_caller.unwrap_or(one_caller)
        } else {
            self.limits.flexible.unwrap_or(flexible)
        };
        limit.max(self.limits.always.unwrap_or(DEFAULT_ALWAYS))
    }

    fn has_one_caller(&self, id: FuncId) -> bool {
        matches!(self.usage[id], Usage { calls: 1, stays: false, .. })
    }

    /// Where to inline a function, if anywhere.
    pub fn choose(&mut self, id: FuncId, template: &Template) -> Option<Calls> {
        // A function with a handler is too slow to gain from it.
        if template.cost.has_handler {
            return None;
        }
        let usage = self.usage[id];
        let per_call = self.growth_per_call(id, template);
        let growth =
            per_call.saturating_mul(usage.calls.into()) - if usage.stays { 0 } else { self.saving(id, template) };
        let everywhere = self.is_wanted(id, template, growth);
        let growth = if everywhere { growth } else { per_call * i64::from(usage.hinted_calls) };
        if (!everywhere && usage.hinted_calls == 0) || growth > self.budget {
            return None;
        }
        self.budget -= growth.max(0);
        Some(if everywhere { Calls::All } else { Calls::Hinted })
    }

    fn is_wanted(&self, id: FuncId, template: &Template, growth: i64) -> bool {
        if self.always[id] || self.limits.always.is_some_and(|limit| template.cost.size <= limit.into()) {
            return true;
        }
        if template.cost.size > self.size_limit(id).into()
            || (template.cost.has_loop && !self.limits.loops && !self.has_one_caller(id))
        {
            return false;
        }
        if self.has_one_caller(id) && self.limits.one_caller.is_some() {
            return true;
        }
        // An inlined frame shows no variables, which only saving a site is worth.
        if self.has_variables[id] && !self.blocks[id] {
            return false;
        }
        let is_alone = self.has_one_caller(id) && self.level != OptLevel::O1 && !self.has_variables[id];
        let is_quicker = self.level == OptLevel::O3 && template.cost.calls == 0;
        // More sites would make a caller's frame larger, and its loops slower.
        let adds_sites = self.blocks[id] && template.cost.calls > 1;
        is_alone || is_quicker || (growth <= 0 && !adds_sites)
    }

    fn growth_per_call(&self, id: FuncId, template: &Template) -> i64 {
        let usage = self.usage[id];
        let has_long_indices = usage.caller_locals + template.cost.locals as usize * usage.calls as usize > 128;
        let call_bytes = 2 + i64::from((id.0 | 1).ilog2() / 7);
        let kept_arguments = if self.blocks[id] { template.cost.arguments as i64 * KEPT_ARGUMENT_BYTES } else { 0 };
        (template.cost.inlined_bytes + if has_long_indices { template.cost.accesses } else { 0 }) as i64
            + kept_arguments
            - call_bytes
    }

    /// What removing the function saves.
    fn saving(&self, id: FuncId, template: &Template) -> i64 {
        let instrumentation = INSTRUMENTATION_BYTES + template.cost.arguments as i64 * KEPT_ARGUMENT_BYTES;
        FUNCTION_BYTES + template.cost.bytes as i64 + if self.blocks[id] { instrumentation } else { 0 }
    }
}

fn usage(module: &Module, rules: &Rules) -> PerFunction<Usage> {
    let mut usage = module.functions.map(|_| Usage::default());
    reach::roots(module).for_each(|id| usage[id].stays = true);
    for (caller, body) in module.bodies() {
        let locals = module.signature(caller).params().len() + body.local_count();
        body.uses().references.iter().for_each(|&id| usage[id].stays = true);
        for &(call, count) in &body.uses().calls {
            let Callee::Direct(callee) = call.callee else { continue };
            let usage = &mut usage[callee];
            if call.tail || !rules.may_inline_into(caller) || !rules.keeps_lines(caller, callee) {
                usage.stays = true;
            } else {
                usage.calls += count;
                usage.caller_locals = usage.caller_locals.max(locals);
            }
        }
    }
    let hinted = module.bodies().filter(|(_, body)| Hint::is_on_any_call(body)).map(|(id, _)| id).collect();
    let hints = module.inspect(hinted, |code| {
        let hint = |&instr: &Instr| {
            if let Op::Call(Call { callee: Callee::Direct(callee), .. }) = instr.op {
                Some((callee, Hint::of_call(code, instr)))
            } else {
                None
            }
        };
        code.instrs.iter().filter_map(hint).collect::<Vec<_>>()
    });
    for (callee, hint) in hints.into_iter().flat_map(|(_, hints)| hints) {
        usage[callee].hinted_calls += u32::from(hint == Hint::Always);
        usage[callee].stays |= hint == Hint::Never;
    }
    usage
}

//! How a function's body takes the place of a call, and what that costs.
//!
//! ```wat
//! (func $wrap (param $fd i32) (param $n i32) (result i32) (local $r i32)
//!   local.get $fd         local.set $n'  ;; $fd is only passed on, so it stays on the stack
//!   local.get $n          local.get $n'
//!   call $write           call $write
//!   local.tee $r          local.tee $r'  ;; always written before it is read: needs no zero
//!   local.get $n          local.get $n'
//!   i32.add)              i32.add
//! ```
//!
//! A body that returns early, or branches to its end, goes in a block that takes the function's place as a label.
//! One with a tail call is never inlined, since that would have to leave the caller.

use wasm_encoder::BlockType;

use crate::analysis::liveness::Liveness;
use crate::ir::{Code, Form, FuncId, Label, Local, Op, Origin, is_defaultable};

pub struct Template {
    /// How many parameters stay on the stack, for the reads with which the body starts.
    forwarded: usize,
    /// For each local, whether the body mentions it apart from those reads.
    is_mentioned: Vec<bool>,
    /// The locals that must start at zero.
    zeroed: Vec<Local>,
    pub needs_block: bool,
    pub cost: Cost,
}

/// What decides whether a function is worth inlining.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Its instructions, apart from `end` and the forwarded reads. At least 1.
    pub size: u64,
    /// The bytes of its instructions in their shortest form.
    pub bytes: u64,
    /// About how many one copy takes, with the declarations of its locals.
    pub inlined_bytes: u64,
    /// How many locals one copy adds, and how often it names one.
    pub locals: u64,
    pub accesses: u64,
    pub calls: u64,
    /// How many arguments its calls take.
    pub arguments: u64,
    pub has_loop: bool,
    pub has_handler: bool,
}

impl Template {
    pub fn of(code: &Code) -> Self {
        let (mut mentions, mut cost, mut needs_block, mut returns) =
            (vec![0u64; code.locals.len()], Cost::default(), false, 0);
        for op in code.instrs.iter().map(|instr| instr.op) {
            op.local().into_iter().for_each(|local| mentions[local.index()] += 1);
            code.for_each_target(op, |label| needs_block |= label == Label::FUNCTION);
            cost.size += u64::from(!matches!(op, Op::End(_)));
            match op {
                Op::Return => returns += 1,
                Op::Call(_) => {
                    (cost.calls, cost.arguments) = (cost.calls + 1, cost.arguments + code.arity(op).0 as u64)
                }
                Op::Open(label) => {
                    cost.has_loop |= code.construct(label).form == Form::Loop;
                    cost.has_handler |= code.construct(label).form.catches();
                }
                _ => {}
            }
        }
        needs_block |= returns > 0;
        // A block cannot reach the values below it.
        let is_forwarded = |&param: &usize| {
            !needs_block && mentions[param] == 1 && code.instrs[param].op == Op::Get(Local(param as u32))
        };
        let forwarded = (0..code.params).take_while(is_forwarded).count();
        mentions[..forwarded].fill(0);

        let Liveness { on_entry, everywhere, .. } = Liveness::of(code);
        let declared = (code.params as u32..code.locals.len() as u32).map(Local);
        let zeroed: Vec<_> = declared
            .filter(|&local| {
                (on_entry.contains(local) || everywhere.contains(local)) && is_defaultable(code.locals[local.index()])
            })
            .collect();

        let moves = (code.params - forwarded + zeroed.len()) as u64;
        cost.size = (cost.size - forwarded as u64).max(1);
        cost.locals = mentions.iter().filter(|&&count| count > 0).count() as u64;
        cost.accesses = mentions.iter().sum::<u64>() + moves;
        cost.bytes = code.encode().code_len() as u64 - 1;
        cost.inlined_bytes = cost.bytes - 2 * forwarded as u64
            + 2 * (moves + zeroed.len() as u64 + cost.locals.min(1))
            + if needs_block { 3 + returns } else { 0 };
        Self { forwarded, is_mentioned: mentions.iter().map(|&count| count > 0).collect(), zeroed, needs_block, cost }
    }

    /// Counts in `count` copies of another function, in place of as many calls.
    pub fn take_in(&mut self, inner: &Self, count: u32) {
        const CALL_BYTES: u64 = 2;
        let add = |own: &mut u64, each: u64, replaced: u64| {
            *own = own
                .saturating_add(each.saturating_mul(count.into()))
                .saturating_sub(replaced * u64::from(count))
                .min(u32::MAX.into())
        };
        let (own, inner) = (&mut self.cost, &inner.cost);
        add(&mut own.size, inner.size, 1);
        add(&mut own.bytes, inner.inlined_bytes, CALL_BYTES);
        add(&mut own.inlined_bytes, inner.inlined_bytes, CALL_BYTES);
        add(&mut own.locals, inner.locals, 0);
        add(&mut own.accesses, inner.accesses, 0);
        add(&mut own.calls, inner.calls, 1);
        own.has_loop |= inner.has_loop;
        own.has_handler |= inner.has_handler;
    }

    /// Appends one copy of `callee`, for the call at `call`. Outside a loop, the locals that it adds are still zero.
    pub fn append(&self, code: &mut Code, callee: FuncId, call: Origin, is_in_loop: bool) {
        let (signature, first_local) = (code.module.signature(callee), code.locals.len() as u32);
        code.locals.extend(signature.params());
        let ty = if self.needs_block { code.module.types.block_type(signature.results()) } else { BlockType::Empty };
        let (label, start) = (code.add_construct(Form::Block, ty), code.instrs.len());
        code.append_callee(callee, label, call);
        let mut body = code.instrs.split_off(start);

        // Locals that nothing mentions take no place.
        let mut places = vec![Local(0); self.is_mentioned.len()];
        for (local, ty) in code
            .locals
            .split_off(first_local as usize)
            .into_iter()
            .enumerate()
            .filter(|&(local, _)| self.is_mentioned.get(local) == Some(&true))
        {
            places[local] = code.add_local(ty);
        }
        for param in (self.forwarded..signature.params().len()).rev() {
            code.push_at(if self.is_mentioned[param] { Op::Set(places[param]) } else { Op::Drop }, call.serving());
        }
        for local in self.zeroed.iter().filter(|_| is_in_loop).map(|local| places[local.index()]) {
            code.push_default(code.locals[local.index()]).push(Op::Set(local));
        }
        if self.needs_block {
            code.push_at(Op::Open(label), call.serving());
        } else {
            body.pop();
        }
        for mut instr in body.into_iter().skip(self.forwarded) {
            if let Some(local) = instr.op.local_mut() {
                *local = places[(local.0 - first_local) as usize];
            }
            code.push_at(if instr.op == Op::Return { Op::Br(label) } else { instr.op }, instr.origin);
        }
    }
}

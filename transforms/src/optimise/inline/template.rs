//! A function's body in the form in which it replaces a call.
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
//! A body that returns early, or branches to its end, goes in a block that takes the function's
//! place as a label, so no branch changes its depth. One with a tail call or a handler is never
//! inlined: the first would have to leave the caller, and the second is too slow to gain from it.

use std::ops::Range;

use wasm_encoder::{BlockType, ValType};

use super::scan::{Edit, Scan, Shape};
use crate::ir::{Body, BodyBuilder, FuncId, Module, Types, Uses, push_default};

/// No instruction but `br_table` is longer.
const LONGEST_INSTRUCTION: u64 = 20;
/// Keeps the work on one small function small.
const MAX_LOCALS: usize = 1000;

pub struct Template<'a> {
    body: Body<'a>,
    /// The instructions to copy, less the forwarded reads and the final `end`.
    code: Range<u32>,
    edits: Vec<(Range<u32>, Edit)>,
    /// For each local of the function, its place in `locals`, if it needs one.
    slots: Vec<Option<u32>>,
    /// The parameters that leave the stack.
    popped: Range<usize>,
    /// The slots that must start at zero.
    zeroed: Vec<u32>,
    results: Vec<ValType>,
    block: Option<BlockType>,
    /// The locals that each inlined copy adds to the caller.
    pub locals: Vec<ValType>,
    /// Its size leaves out the forwarded reads, and is at least 1.
    pub shape: Shape,
}

impl<'a> Template<'a> {
    /// Returns `None` for a function that is larger than `max_size`, or that cannot be inlined.
    pub fn of(module: &Module<'a>, id: FuncId, max_size: u32) -> Option<Self> {
        let (body, signature) = (module.functions[id].body()?, module.signature(id));
        let params = signature.params().len();
        let most_instructions = u64::from(max_size) + params as u64;
        if body.code_range().len() as u64 > (most_instructions + 1) * LONGEST_INSTRUCTION
            || body.local_count() > MAX_LOCALS
        {
            return None;
        }
        let types = [signature.params(), &body.locals()].concat();
        let mut scan = Scan::of(module, body, params, types.len(), most_instructions)?;
        // A block cannot reach the values below it.
        let forwardable = if scan.needs_block { 0 } else { scan.leading_reads };
        let forwarded = scan.mentions[..forwardable].iter().take_while(|&&mentions| mentions == 1).count();
        let start = scan.edits.drain(..forwarded).next_back().map_or(body.code_range().start, |(range, _)| range.end);

        let (mut locals, mut slots, mut zeroed) = (Vec::new(), vec![None; types.len()], Vec::new());
        for local in (forwarded..types.len()).filter(|&local| scan.mentions[local] > 0) {
            slots[local] = Some(locals.len() as u32);
            zeroed.extend(slots[local].filter(|_| local >= params && scan.reads_initial[local]));
            locals.push(types[local]);
        }
        let size = (scan.shape.size - forwarded as u32).max(1);
        (size <= max_size).then(|| Self {
            body: body.clone(),
            code: start..body.code_range().end - 1,
            edits: scan.edits,
            slots,
            popped: forwarded..params,
            zeroed,
            results: signature.results().to_vec(),
            block: scan.needs_block.then_some(BlockType::Empty),
            locals,
            shape: Shape { size, ..scan.shape },
        })
    }

    /// Gives the block its results. That may add a type, so it waits until the template is sure to be used.
    pub fn declare_block_type(&mut self, types: &mut Types) {
        self.block = self.block.map(|_| match self.results[..] {
            [] => BlockType::Empty,
            [result] => BlockType::Result(result),
            _ => BlockType::FunctionType(types.intern(&[], &self.results).0),
        });
    }

    /// About how many bytes one copy takes, with the declarations of its locals.
    pub fn inlined_bytes(&self, has_long_indices: bool) -> usize {
        let accesses = self.popped.len() + self.zeroed.len();
        let returns = self.edits.iter().filter(|(_, edit)| matches!(edit, Edit::Return { .. })).count();
        let longer_indices = if has_long_indices { accesses + self.edits.len() - returns } else { 0 };
        let declarations = self.locals.chunk_by(|a, b| a == b).count();
        let block = if self.block.is_some() { 3 + returns } else { 0 };
        self.shape.bytes - 2 * self.popped.start
            + 2 * (accesses + self.zeroed.len() + declarations)
            + longer_indices
            + block
    }

    pub fn record_uses(&self, uses: &mut Uses) {
        self.body.instructions().for_each(|(operator, _)| uses.record(&operator));
    }

    /// Writes one copy, whose locals start at index `base`. Outside a loop, those are still zero.
    pub fn emit(&self, builder: &mut BodyBuilder<'a>, base: u32, in_loop: bool) {
        for &slot in self.slots[self.popped.clone()].iter().rev() {
            match slot {
                Some(slot) => _ = builder.code().local_set(base + slot),
                None => _ = builder.code().drop(),
            }
        }
        for &slot in self.zeroed.iter().filter(|_| in_loop) {
            push_default(&mut builder.code(), self.locals[slot as usize]);
            builder.code().local_set(base + slot);
        }
        if let Some(ty) = self.block {
            builder.code().block(ty);
        }
        let index = |local: u32| base + self.slots[local as usize].expect("a local that is mentioned has a slot");
        let mut copied = self.code.start;
        for (range, edit) in &self.edits {
            builder.copy(&self.body, copied..range.start);
            let mut code = builder.replace(&self.body, range.start);
            match *edit {
                Edit::Get(local) => code.local_get(index(local)),
                Edit::Set(local) => code.local_set(index(local)),
                Edit::Tee(local) => code.local_tee(index(local)),
                Edit::Return { depth } => code.br(depth),
            };
            copied = range.end;
        }
        builder.copy(&self.body, copied..self.code.end);
        if self.block.is_some() {
            builder.code().end();
        }
    }
}

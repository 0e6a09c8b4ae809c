//! One pass over a small body, which finds all that inlining it depends on.

use std::ops::Range;

use wasm_encoder::{Encode, Instruction};
use wasmparser::Operator;

use crate::ir::shortest::may_be_padded;
use crate::ir::{Body, Call, Module, VALIDATED, branch_targets};

/// An instruction that cannot be copied as it is.
#[derive(Clone, Copy)]
pub enum Edit {
    Get(u32),
    Set(u32),
    Tee(u32),
    Return { depth: u32 },
}

/// What a pass over a body finds.
#[derive(Default)]
pub struct Scan {
    pub edits: Vec<(Range<u32>, Edit)>,
    /// For each local, how often it is mentioned.
    pub mentions: Vec<u32>,
    /// For each local, whether it may be read before it is written.
    pub reads_initial: Vec<bool>,
    /// How many parameters the first instructions read, in order.
    pub leading_reads: usize,
    pub needs_block: bool,
    pub shape: Shape,
}

/// What decides whether a function is worth inlining.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// Its instructions, apart from `end`.
    pub size: u32,
    /// The bytes of its instructions in their shortest form, without the final `end`.
    pub bytes: usize,
    pub calls: u32,
    /// How many arguments its calls take.
    pub arguments: usize,
    pub has_loop: bool,
    pub uses_globals: bool,
}

impl Scan {
    /// Gives up on a body with a handler, a tail call or too many instructions.
    pub fn of(module: &Module, body: &Body, params: usize, locals: usize, most_instructions: u64) -> Option<Self> {
        let mut scan = Self { mentions: vec![0; locals], reads_initial: vec![false; locals], ..Self::default() };
        let mut written = Written { is_written: vec![false; locals], ..Written::default() };
        let code_end = body.code_range().end;
        for (position, (operator, range)) in body.instructions().enumerate().filter(|(_, (_, at))| at.end < code_end) {
            let depth = written.marks.len() as u32;
            let edit = match operator {
                Operator::Try { .. } | Operator::TryTable { .. } => return None,
                Operator::LocalGet { local_index } => {
                    scan.reads_initial[local_index as usize] |= !written.is_written[local_index as usize];
                    let leads = position == scan.leading_reads && position == local_index as usize && position < params;
                    scan.leading_reads += usize::from(leads);
                    Some(Edit::Get(local_index))
                }
                Operator::LocalSet { local_index } => Some(Edit::Set(local_index)),
                Operator::LocalTee { local_index } => Some(Edit::Tee(local_index)),
                Operator::Return => Some(Edit::Return { depth }),
                _ => None,
            };
            if let Some(Edit::Get(local) | Edit::Set(local) | Edit::Tee(local)) = edit {
                scan.mentions[local as usize] += 1;
            }
            scan.edits.extend(edit.map(|edit| (range.clone(), edit)));
            if let Some(call) = Call::of(&operator) {
                if call.tail {
                    return None;
                }
                scan.shape.calls += 1;
                scan.shape.arguments += module.types.signature(module.callee_type(call.callee)).params().len();
            }
            scan.needs_block |= operator == Operator::Return || branch_targets(&operator).contains(&depth);
            scan.shape.has_loop |= matches!(operator, Operator::Loop { .. });
            scan.shape.uses_globals |= matches!(operator, Operator::GlobalGet { .. } | Operator::GlobalSet { .. });
            scan.shape.size += u32::from(operator != Operator::End);
            if u64::from(scan.shape.size) > most_instructions {
                return None;
            }
            written.follow(&operator);
            scan.shape.bytes += shortest_len(operator, &body.bytes()[range.start as usize..range.end as usize]);
        }
        Some(scan)
    }
}

fn shortest_len(operator: Operator, bytes: &[u8]) -> usize {
    if !may_be_padded(bytes) {
        return bytes.len();
    }
    let mut shortest = Vec::new();
    Instruction::try_from(operator).expect(VALIDATED).encode(&mut shortest);
    shortest.len()
}

/// The locals that are sure to have been written: a write counts until its block ends.
///
/// Validation has the same rule for locals without a default value, so those never need a zero.
#[derive(Default)]
struct Written {
    is_written: Vec<bool>,
    order: Vec<u32>,
    /// For each open block, the length of `order` at its start.
    marks: Vec<usize>,
}

impl Written {
    fn follow(&mut self, operator: &Operator) {
        match *operator {
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                let was_written = std::mem::replace(&mut self.is_written[local_index as usize], true);
                self.order.extend((!was_written).then_some(local_index));
            }
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => self.marks.push(self.order.len()),
            Operator::Else | Operator::End => {
                let mark = self.marks.pop().expect(VALIDATED);
                self.order.drain(mark..).for_each(|local| self.is_written[local as usize] = false);
                self.marks.extend((*operator == Operator::Else).then_some(mark));
            }
            _ => {}
        }
    }
}

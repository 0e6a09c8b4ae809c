//! Finds which instructions produce which operands: forwards with a [`Stack`], or backwards from one use.

use super::{Code, Op};

/// What a pass knows of each value on the operand stack, as it walks through a function.
pub struct Stack<T> {
    values: Vec<T>,
    /// The height at which the innermost construct's operands start, and the same for those around it.
    base: usize,
    outer_bases: Vec<usize>,
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self { values: Vec::new(), base: 0, outer_bases: Vec::new() }
    }
}

impl<T: Clone> Stack<T> {
    pub fn height(&self) -> usize {
        self.values.len()
    }

    /// How many operands the innermost construct has.
    pub fn in_arm(&self) -> usize {
        self.values.len() - self.base
    }

    /// The operands of the instruction that comes next. There are none where it cannot be reached.
    #[inline]
    pub fn operands(&self, code: &Code, op: Op) -> &[T] {
        &self.values[self.values.len().saturating_sub(code.arity(op).0).max(self.base)..]
    }

    /// The values below the top `count`.
    pub fn beneath(&self, count: usize) -> &[T] {
        &self.values[..self.values.len() - count]
    }

    pub fn top_mut(&mut self, count: usize) -> &mut [T] {
        let first = self.values.len() - count;
        &mut self.values[first..]
    }

    /// Moves past an instruction, each of whose results is `result`.
    #[inline]
    pub fn step(&mut self, code: &Code, op: Op, result: T) {
        let (pops, pushes) = code.arity(op);
        self.values.truncate(if op.ends_arm() || !op.continues() { self.base } else { self.values.len() - pops });
        match op {
            Op::Open(_) => self.outer_bases.push(std::mem::replace(&mut self.base, self.values.len())),
            Op::End(_) => self.base = self.outer_bases.pop().unwrap_or(0),
            _ => {}
        }
        (0..pushes).for_each(|_| self.values.push(result.clone()));
    }
}

impl Code<'_, '_> {
    /// Where the code starts that computes the one value on top of the stack before instruction `end`.
    ///
    /// It is self-contained, holds no control flow, and has at most `longest` instructions. It may hold statements.
    #[inline]
    pub fn expression_before(&self, end: usize, longest: usize) -> Option<usize> {
        let mut wanted = 1usize;
        for at in (end.saturating_sub(longest)..end).rev() {
            let op = self.instrs[at].op;
            if matches!(op, Op::Open(_) | Op::BrIf(_) | Op::BrOn(..)) || op.ends_arm() || !op.continues() {
                return None;
            }
            let (pops, pushes) = self.arity(op);
            wanted = wanted.checked_sub(pushes)? + pops;
            if wanted == 0 {
                return Some(at);
            }
        }
        None
    }
}

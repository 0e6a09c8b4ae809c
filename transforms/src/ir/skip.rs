//! Steps over instructions without decoding them.

use std::ops::Range;

use wasmparser::{BinaryReader, FrameKind, FrameStack, VisitOperator, VisitSimdOperator};

use super::{Body, FuncId, VALIDATED, byte, index_at};

impl Body<'_> {
    /// Finds where instructions end, at a fraction of the cost of decoding them.
    pub(super) fn instruction_ranges(&self) -> impl Iterator<Item = Range<u32>> {
        let (bytes, mut rest) = (self.bytes(), self.code_range());
        std::iter::from_fn(move || {
            let start = rest.clone().next()?;
            rest.start += instruction_len(&bytes[start as usize..]) as u32;
            Some(start..rest.start)
        })
    }

    /// The bytes with the target of each direct call set to 0, and those targets.
    pub fn without_call_targets(&self) -> (Vec<u8>, Vec<FuncId>) {
        let (mut outline, mut targets) = (self.bytes().to_vec(), Vec::new());
        for range in self.instruction_ranges() {
            if let [byte::CALL | byte::RETURN_CALL, target @ ..] =
                &mut outline[range.start as usize..range.end as usize]
            {
                targets.push(FuncId(index_at(target)));
                target.iter_mut().for_each(|byte| *byte &= 0x80);
            }
        }
        (outline, targets)
    }
}

#[inline]
pub fn instruction_len(bytes: &[u8]) -> usize {
    common_len(bytes).unwrap_or_else(|| any_len(bytes))
}

/// How to find the last byte of an instruction, as masks over its first eight.
#[derive(Clone, Copy)]
struct Extent {
    /// The continuation bits of the bytes that a final LEB128 may take.
    number: u64,
    /// Marks the opcode as the last byte.
    bare: u64,
    /// Bits that must be clear for the extent to apply.
    unusual: u64,
}

/// The extents of the opcodes that make up most of any program.
static EXTENTS: [Extent; 256] = {
    const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
    let mut extents = [Extent { number: 0, bare: 0, unusual: 0 }; 256];
    let mut opcode = 0;
    while opcode < extents.len() {
        let extent = &mut extents[opcode];
        match opcode {
            // end, return, drop, select, and the numeric instructions
            0x0b | 0x0f | 0x1a | 0x1b | 0x45..=0xc4 => extent.bare = 0x80,
            // br, br_if, call, locals, globals and integer constants
            0x0c | 0x0d | 0x10 | 0x20..=0x24 | 0x41 | 0x42 => extent.number = HIGH_BITS << 8,
            // block, loop and if, without a result
            0x02..=0x04 => (extent.number, extent.unusual) = (HIGH_BITS << 8, 0x2000),
            // loads and stores, when the alignment is one byte and names no memory
            0x28..=0x3e => (extent.number, extent.unusual) = (HIGH_BITS << 16, 0xc000),
            _ => {}
        }
        opcode += 1;
    }
    extents
};

/// The length of the first instruction, if it is a common one. Opcodes follow each other so
/// unpredictably that avoiding a branch on them makes this several times as fast as a decoder.
#[inline]
fn common_len(bytes: &[u8]) -> Option<usize> {
    let word = u64::from_le_bytes(*bytes.first_chunk()?);
    let extent = EXTENTS[usize::from(word as u8)];
    let last_bytes = !word & extent.number | extent.bare;
    (last_bytes != 0 && word & extent.unusual == 0).then(|| last_bytes.trailing_zeros() as usize / 8 + 1)
}

fn any_len(bytes: &[u8]) -> usize {
    let mut reader = BinaryReader::new(bytes, 0);
    // The reader only asks for the enclosing construct to check `else` and the legacy handlers.
    let mut skip = Skip(if bytes[0] == byte::ELSE { FrameKind::If } else { FrameKind::LegacyTry });
    reader.visit_operator(&mut skip).expect(VALIDATED);
    reader.current_position()
}

struct Skip(FrameKind);

macro_rules! ignore_operators {
    ($(@$proposal:ident $op:ident $({ $($field:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
        $(fn $visit(&mut self $($(, _: $ty)*)?) {})*
    };
}

impl<'a> VisitOperator<'a> for Skip {
    type Output = ();

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = ()>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(ignore_operators);
}

impl VisitSimdOperator<'_> for Skip {
    wasmparser::for_each_visit_simd_operator!(ignore_operators);
}

impl FrameStack for Skip {
    fn current_frame(&self) -> Option<FrameKind> {
        Some(self.0)
    }
}

//! Finds the numbers that a linker pads to five bytes so that it can patch them in place.

use std::ops::Range;

use super::{Body, Module, byte};

const PADDED_CALL_BYTES: usize = 6;

/// Whether instructions may hold a padded LEB128, which ends in a byte that only extends the sign.
#[inline]
pub fn may_be_padded(code: &[u8]) -> bool {
    let pairs = code.iter().zip(code.get(1..).unwrap_or_default());
    pairs.fold(false, |found, (&byte, &next)| found | ((byte >= 0x80) & ((next == 0x00) | (next == 0x7f))))
}

/// Finds the instructions that may be padded, asked in order. Looking far ahead at once is quicker than looking at each.
pub struct Suspects<'b> {
    bytes: &'b [u8],
    /// The offset of the last byte of the next suspect pair.
    next: u32,
}

impl<'b> Suspects<'b> {
    const STRIDE: usize = 32;

    pub fn new(bytes: &'b [u8], from: u32) -> Self {
        let mut suspects = Self { bytes, next: 0 };
        suspects.search(from);
        suspects
    }

    #[inline]
    pub fn any_in(&mut self, range: &Range<u32>) -> bool {
        if self.next >= range.end {
            return false;
        }
        if self.next <= range.start {
            self.search(range.start);
        }
        self.next < range.end
    }

    fn search(&mut self, from: u32) {
        let mut rest = &self.bytes[from as usize..];
        while rest.first_chunk::<{ Suspects::STRIDE + 1 }>().is_some_and(|chunk| !may_be_padded(chunk)) {
            rest = &rest[Self::STRIDE..];
        }
        let found = rest.windows(2).position(may_be_padded);
        self.next = found.map_or(u32::MAX, |first| (self.bytes.len() - rest.len() + first + 1) as u32);
    }
}

/// Whether the module has calls and none is padded, which shows that a tool has re-encoded it since linking.
pub fn has_short_calls(module: &Module) -> bool {
    let longest_call = |body: &Body| {
        let calls = body.instruction_ranges().filter(|range| body.bytes()[range.start as usize] == byte::CALL);
        calls.map(|range| range.len()).max()
    };
    let mut lengths = module.bodies().filter_map(|(_, body)| longest_call(body)).peekable();
    lengths.peek().is_some() && lengths.all(|length| length < PADDED_CALL_BYTES)
}

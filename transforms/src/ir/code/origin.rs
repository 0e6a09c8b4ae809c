//! Where each instruction came from.

use super::Code;
use crate::ir::{Annotation, Body};

/// A position in the bodies that a function was decoded from, laid end to end, and two flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(pub(super) u32);

const SERVES: u32 = 1 << 31;
const INVERTED: u32 = 1 << 30;

impl Origin {
    /// Of added code. No instruction is at position 0, where a body declares its locals.
    pub const NONE: Self = Self(0);
    /// Of an added branch that is seldom taken, and gets a hint that says so.
    pub const SELDOM: Self = Self(SERVES);
    /// How many bytes may be decoded into one function.
    pub const LIMIT: usize = INVERTED as usize;

    /// For code that is added on this instruction's behalf. It has the same source line, and none of the hints.
    pub fn serving(self) -> Self {
        if self.position() == 0 { Self::NONE } else { Self(self.0 | SERVES) }
    }

    /// For a branch whose condition is the opposite of this one's.
    pub fn inverted(self) -> Self {
        if self == Self::NONE { self } else { Self(self.0 ^ INVERTED) }
    }

    fn position(self) -> u32 {
        self.0 & !(SERVES | INVERTED)
    }

    pub(super) fn is_seldom(self) -> bool {
        self.0 & !INVERTED == SERVES
    }

    pub(super) fn is_serving(self) -> bool {
        self.0 & SERVES != 0
    }

    pub(super) fn is_inverted(self) -> bool {
        self.0 & INVERTED != 0
    }
}

/// The function's own body, or one that was inlined.
pub struct OriginBody<'m, 'a> {
    pub start: u32,
    pub body: &'m Body<'a>,
    /// The outermost call that it replaced.
    pub call: Origin,
}

impl<'m, 'a> Code<'m, 'a> {
    /// Whether debug info or a source map will say where its instructions came from.
    pub fn has_source_lines(&self) -> bool {
        self.origin_bodies.iter().any(|from| !from.body.origins().is_empty())
    }

    /// The body that an instruction came from, and its offset there.
    pub(super) fn trace(&self, origin: Origin) -> Option<(&OriginBody<'m, 'a>, u32)> {
        let position = Some(origin.position()).filter(|&position| position != 0)?;
        let from = &self.origin_bodies[self.origin_bodies.partition_point(|body| body.start <= position) - 1];
        Some((from, position - from.start))
    }

    /// The hints on an instruction.
    pub fn annotations(&self, origin: Origin) -> &'m [Annotation<'a>] {
        let from = self.trace(origin).filter(|_| !origin.is_serving());
        from.map_or(&[], |(from, offset)| from.body.annotations_in(offset..offset + 1))
    }

    /// How many bytes have been decoded into the function.
    pub fn decoded_bytes(&self) -> usize {
        self.origin_bodies.last().map_or(0, |last| last.start as usize + last.body.bytes().len())
    }
}

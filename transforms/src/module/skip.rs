//! Steps over instructions without decoding them.

use std::ops::Range;

use wasmparser::{FrameKind, FrameStack, VisitOperator, VisitSimdOperator};

use super::{Body, VALIDATED};

impl Body<'_> {
    /// Finds where instructions end, at a fraction of the cost of decoding them.
    pub fn instruction_ranges(&self) -> impl Iterator<Item = Range<u32>> {
        let mut reader = self.parsed().get_binary_reader_for_operators().expect(VALIDATED);
        let bytes = self.bytes();
        std::iter::from_fn(move || {
            let start = reader.original_position();
            // The reader only asks for the enclosing construct to check `else` and the legacy handlers.
            let mut skip = Skip(if *bytes.get(start)? == 0x05 { FrameKind::If } else { FrameKind::LegacyTry });
            reader.visit_operator(&mut skip).expect(VALIDATED);
            Some(start as u32..reader.original_position() as u32)
        })
    }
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

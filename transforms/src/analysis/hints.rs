//! What producers and users have said about inlining, in any of the forms that they use.

use crate::ir::{Annotation, Body, Code, Function, Instr};

const BINARYEN_SECTION: &str = "binaryen.inline";
const STANDARD_SECTION: &str = "metadata.code.inline";
const NEVER: &[u8] = &[0];
const ALWAYS: &[u8] = &[127];

/// `FERMATA_NOINLINE`'s text, and those that people write who have not seen that macro.
const NOINLINE_ATTRIBUTES: [&str; 4] = ["fermata.noinline", "noinline", "no-inline", "no_inline"];

/// Of two hints that disagree, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    Unhinted,
    Always,
    Never,
}

impl Hint {
    pub fn of_function(function: &Function) -> Self {
        let is_marked = NOINLINE_ATTRIBUTES.iter().any(|text| function.attributes.contains(text));
        if is_marked { Self::Never } else { Self::of_annotations(&function.annotations) }
    }

    pub fn of_call(code: &Code, call: Instr) -> Self {
        Self::of_annotations(code.annotations(call.origin))
    }

    pub fn is_on_any_call(body: &Body) -> bool {
        Self::of_annotations(body.annotations()) != Self::Unhinted
    }

    fn of_annotations(annotations: &[Annotation]) -> Self {
        let hint = |annotation: &Annotation| match (annotation.section, annotation.payload) {
            (BINARYEN_SECTION | STANDARD_SECTION, NEVER) => Self::Never,
            (BINARYEN_SECTION | STANDARD_SECTION, ALWAYS) => Self::Always,
            _ => Self::Unhinted,
        };
        annotations.iter().map(hint).max().unwrap_or(Self::Unhinted)
    }

    /// The one hint that Binaryen obeys.
    pub fn never_for_binaryen() -> Annotation<'static> {
        Annotation { offset: 0, section: BINARYEN_SECTION, payload: NEVER }
    }
}

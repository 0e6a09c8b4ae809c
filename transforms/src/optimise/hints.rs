//! What producers and users have said about inlining, in any of the forms that they use.

use wasmparser::Operator;

use crate::analysis::Patterns;
use crate::ir::{Annotation, Body, FuncId, Function};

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
    pub fn of_function(function: &Function, no_inline: &mut Patterns) -> Self {
        let is_named = !no_inline.is_empty() && no_inline.matches_function(function.name.as_deref().unwrap_or(""));
        if is_named || function.attributes.iter().any(|text| NOINLINE_ATTRIBUTES.contains(text)) {
            return Self::Never;
        }
        Self::of_annotations(&function.annotations)
    }

    pub fn of_site(body: &Body, offset: u32) -> Self {
        Self::of_annotations(body.annotations_in(offset..offset.saturating_add(1)))
    }

    fn of_annotations(annotations: &[Annotation]) -> Self {
        let hint = |annotation: &Annotation| match (annotation.section, annotation.payload) {
            (BINARYEN_SECTION | STANDARD_SECTION, NEVER) => Self::Never,
            (BINARYEN_SECTION | STANDARD_SECTION, ALWAYS) => Self::Always,
            _ => Self::Unhinted,
        };
        annotations.iter().map(hint).max().unwrap_or(Self::Unhinted)
    }
}

/// The direct calls in a body that have a hint of their own, with their targets.
pub fn hinted_calls(body: &Body) -> Vec<(FuncId, Hint)> {
    if Hint::of_annotations(body.annotations()) == Hint::Unhinted {
        return Vec::new();
    }
    let calls = body.instructions().filter_map(|(operator, range)| match operator {
        Operator::Call { function_index } => Some((FuncId(function_index), Hint::of_site(body, range.start))),
        _ => None,
    });
    calls.filter(|&(_, hint)| hint != Hint::Unhinted).collect()
}

/// Writes the one hint that Binaryen obeys.
pub fn forbid_binaryen_inlining(function: &mut Function) {
    function.annotations.retain(|annotation| annotation.section != BINARYEN_SECTION);
    function.annotations.push(Annotation { offset: 0, section: BINARYEN_SECTION, payload: NEVER });
}

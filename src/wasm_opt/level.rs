//! The `-O` flags.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::OptLevel::{self, *};

const LEVELS: [(&str, OptLevel); 7] = [("0", O0), ("1", O1), ("2", O2), ("3", O3), ("4", O3), ("s", Os), ("z", Oz)];

/// Parses what follows `-O`, for a command that takes levels as wasm-opt does.
pub fn level_parser() -> impl TypedValueParser<Value = OptLevel> {
    let level = |text: String| LEVELS.iter().find(|(name, _)| *name == text).map_or(O0, |&(_, level)| level);
    PossibleValuesParser::new(LEVELS.map(|(name, _)| name)).map(level)
}

/// Spells each bare `-O` as `-Os`, so that it does not take the next argument for its level.
pub fn with_default_level(arguments: &[OsString]) -> Vec<OsString> {
    let is_level = |next: &OsString| LEVELS.iter().any(|(name, _)| next == name);
    let options = arguments.iter().take_while(|argument| *argument != "--").count();
    let spell = |(position, argument): (usize, &OsString)| {
        let is_bare = position < options && argument == "-O" && !arguments.get(position + 1).is_some_and(is_level);
        if is_bare { "-Os".into() } else { argument.clone() }
    };
    arguments.iter().enumerate().map(spell).collect()
}

/// As in wasm-opt, the two numbers only tune the passes that an `-O` flag asks for.
pub(super) fn adjusted(level: OptLevel, speed: Option<u8>, size: Option<u8>) -> OptLevel {
    match (level, speed, size) {
        (O0, ..) => O0,
        (_, _, Some(1)) | (Os, _, None) => Os,
        (_, _, Some(2)) | (Oz, _, None) => Oz,
        (_, Some(0 | 1), _) | (O1, None, _) => O1,
        (_, Some(3..), _) | (O3, None, _) => O3,
        _ => O2,
    }
}

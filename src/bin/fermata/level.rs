//! The `-O` flags.

use std::ffi::OsString;

use clap::ValueEnum;
use wasm_fermata::OptLevel;

#[derive(Clone, Copy, ValueEnum)]
pub enum Level {
    #[value(name = "0")]
    Zero,
    #[value(name = "1")]
    One,
    #[value(name = "2")]
    Two,
    #[value(name = "3", alias = "4")]
    Three,
    S,
    Z,
}

impl From<Level> for OptLevel {
    fn from(level: Level) -> Self {
        match level {
            Level::Zero => Self::O0,
            Level::One => Self::O1,
            Level::Two => Self::O2,
            Level::Three => Self::O3,
            Level::S => Self::Os,
            Level::Z => Self::Oz,
        }
    }
}

/// Spells each bare `-O` as `-Os`, so that it does not take the next argument for its level.
pub fn with_default(arguments: &[OsString]) -> Vec<OsString> {
    let is_level = |next: &OsString| next.to_str().is_some_and(|next| Level::from_str(next, false).is_ok());
    let options = arguments.iter().take_while(|argument| *argument != "--").count();
    let spell = |(position, argument): (usize, &OsString)| {
        let is_bare = position < options && argument == "-O" && !arguments.get(position + 1).is_some_and(is_level);
        if is_bare { "-Os".into() } else { argument.clone() }
    };
    arguments.iter().enumerate().map(spell).collect()
}

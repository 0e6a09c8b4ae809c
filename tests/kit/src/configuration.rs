//! The sets of options that make fermata generate different code.

use wasm_fermata::{InlineLimits, OptLevel, Options, Strategy};

/// Options, with a name for messages.
#[derive(Clone, Debug)]
pub struct Configuration {
    /// What sets it apart from the defaults.
    pub name: String,
    /// The options.
    pub options: Options,
    /// Whether added functions may return several values.
    pub multi_value: bool,
}

impl Configuration {
    /// Each strategy, `-O2` and `-Oz`.
    pub fn main() -> Vec<Self> {
        Self::strategies().chain([OptLevel::O2, OptLevel::Oz].map(Self::level)).collect()
    }

    /// The main ones, and also no flag, `-O3`, eager inlining, and each strategy without multi-value.
    pub fn all() -> Vec<Self> {
        let without_multi_value = Self::strategies().map(|Self { name, options, .. }| Self {
            name: format!("{name} without multi-value"),
            options: options.multi_value(false),
            multi_value: false,
        });
        let levels = [OptLevel::O0, OptLevel::O3].map(Self::level);
        let limits = InlineLimits { always: Some(3000), ..InlineLimits::default() };
        let options = Options::new().level(OptLevel::O2).inline_limits(limits);
        let eager = Self { name: "-O2 with eager inlining".to_owned(), options, multi_value: true };
        levels.into_iter().chain([eager]).chain(Self::main()).chain(without_multi_value).collect()
    }

    /// Each strategy, forced on every function.
    pub fn strategies() -> impl Iterator<Item = Self> {
        Strategy::ALL.iter().map(|&strategy| Self {
            name: format!("{strategy:?}"),
            options: Options::new().force_strategy(strategy),
            multi_value: true,
        })
    }

    /// One level, and nothing else.
    pub fn level(level: OptLevel) -> Self {
        Self { name: format!("-{level:?}"), options: Options::new().level(level), multi_value: true }
    }
}

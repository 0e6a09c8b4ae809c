//! The ways to trade code size for run time.

use std::fmt;
use std::str::FromStr;

/// How a function lays out its frames and finds its way back to a site.
///
/// The optimisation level chooses for each function; [`Options::force_strategy`](crate::Options::force_strategy) overrides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Sites share frame layouts, which are restored on entry. This is the smallest.
    Shared,
    /// Sites share layouts only where that keeps no dead value alive in a loop.
    Scoped,
    /// As `Scoped`, with each site saving exactly what is live, and without helper calls.
    Exact,
}

impl Strategy {
    /// Every strategy.
    pub const ALL: &[Self] = &[Self::Shared, Self::Scoped, Self::Exact];
}

impl fmt::Display for Strategy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Strategy {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names = || Self::ALL.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        let named = Self::ALL.iter().find(|strategy| strategy.to_string() == name);
        named.copied().ok_or_else(|| format!("the strategies are {}", names()))
    }
}

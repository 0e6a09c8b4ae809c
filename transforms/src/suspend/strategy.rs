//! The ways to trade code size for run time.

use std::fmt;
use std::str::FromStr;

use crate::OptLevel;

/// How a function lays out its frames and finds its way back to a site.
///
/// The optimisation level chooses one; [`Options::force_strategy`](crate::Options::force_strategy) overrides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Sites share frame layouts, which are restored on entry unless the function has a very long loop. This is the smallest.
    Shared,
    /// Values are restored inside or outside each loop, and none is kept alive around one.
    Scoped,
    /// As `Scoped`, but no dead value is ever kept alive, and the functions nearest to a blocking import need no helper call.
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

impl Strategy {
    pub(crate) fn for_level(level: OptLevel) -> Self {
        match level {
            OptLevel::Oz => Self::Shared,
            OptLevel::O0 | OptLevel::O1 | OptLevel::O2 | OptLevel::Os => Self::Scoped,
            OptLevel::O3 => Self::Exact,
        }
    }

    pub(crate) fn tactics(self, level: OptLevel) -> Tactics {
        let scoped = Tactics { outer_zeroes: OuterZeroes::InLongLoops, ..Tactics::SHARED.in_scopes() };
        match (self, level) {
            (Self::Shared, _) => Tactics::SHARED,
            (Self::Scoped, OptLevel::Os | OptLevel::Oz) => scoped,
            (Self::Scoped, OptLevel::O0 | OptLevel::O1) => Tactics { in_place: InPlace::NearRuntime, ..scoped },
            (Self::Scoped, OptLevel::O2 | OptLevel::O3) => {
                Tactics { in_place: InPlace::NearRuntime, favours_speed: true, ..scoped }
            }
            (Self::Exact, _) => {
                Tactics { zeroes: Zeroes::All, in_place: InPlace::NearAnySource, favours_speed: true, ..scoped }
            }
        }
    }
}

/// The choices that a strategy consists of.
#[derive(Clone, Copy)]
pub struct Tactics {
    /// Whether a local that is dead at the start of a scope is restored inside that scope.
    pub restores_in_scopes: bool,
    pub zeroes: Zeroes,
    pub outer_zeroes: OuterZeroes,
    pub frames: Frames,
    pub in_place: InPlace,
    /// Whether a site sets its number only once it is unwinding, and the runtime calls no controls.
    pub favours_speed: bool,
}

/// Which functions save their frames without calling helpers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InPlace {
    Nowhere,
    /// A program that switches by itself may do so millions of times a second. A host takes longer than any helper.
    NearRuntime,
    NearAnySource,
}

/// For which dead locals of a shared segment a site saves zero, so that they stay dead on the normal path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zeroes {
    None,
    /// Keeping one of these alive would carry it around the loop.
    WrittenInLoops,
    All,
}

/// Where a site also zeroes the dead locals that are restored before its loop. In an interpreter, that frees a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OuterZeroes {
    Nowhere,
    InVastLoops,
    InLongLoops,
}

/// How large sharing may make a segment, beside the largest that one site needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Frames {
    /// No larger. Binaryen would first merge these locals, and our frames must not exceed its own.
    Tight,
    /// A little larger. The compiler has merged what it could, so Binaryen saves them all.
    Bounded,
    Unbounded,
}

impl Tactics {
    pub const SHARED: Self = Self {
        restores_in_scopes: false,
        zeroes: Zeroes::None,
        outer_zeroes: OuterZeroes::InVastLoops,
        frames: Frames::Bounded,
        in_place: InPlace::Nowhere,
        favours_speed: false,
    };
    /// The last resort for a function in which anything else would take quadratic space.
    pub const SINGLE_LAYOUT: Self = Self { frames: Frames::Unbounded, ..Self::SHARED };

    /// With the least that keeps dead values out of loops.
    pub fn in_scopes(self) -> Self {
        let zeroes = if self.zeroes == Zeroes::None { Zeroes::WrittenInLoops } else { self.zeroes };
        Self { restores_in_scopes: true, zeroes, ..self }
    }

    /// Whether this many locals may share a segment, if no one site needs more than `largest`.
    pub fn allows(&self, locals: usize, largest: usize) -> bool {
        match self.frames {
            Frames::Tight => locals <= largest,
            Frames::Bounded => locals <= largest + largest / 2 + 3,
            Frames::Unbounded => true,
        }
    }
}

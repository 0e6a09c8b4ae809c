//! The options that several passes read.

/// How hard to optimise, and for what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptLevel {
    /// Leave alone all code that cannot suspend.
    #[default]
    O0,
    /// Simplify each function, inline a little, and remove unused and duplicate functions.
    O1,
    /// As `O1`, with the passes over the whole module.
    O2,
    /// Spend code size on run time and on quicker switches, and move small allocations to the stack.
    O3,
    /// As `O2`, leaning to small code.
    Os,
    /// The smallest code.
    Oz,
}

impl OptLevel {
    pub(crate) fn optimises(self) -> bool {
        self != Self::O0
    }
}

/// Where the two globals that hold the state and the current buffer live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Globals {
    /// Inside the module.
    #[default]
    Private,
    /// Imported as `env.__asyncify_state` and `env.__asyncify_data`, for dynamic linking.
    Imported,
    /// Exported as `__asyncify_state` and `__asyncify_data`, for other modules to import.
    Exported,
}

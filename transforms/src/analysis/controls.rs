//! The five controls of the ABI, and the runtime functions that call them.

use crate::ir::{FuncId, Module};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    StartUnwind,
    StopUnwind,
    StartRewind,
    StopRewind,
    GetState,
}

impl Control {
    pub const MODULE: &str = "asyncify";
    pub const ALL: [Self; 5] =
        [Self::StartUnwind, Self::StopUnwind, Self::StartRewind, Self::StopRewind, Self::GetState];

    pub fn export_name(self) -> &'static str {
        match self {
            Self::StartUnwind => "asyncify_start_unwind",
            Self::StopUnwind => "asyncify_stop_unwind",
            Self::StartRewind => "asyncify_start_rewind",
            Self::StopRewind => "asyncify_stop_rewind",
            Self::GetState => "asyncify_get_state",
        }
    }

    pub fn import_name(self) -> &'static str {
        &self.export_name()["asyncify_".len()..]
    }

    /// The control that a function imports, if it is one.
    pub fn of(module: &Module, function: FuncId) -> Option<Self> {
        let import = module.functions[function].import().filter(|import| import.module == Self::MODULE)?;
        Self::ALL.into_iter().find(|control| control.import_name() == import.name)
    }

    /// Which end of a capture calls it.
    pub fn runtime(self) -> Option<Runtime> {
        match self {
            Self::StartUnwind | Self::StopRewind => Some(Runtime::Top),
            Self::StopUnwind | Self::StartRewind => Some(Runtime::Bottom),
            Self::GetState => None,
        }
    }
}

/// A function that changes the state itself. It is never instrumented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runtime {
    /// It starts an unwind or stops a rewind, so its callers can suspend.
    Top,
    /// It stops an unwind or starts a rewind, so no unwind passes it. This wins if both apply.
    Bottom,
}

impl Runtime {
    pub fn of(module: &Module, function: FuncId) -> Option<Self> {
        let callees = module.functions[function].body()?.uses().direct_callees();
        callees.filter_map(|callee| Control::of(module, callee)?.runtime()).max()
    }
}

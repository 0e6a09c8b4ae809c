//! What the passes need to know of a module or a function. Nothing here changes either.

mod components;
pub mod constants;
mod controls;
mod damage;
mod effects;
mod flow;
mod graph;
mod hints;
mod lists;
pub mod liveness;
mod local_set;
mod patterns;
pub mod reach;
mod selection;
pub mod stack_pointer;
mod suspension;
mod targets;
mod webs;

pub use components::Components;
pub use controls::{Control, Runtime};
pub use damage::refuse_damaged;
pub use effects::Effects;
pub use flow::{Access, Flow};
pub use graph::{CallGraph, GroupId};
pub use hints::Hint;
pub use lists::{Lists, has_entries};
pub use local_set::LocalSet;
pub use patterns::Patterns;
pub use selection::{FunctionSet, Selection};
pub use suspension::{Analysis, Reason};
pub use targets::Source;
pub use webs::Webs;

//! What the optimisation levels do, and what they must leave alone.

mod boundary;
mod damage;
mod heap;
mod hints;
mod inlining;
pub mod inspect;
mod lists;
mod removing;

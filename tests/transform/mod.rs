//! The transformation, through the library: what its output holds, and what it does on real engines.

mod abi;
mod analysis;
mod cases;
mod contract;
mod foreign;
mod frames;
mod giants;
mod host_mistakes;
mod lists;
pub mod machine;
mod many_locals;
mod options;
mod output;
mod overflow;
mod programs;
mod references;
mod refusals;
mod runtime;
mod shapes;

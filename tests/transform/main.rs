//! The transformation, through the library: what its output does on real engines.

mod cases;

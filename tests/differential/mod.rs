//! Random modules, before and after the transformation, must do the same under any schedule of suspensions.
//!
//! A case is made from its seed alone, which also picks its options. `FERMATA_CASES` sets how many cases each
//! test runs, and `FERMATA_SEED` the first seed. A failing case is saved under `target/tmp/differential`.

mod campaign;
mod csmith;
mod exnref;
mod programs;
mod smith;
mod variation;

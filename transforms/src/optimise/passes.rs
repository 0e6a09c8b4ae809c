//! The optimiser's passes: their names, and which of them each level runs.

use crate::OptLevel::{self, *};

macro_rules! passes {
    ($($(#[$doc:meta])* $pass:ident: $levels:pat, $($name:literal),+;)*) => {
        /// One pass of the optimiser. They run in one fixed order, and each is sound on its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Pass { $($(#[$doc])* $pass),* }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Self] = &[$(Self::$pass),*];

            /// Its names on the command line: those of the passes of Binaryen whose work it does.
            pub fn names(self) -> &'static [&'static str] {
                match self { $(Self::$pass => &[$($name),+]),* }
            }

            fn is_run_at(self, level: OptLevel) -> bool {
                match self { $(Self::$pass => matches!(level, $levels)),* }
            }
        }
    };
}

passes! {
    /// Folds constants, and replaces instructions with shorter ones.
    OptimizeInstructions: O1 | O2 | O3 | Os | Oz, "optimize-instructions", "precompute", "vacuum", "pick-load-signs", "optimize-added-constants";
    /// Removes blocks and branches that do nothing, and forms `if` and `select`.
    RemoveUnusedBrs: O1 | O2 | O3 | Os | Oz, "remove-unused-brs", "remove-unused-names", "merge-blocks", "dce";
    /// Shares the common ends of paths.
    CodeFolding: O2 | O3 | Os | Oz, "code-folding";
    /// Moves values to where they are read, and removes writes that nothing reads.
    SimplifyLocals: O1 | O2 | O3 | Os | Oz, "simplify-locals";
    /// Reads constants and sources in place of their copies, and removes redundant writes.
    PropagateLocals: O1 | O2 | O3 | Os | Oz, "precompute-propagate", "rse", "merge-locals";
    /// Keeps a result in a local in place of computing it again.
    LocalCse: O2 | O3 | Os | Oz, "local-cse";
    /// Gives one local to values that are never live together.
    CoalesceLocals: O1 | O2 | O3 | Os | Oz, "coalesce-locals";
    /// Leaves values on the operand stack across statements.
    StackIr: O1 | O2 | O3 | Os | Oz, "optimize-stack-ir";
    /// Orders locals by use, and drops unused ones.
    ReorderLocals: O1 | O2 | O3 | Os | Oz, "reorder-locals";
    /// Inlines functions with one caller, and small ones.
    Inlining: O1 | O2 | O3 | Os | Oz, "inlining", "inlining-optimizing";
    /// Removes unused and constant parameters, and unused results.
    DeadArguments: O3 | Os | Oz, "dae", "dae-optimizing";
    /// Folds constant globals, and removes unused ones.
    SimplifyGlobals: O2 | O3 | Os | Oz, "simplify-globals", "simplify-globals-optimizing";
    /// Makes indirect calls with one target direct.
    Directize: O2 | O3 | Os | Oz, "directize";
    /// Removes the functions that nothing can call.
    RemoveUnused: O1 | O2 | O3 | Os | Oz, "remove-unused-module-elements";
    /// Merges identical functions.
    MergeIdentical: O1 | O2 | O3 | Os | Oz, "duplicate-function-elimination";
    /// Merges functions that differ only in constants.
    MergeSimilar: Os | Oz, "merge-similar-functions";
    /// Leaves zeros out of data segments.
    MemoryPacking: O1 | O2 | O3 | Os | Oz, "memory-packing";
    /// Orders functions by use.
    ReorderFunctions: O2 | O3 | Os | Oz, "reorder-functions";
    /// Orders types by use, and drops unused ones.
    ReorderTypes: O1 | O2 | O3 | Os | Oz, "reorder-types", "remove-unused-types";
    /// Moves small allocations that cannot outlive their caller into its C frame.
    HeapToStack: O3, "heap-to-stack";
}

impl Pass {
    /// The pass that has this among its [`names`](Self::names).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|pass| pass.names().contains(&name))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passes(u32);

impl Passes {
    pub fn with(self, pass: Pass) -> Self {
        Self(self.0 | 1 << pass as u32)
    }

    /// These and those of a level, but none of `skipped`.
    pub fn at(self, level: OptLevel, skipped: Self) -> Self {
        Self(Pass::ALL.iter().copied().filter(|pass| pass.is_run_at(level)).fold(self, Self::with).0 & !skipped.0)
    }

    pub fn contains(self, pass: Pass) -> bool {
        self.with(pass) == self
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

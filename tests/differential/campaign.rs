//! Runs a range of seeds, and reports on them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use fermata_testkit::quick_config;
use fermata_testkit::wasmtime::{Engine, RegallocAlgorithm};
use wasm_fermata::{Error, Options};

use crate::differential::variation::Variation;

/// What became of one case.
pub enum Verdict {
    /// Both modules did the same, over this many suspensions.
    Same(usize),
    /// Both did the same, and the output was only optimised.
    SameWithoutInstrumentation,
    /// There is nothing to compare, for this reason.
    Skipped(&'static str),
    Failed(String),
}

impl Verdict {
    /// Saves the module, so that it can be reduced to a file for `tests/cases`.
    pub fn failure(kind: &str, seed: u64, variation: &Variation, wasm: &[u8], problem: &str) -> Self {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential");
        let path = directory.join(format!("{kind}-{seed}.wat"));
        fs::create_dir_all(&directory).unwrap();
        fs::write(&path, wasmprinter::print_bytes(wasm).unwrap()).unwrap();
        Self::Failed(format!("seed {seed}, {}: {problem}\n  {}", variation.name, path.display()))
    }
}

pub fn seeds(default_count: u64) -> Range<u64> {
    let variable = |name| env::var(name).ok().map(|value| value.parse().expect("a number"));
    let first = variable("FERMATA_SEED").unwrap_or(0);
    first..first + variable("FERMATA_CASES").unwrap_or(default_count)
}

/// Compiling is most of the cost of a case, so this engine takes the cheapest register allocator. Its frames are
/// so large that a few instrumented recursions exhaust the stack.
pub fn cheap_engine() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        let mut config = quick_config();
        Engine::new(config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass).max_wasm_stack(3 << 19)).unwrap()
    });
    &ENGINE
}

/// Transforms a module. A panic becomes the outer error, so that the other seeds still run.
pub fn transform(wasm: &[u8], options: &Options) -> Result<Result<Vec<u8>, Error>, String> {
    panic::catch_unwind(AssertUnwindSafe(|| wasm_fermata::transform(wasm, options).map(|output| output.wasm)))
        .map_err(|_| "the transformation panicked".to_owned())
}

/// Prints the totals, and fails if a case did or if fewer than `percent` of the instrumented ones suspended.
pub fn conclude(kind: &str, verdicts: &[Verdict], percent: usize) {
    let (mut suspending, mut suspensions, mut plain) = (0, 0, 0);
    let (mut skipped, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new());
    for verdict in verdicts {
        match verdict {
            Verdict::Same(count) => {
                suspending += usize::from(*count > 0);
                suspensions += count;
            }
            Verdict::SameWithoutInstrumentation => plain += 1,
            Verdict::Skipped(reason) => *skipped.entry(reason).or_default() += 1,
            Verdict::Failed(problem) => failures.push(problem.as_str()),
        }
    }
    println!(
        "{kind}: {} cases, of which {plain} were only optimised and {suspending} suspended, {suspensions} times in all",
        verdicts.len()
    );
    for (reason, count) in skipped {
        println!("{kind}: {count} skipped: {reason}");
    }
    assert!(failures.is_empty(), "{} cases fail:\n{}", failures.len(), failures[..failures.len().min(30)].join("\n"));
    // A few seeds are no sample.
    assert!(verdicts.len() < 100 || suspending * 100 >= (verdicts.len() - plain) * percent, "too few cases suspend");
}

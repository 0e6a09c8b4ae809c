//! Programs from a generator of our own, in the form of `tests/cases`.
//!
//! wasm-smith's modules mostly trap early, and it has no legacy exceptions. These never trap: their loops go round,
//! their handlers run, and every value ends up in a digest.

mod body;
mod module;
mod types;

use fastrand::Rng;
use fermata_testkit::pause::{Schedule, Trace};
use fermata_testkit::wasmtime::{self, Module};
use rayon::prelude::*;

use crate::differential::campaign::{self, Verdict};
use module::Dialect;

/// How many cases share a Node process.
const BATCH: usize = 100;

#[test]
fn programs_on_wasmtime() {
    let verdict = |seed| {
        let program = Program::new(seed, Dialect::Standard);
        let traces =
            program.output.as_ref().map_err(String::clone).and_then(|output| {
                traces_on_wasmtime(&program.wasm, output, seed).map_err(|error| format!("{error:#}"))
            });
        program.verdict("program", traces.as_deref().map_err(String::as_str))
    };
    let verdicts: Vec<_> = campaign::seeds(400).into_par_iter().map(verdict).collect();
    campaign::conclude("programs", &verdicts, 90);
}

#[test]
fn legacy_programs_on_node() {
    let seeds: Vec<_> = campaign::seeds(600).collect();
    let verdicts: Vec<_> = seeds.par_chunks(BATCH).flat_map_iter(verdicts_on_node).collect();
    campaign::conclude("legacy programs", &verdicts, 90);
}

fn traces_on_wasmtime(original: &[u8], output: &[u8], seed: u64) -> wasmtime::Result<Vec<Trace>> {
    let engine = campaign::cheap_engine();
    let (original, output) = (Module::new(engine, original)?, Module::new(engine, output)?);
    let random = Schedule::Pattern(Rng::with_seed(seed).u64(..));
    let runs = [(&original, Schedule::Never), (&output, Schedule::Every(1)), (&output, random)];
    runs.into_iter().map(|(module, schedule)| Trace::on_wasmtime(module, schedule)).collect()
}

fn verdicts_on_node(seeds: &[u64]) -> Vec<Verdict> {
    let programs: Vec<_> = seeds.iter().map(|&seed| Program::new(seed, Dialect::Legacy)).collect();
    let jobs = programs.iter().flat_map(|program| {
        let output = program.output.as_deref().unwrap_or_default();
        [(&program.wasm[..], 0), (output, 1), (output, 2 + program.seed as usize % 5)]
    });
    let traces = Trace::on_node(&jobs.collect::<Vec<_>>());
    let verdict = |(program, traces): (&Program, _)| {
        program.verdict("legacy", program.output.as_ref().map(|_| traces).map_err(String::as_str))
    };
    programs.iter().zip(traces.chunks(3)).map(verdict).collect()
}

struct Program {
    seed: u64,
    wasm: Vec<u8>,
    output: Result<Vec<u8>, String>,
}

impl Program {
    fn new(seed: u64, dialect: Dialect) -> Self {
        let wasm = wat::parse_str(module::generate(seed, dialect)).unwrap_or_else(|error| panic!("{error}"));
        let output = campaign::transform(&wasm, &campaign::configuration(seed).options);
        Self { seed, wasm, output: output.and_then(|output| output.map_err(|error| format!("refused: {error}"))) }
    }

    /// The original's trace comes first.
    fn verdict(&self, kind: &str, traces: Result<&[Trace], &str>) -> Verdict {
        let problem = match traces {
            Ok([Trace { result: Err(trap), .. }, ..]) => format!("the original fails: {trap}"),
            Ok(traces) => match traces.iter().find_map(|trace| trace.difference(&traces[0])) {
                Some(difference) => difference,
                None => return Verdict::Same(traces.iter().map(|trace| trace.suspensions).sum()),
            },
            Err(problem) => problem.to_owned(),
        };
        Verdict::failure(kind, self.seed, &self.wasm, &problem)
    }
}

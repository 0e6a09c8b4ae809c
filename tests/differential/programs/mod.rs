//! Programs from a generator of our own, in the form of `tests/cases`.
//!
//! wasm-smith's modules mostly trap early, and it has no legacy exceptions. These never trap: their loops go round,
//! their handlers run, and every value ends up in a digest.

mod body;
mod module;
mod types;

use std::convert::identity;

use fastrand::Rng;
use fermata_testkit::pause::{Schedule, Trace};
use fermata_testkit::wasmtime::{self, Module};
use rayon::prelude::*;
use wasm_fermata::Options;

use crate::differential::campaign::{self, Verdict};
use crate::differential::variation::Variation;
use module::{Dialect, Pausing};

/// How many cases share a Node process.
const BATCH: usize = 100;

#[test]
fn programs_on_wasmtime() {
    campaign_on_wasmtime("programs", Pausing::Host, 300);
}

#[test]
fn programs_under_the_scheduler() {
    campaign_on_wasmtime("tasks", Pausing::Scheduler, 100);
}

#[test]
fn legacy_programs_on_node() {
    let seeds: Vec<_> = campaign::seeds(400).collect();
    let verdicts: Vec<_> = seeds.par_chunks(BATCH).flat_map_iter(verdicts_on_node).collect();
    campaign::conclude("legacy programs", &verdicts, 90);
}

/// The originals run on Node, since wasmtime refuses them.
#[test]
fn legacy_programs_translated_for_wasmtime() {
    let seeds: Vec<_> = campaign::seeds(200).collect();
    let verdicts: Vec<_> = seeds.par_chunks(BATCH).flat_map_iter(verdicts_after_translation).collect();
    campaign::conclude("translated programs", &verdicts, 90);
}

fn verdicts_after_translation(seeds: &[u64]) -> Vec<Verdict> {
    let program = |&seed: &u64| {
        let pausing = if seed % 4 == 0 { Pausing::Scheduler } else { Pausing::Host };
        Program::new(seed, Dialect::Legacy, pausing, |options| options.emit_exnref(true))
    };
    let programs: Vec<_> = seeds.iter().map(program).collect();
    let originals = Trace::on_node(&Vec::from_iter(programs.iter().map(|program| (&program.wasm[..], 0))));
    let verdict = |(program, original): (&Program, _)| program.verdict_on_wasmtime("translated", Ok(original));
    programs.iter().zip(originals).map(verdict).collect()
}

fn campaign_on_wasmtime(kind: &str, pausing: Pausing, count: u64) {
    let verdict = |seed| {
        let program = Program::new(seed, Dialect::Standard, pausing, identity);
        let original = Module::new(campaign::cheap_engine(), &program.wasm);
        program.verdict_on_wasmtime(kind, original.and_then(|original| Trace::on_wasmtime(&original, Schedule::Never)))
    };
    let verdicts: Vec<_> = campaign::seeds(count).into_par_iter().map(verdict).collect();
    campaign::conclude(kind, &verdicts, 90);
}

fn verdicts_on_node(seeds: &[u64]) -> Vec<Verdict> {
    let programs: Vec<_> =
        seeds.iter().map(|&seed| Program::new(seed, Dialect::Legacy, Pausing::Host, identity)).collect();
    let jobs = programs.iter().flat_map(|program| {
        let output = program.output.as_deref().unwrap_or_default();
        let suspends = usize::from(program.variation.host_suspends);
        [(&program.wasm[..], 0), (output, suspends), (output, suspends * (2 + program.seed as usize % 5))]
    });
    let traces = Trace::on_node(&jobs.collect::<Vec<_>>());
    let verdict = |(program, traces): (&Program, _)| {
        program.verdict("legacy", program.output.as_ref().map(|_| traces).map_err(String::as_str))
    };
    programs.iter().zip(traces.chunks(3)).map(verdict).collect()
}

struct Program {
    seed: u64,
    pausing: Pausing,
    wasm: Vec<u8>,
    variation: Variation,
    output: Result<Vec<u8>, String>,
}

impl Program {
    fn new(seed: u64, dialect: Dialect, pausing: Pausing, adapt: fn(Options) -> Options) -> Self {
        let generate = |pausing| {
            wat::parse_str(module::generate(seed, dialect, pausing)).unwrap_or_else(|error| panic!("{error}"))
        };
        let input = generate(pausing);
        let (variation, wasm) = match pausing {
            Pausing::Scheduler => (Variation::for_tasks(seed), generate(Pausing::Twin)),
            _ => (Variation::new(seed, &input, identity), input.clone()),
        };
        let output = campaign::transform(&input, &adapt(variation.options.clone()));
        let output = output.and_then(|output| output.map_err(|error| format!("refused: {error}")));
        Self { seed, pausing, wasm, variation, output }
    }

    fn verdict_on_wasmtime(&self, kind: &str, original: wasmtime::Result<Trace>) -> Verdict {
        let traces = |output: Vec<u8>| -> wasmtime::Result<Vec<_>> {
            let output = Module::new(campaign::cheap_engine(), output)?;
            let schedules = self.variation.schedules(&mut Rng::with_seed(self.seed));
            [original].into_iter().chain(schedules.into_iter().map(|each| Trace::on_wasmtime(&output, each))).collect()
        };
        let traces = self.output.clone().and_then(|output| traces(output).map_err(|error| format!("{error:#}")));
        self.verdict(kind, traces.as_deref().map_err(String::as_str))
    }

    /// The original's trace comes first.
    fn verdict(&self, kind: &str, traces: Result<&[Trace], &str>) -> Verdict {
        let problem = match traces {
            Ok([Trace { result: Err(trap), .. }, ..]) => format!("the original fails: {trap}"),
            Ok(traces) => match traces.iter().find_map(|trace| trace.difference(&traces[0])) {
                Some(difference) => difference,
                None if self.pausing == Pausing::Scheduler => return Verdict::Same(traces[0].pauses.len()),
                None => return self.variation.same(traces.iter().map(|trace| trace.suspensions).sum()),
            },
            Err(problem) => problem.to_owned(),
        };
        Verdict::failure(kind, self.seed, &self.variation, &self.wasm, &problem)
    }
}

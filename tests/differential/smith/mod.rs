//! Modules from wasm-smith, which uses every instruction and type, with pauses injected.

mod observe;
mod probes;

use arbitrary::Unstructured;
use fastrand::Rng;
use fermata_testkit::inject::{BUFFER_MEMORY, inject};
use fermata_testkit::pause::Schedule;
use fermata_testkit::quick_engine;
use fermata_testkit::wasmtime::Module;
use rayon::prelude::*;
use wasm_encoder::{NameMap, NameSection, Section};
use wasm_fermata::Error;
use wasm_smith::{Config, InstructionKind, InstructionKinds, MemoryOffsetChoices};
use wasmparser::{Validator, WasmFeatures};

use crate::differential::campaign::{self, Verdict};
use crate::differential::variation::Variation;
use observe::observe;
use probes::Probes;

/// How many calls and loop iterations a module may make before it traps.
const FUEL: u32 = 60;

#[test]
fn wasm_smith_modules() {
    let verdicts: Vec<_> = campaign::seeds(1000).into_par_iter().map(verdict).collect();
    campaign::conclude("wasm-smith", &verdicts, 75);
}

fn verdict(seed: u64) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let wasm = with_names(inject(&generate(&mut rng), &mut Probes::new(rng.fork())).unwrap());
    let variation = Variation::new(seed, &wasm, |options| options.memory(BUFFER_MEMORY));
    compare(&wasm, seed, &variation, &mut rng)
        .unwrap_or_else(|problem| Verdict::failure("smith", seed, &variation, &wasm, &problem))
}

fn compare(wasm: &[u8], seed: u64, variation: &Variation, rng: &mut Rng) -> Result<Verdict, String> {
    let output = match campaign::transform(wasm, &variation.options)? {
        Ok(output) => output,
        Err(Error::UninhabitedResult { .. }) => return Ok(Verdict::Skipped("a result type has no value")),
        Err(error) => return Err(format!("refused: {error}")),
    };
    let schedules = variation.schedules(rng);
    let observe_on = |engine| -> Result<_, String> {
        let original = Module::new(engine, wasm).map_err(|error| format!("the original: {error:#}"))?;
        let output = Module::new(engine, &output).map_err(|error| format!("the output: {error:#}"))?;
        let expected = observe(&original, &original, Schedule::Never, seed);
        Ok((expected, Vec::from_iter(schedules.iter().map(|&schedule| observe(&output, &original, schedule, seed)))))
    };
    let (mut expected, mut actual) = observe_on(campaign::cheap_engine())?;
    // A probe can overwrite the local that holds a charge of fuel, and then nothing ends a recursion.
    if expected.out_of_stack {
        return Ok(Verdict::Skipped("the original runs out of stack"));
    }
    if actual.iter().any(|seen| seen.out_of_stack) {
        // This one has the register allocator and the stack that users have.
        (expected, actual) = observe_on(quick_engine())?;
    }
    if expected.out_of_heap {
        return Ok(Verdict::Skipped("the original runs out of heap"));
    }
    let mut suspensions = 0;
    for (schedule, actual) in schedules.iter().zip(actual) {
        if actual.events != expected.events {
            let same = actual.events.iter().zip(&expected.events).take_while(|(a, b)| a == b).count();
            let [actual, expected] =
                [&actual, &expected].map(|seen| Vec::from_iter(seen.events.iter().skip(same).take(2)));
            return Err(format!("under {schedule:?}\n  original: {expected:.300?}\n  output:   {actual:.300?}"));
        }
        suspensions += actual.suspensions;
    }
    Ok(variation.same(suspensions))
}

fn generate(rng: &mut Rng) -> Vec<u8> {
    loop {
        let mut entropy = vec![0; 4096];
        rng.fill(&mut entropy);
        if let Ok(mut module) = wasm_smith::Module::new(config(rng), &mut Unstructured::new(&entropy)) {
            module.ensure_termination(FUEL).expect("bodies are generated");
            let wasm = module.to_bytes();
            if has_code(&wasm) {
                return wasm;
            }
        }
    }
}

/// Lists need them.
fn with_names(mut wasm: Vec<u8>) -> Vec<u8> {
    let types = Validator::new_with_features(WasmFeatures::all()).validate_all(&wasm).unwrap();
    let (mut names, mut section) = (NameMap::new(), NameSection::new());
    (0..types.as_ref().function_count()).for_each(|index| names.append(index, &format!("f{index}")));
    section.functions(&names);
    section.append_to(&mut wasm);
    wasm
}

/// With no function type among its types, wasm-smith makes no function.
fn has_code(wasm: &[u8]) -> bool {
    let mut payloads = wasmparser::Parser::new(0).parse_all(wasm);
    payloads.any(|payload| matches!(payload, Ok(wasmparser::Payload::CodeSectionEntry(_))))
}

/// Each module gets its own mix, because hundreds of numeric and vector instructions would crowd out the rest.
fn config(rng: &mut Rng) -> Config {
    use InstructionKind::{Aggregate, Control, Memory, Numeric, Parametric, Reference, Table, Variable, Vector};
    let mut kinds = vec![Control, Variable, Parametric];
    kinds.extend([Reference, Table, Aggregate].into_iter().filter(|_| rng.bool()));
    kinds.extend([Numeric, Vector, Memory].into_iter().filter(|_| rng.u8(..3) == 0));
    Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        gc_enabled: rng.bool(),
        simd_enabled: rng.bool(),
        exceptions_enabled: rng.u8(..4) > 0,
        tail_call_enabled: rng.u8(..4) > 0,
        wide_arithmetic_enabled: true,
        threads_enabled: rng.u8(..8) == 0,
        disallow_traps: rng.u8(..4) == 0,
        allow_start_export: rng.u8(..16) == 0,
        export_everything: rng.u8(..3) > 0,
        min_exports: 3,
        min_types: 1,
        max_types: 4,
        min_funcs: 2,
        max_funcs: 3,
        max_instructions: 50,
        max_imports: 0,
        max_globals: 3,
        max_tags: 2,
        max_tables: 2,
        max_table_elements: 8,
        max_element_segments: 2,
        max_elements: 4,
        max_memories: 2,
        max_memory32_bytes: 1 << 16,
        max_memory64_bytes: 1 << 16,
        max_data_segments: 1,
        memory_offset_choices: MemoryOffsetChoices(1, 0, 0),
        const_expr_fuel: 4,
        limit_arrays_in_const_exprs: true,
        ..Config::default()
    }
}

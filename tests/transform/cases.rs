//! Every file in `tests/cases`, in every configuration, never suspending and on several schedules.
//!
//! Comments at the top of a case give its `expect`ed result, and may give its `engine`, the `memory` that holds the
//! buffer, and the most bytes of `buffer` that it may use. `FERMATA_CASE` selects the cases whose names contain it.

use std::path::Path;
use std::{env, fs};

use fermata_testkit::pause::{Schedule, Trace};
use fermata_testkit::wasmtime::Module;
use fermata_testkit::{Configuration, quick_engine, tools};
use rayon::prelude::*;
use wasm_fermata::transform;
use wasmparser::{Validator, WasmFeatures};

/// Suspend never, at every pause, at every second one, and at every third.
const INTERVALS: [usize; 4] = [0, 1, 2, 3];

pub struct Case {
    pub name: String,
    pub wasm: Vec<u8>,
    text: String,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir(tools::repository("tests/cases")).unwrap();
        let mut cases: Vec<_> = entries.map(|entry| Self::read(&entry.unwrap().path())).collect();
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        cases
    }

    fn read(path: &Path) -> Self {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let wasm = wat::parse_file(path).unwrap_or_else(|error| panic!("{error}"));
        Self { name, wasm, text: fs::read_to_string(path).unwrap() }
    }

    fn setting(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(";; ")?.strip_prefix(key)?.strip_prefix(": "))
    }

    fn transform(&self, configuration: &Configuration) -> Result<Vec<u8>, String> {
        let mut options = configuration.options.clone();
        if let Some(memory) = self.setting("memory") {
            options = options.memory(memory);
        }
        let output = transform(&self.wasm, &options).map_err(|error| format!("{}: {error}", configuration.name))?;
        Ok(output.wasm)
    }

    /// Runs the original once, and then each output at each interval.
    fn traces(&self, outputs: &[Vec<u8>]) -> Result<Vec<Trace>, String> {
        let runs = [(&self.wasm, &INTERVALS[..1])].into_iter().chain(outputs.iter().map(|wasm| (wasm, &INTERVALS[..])));
        if self.setting("engine") == Some("node") {
            let jobs = runs.flat_map(|(wasm, intervals)| intervals.iter().map(|&interval| (&wasm[..], interval)));
            return Ok(Trace::on_node(&jobs.collect::<Vec<_>>()));
        }
        let mut traces = Vec::new();
        for (wasm, intervals) in runs {
            let module = Module::new(quick_engine(), wasm).map_err(|error| format!("{error:#}"))?;
            for &interval in intervals {
                let schedule = if interval == 0 { Schedule::Never } else { Schedule::Every(interval) };
                traces.push(Trace::on_wasmtime(&module, schedule).map_err(|error| format!("{error:#}"))?);
            }
        }
        Ok(traces)
    }

    fn check_behaviour(&self) -> Result<(), String> {
        let configurations = Configuration::all();
        let outputs: Result<Vec<_>, _> = configurations.iter().map(|each| self.transform(each)).collect();
        let traces = self.traces(&outputs?)?;
        let (original, traces) = traces.split_first().unwrap();
        let expected = self.setting("expect").and_then(|result| result.parse().ok());
        if original.result.as_ref().ok() != Some(&expected.ok_or("it expects nothing")?) || original.pauses.len() < 2 {
            return Err(format!("the original gives {:?} after {} pauses", original.result, original.pauses.len()));
        }

        let buffer = self.setting("buffer").map_or(usize::MAX, |bytes| bytes.parse().unwrap());
        let runs = configurations.iter().flat_map(|each| INTERVALS.map(|interval| (&each.name, interval)));
        for ((configuration, interval), trace) in runs.zip(traces) {
            let too_large = (trace.peak_buffer > buffer).then(|| format!("it takes {} bytes", trace.peak_buffer));
            if let Some(problem) = trace.difference(original).or(too_large) {
                return Err(format!("{configuration}, at interval {interval}: {problem}"));
            }
            assert_eq!(trace.suspensions, original.pauses.len().checked_div(interval).unwrap_or(0), "{}", self.name);
        }
        Ok(())
    }

    /// What an engine that can run the original is sure to have.
    fn features(&self) -> WasmFeatures {
        use WasmFeatures as Features;
        // The validator accepts these under other flags alone.
        let mut needed = Features::empty();
        needed.set(Features::TAIL_CALL, self.text.contains("return_call_ref"));
        needed.set(Features::FUNCTION_REFERENCES, self.text.contains("(ref "));

        let is_needed = |&feature: &Features| validate(&self.wasm, Features::all().difference(feature)).is_err();
        needed.extend(Features::all().iter().filter(is_needed));
        let has_exnref = needed.contains(Features::EXCEPTIONS) && !needed.contains(Features::LEGACY_EXCEPTIONS);
        if has_exnref || needed.intersects(Features::GC | Features::FUNCTION_REFERENCES) {
            needed |= Features::REFERENCE_TYPES;
        }
        if needed.contains(Features::REFERENCE_TYPES) {
            needed |= Features::BULK_MEMORY;
        }
        if needed.contains(Features::GC) {
            needed |= Features::FUNCTION_REFERENCES;
        }
        if needed.contains(Features::LEGACY_EXCEPTIONS) {
            // This is the validator's flag for tags. Node, which runs these cases, refuses the rest of it.
            needed |= Features::EXCEPTIONS;
        }
        needed
    }

    fn check_features(&self) -> Result<(), String> {
        let needed = self.features();
        for configuration in Configuration::all() {
            let extra = if configuration.multi_value { WasmFeatures::MULTI_VALUE } else { WasmFeatures::empty() };
            validate(&self.transform(&configuration)?, needed | extra)
                .map_err(|error| format!("{}: {error}", configuration.name))?;
        }
        Ok(())
    }
}

fn validate(wasm: &[u8], features: WasmFeatures) -> wasmparser::Result<()> {
    Validator::new_with_features(features).validate_all(wasm).map(drop)
}

fn check_each(check: impl Fn(&Case) -> Result<(), String> + Sync) {
    let mut cases = Case::all();
    cases.retain(|case| case.name.contains(&env::var("FERMATA_CASE").unwrap_or_default()));
    assert!(!cases.is_empty(), "no case is selected");
    let failures: Vec<_> =
        cases.par_iter().filter_map(|case| Some(format!("{}: {}", case.name, check(case).err()?))).collect();
    assert!(failures.is_empty(), "{} of {} cases fail:\n{}", failures.len(), cases.len(), failures.join("\n"));
}

#[test]
fn behave_as_the_original_does() {
    check_each(Case::check_behaviour);
}

#[test]
fn need_no_feature_that_the_original_lacks() {
    check_each(Case::check_features);
}

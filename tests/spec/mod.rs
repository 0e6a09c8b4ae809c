//! The WebAssembly specification's test suite, with pauses injected into every function of every valid module.
//!
//! The suite is not part of this repository: `FERMATA_SPEC` names a checkout of `WebAssembly/testsuite`.
//! `FERMATA_SCRIPT` selects the scripts whose paths contain it. In each round every script runs in one variant of
//! the options, and `FERMATA_ROUNDS=13` takes it through all of them.

mod node;
mod prepare;
mod script;
mod tally;
mod unfold;
mod values;
mod wasmtime;

use std::path::{Path, PathBuf};
use std::{env, fs};

use fermata_testkit::{Configuration, tools};
use rayon::prelude::*;
use wasm_fermata::OptLevel;

use script::Runner;
use tally::Tally;

#[test]
#[ignore = "needs the specification's test suite: set FERMATA_SPEC, and pass --include-ignored"]
fn the_suite_passes_under_suspension() {
    let root = tools::repository(env::var_os("FERMATA_SPEC").expect("FERMATA_SPEC is not set"));
    let mut scripts = scripts(&root);
    scripts.retain(|path| path.to_string_lossy().contains(&env::var("FERMATA_SCRIPT").unwrap_or_default()));
    assert!(!scripts.is_empty(), "there are no scripts to run in {}", root.display());

    let variants = variants();
    let rounds = env::var("FERMATA_ROUNDS").map_or(2, |rounds| rounds.parse().expect("a number"));
    for round in 0..variants.len().min(rounds) {
        let run = |(index, path): (usize, &PathBuf)| {
            // This stride reaches every variant, and mixes those with and without instrumentation.
            let (configuration, suspends) = &variants[(index + round * 7) % variants.len()];
            let name = path.strip_prefix(&root).unwrap();
            let runners =
                if name.starts_with("legacy") { &[Runner::Node, Runner::Wasmtime][..] } else { &[Runner::Wasmtime] };
            let tallies = runners.iter().map(|&runner| script::run(path, name, runner, configuration, *suspends));
            tallies.fold(Tally::default(), Tally::merge)
        };
        let tally = scripts.par_iter().enumerate().map(run).reduce(Tally::default, Tally::merge);
        println!("round {round} of {}: {} scripts, {tally}", variants.len(), scripts.len());
        if round == 0 {
            tally.print_skipped();
        }
        let failures = &tally.failures;
        assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures[..failures.len().min(60)].join("\n"));
        assert!(tally.suspensions > 0 || scripts.len() < variants.len(), "nothing suspended");
    }
}

/// Each strategy and each level under suspension, and each level without instrumentation.
fn variants() -> Vec<(Configuration, bool)> {
    let levels = [OptLevel::O1, OptLevel::O2, OptLevel::O3, OptLevel::Os, OptLevel::Oz].map(Configuration::level);
    let suspending = Configuration::strategies().chain(levels.clone()).map(|configuration| (configuration, true));
    suspending.chain(levels.map(|configuration| (configuration, false))).collect()
}

fn scripts(root: &Path) -> Vec<PathBuf> {
    let (mut directories, mut scripts) = (vec![root.to_owned()], Vec::new());
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(&directory).unwrap_or_else(|error| panic!("{}: {error}", directory.display())) {
            let path = entry.unwrap().path();
            if path.is_dir() {
                directories.push(path);
            } else if path.extension().is_some_and(|extension| extension == "wast") {
                scripts.push(path);
            }
        }
    }
    scripts.sort();
    scripts
}

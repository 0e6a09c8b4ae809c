//! Runs fermata's part of a command line, between Binaryen's parts if it has any.
//!
//! Each run of Binaryen has a step of ours on either side, which keeps names, hints and the runtime boundary safe.

use std::io;
use std::process::{ExitCode, Stdio};

use anyhow::Context;
use wasm_fermata::wasm_opt::Shares;
use wasm_fermata::{Error, Options, Output};

use super::Args;
use crate::binaryen::Binaryen;
use crate::job::{Job, Stage};
use crate::{files, terminal};

#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Outcome {
    Transformed(Output),
    /// The module uses a proposal that fermata cannot read, so Binaryen has run the whole command line.
    LeftToBinaryen(ExitCode),
}

pub fn transform(args: &Args, job: &Job, options: Options) -> anyhow::Result<Outcome> {
    let input = job.read()?;
    let is_garbage_collected = args.division.optimises() && wasm_fermata::has_gc_objects(&input.wasm);
    let lack = args.division.lack();
    let alone = || job.transform(&input, options.clone()).map(Outcome::Transformed);
    if lack.is_none() && !is_garbage_collected {
        return alone();
    }
    let Some(binaryen) = args.emcc.clone().map_or_else(Binaryen::find, |binaryen| Ok(Some(binaryen)))? else {
        lack.map_or(Ok(()), Err)?;
        args.note("Binaryen makes garbage-collected code much smaller; fermata uses its wasm-opt if that is on PATH");
        return alone();
    };

    let mut shares = args.division.shares(is_garbage_collected);
    // Binaryen would add them all to the module's own list.
    if is_garbage_collected && !wasm_fermata::has_target_features(&input.wasm) {
        shares.default_to_standard_features();
    }
    let handover = Handover { args, job, binaryen: &binaryen, shares };
    let is_for_binaryen =
        |error: &anyhow::Error| is_unreadable(error) && !args.line.instruments() && args.line.input != *"-";
    let passive = args.line.passive_options(files::read_list)?;
    let first = match handover.before(&input, &passive) {
        Ok(first) => first,
        Err(error) if is_for_binaryen(&error) => return handover.all(),
        Err(error) if lack.is_none() && !error.is::<Error>() => {
            args.note(&format!("{error}; fermata optimises this module alone"));
            return alone();
        }
        Err(error) => return Err(error),
    };
    let options = options.after_binaryen(first.is_some()).before_binaryen(!handover.shares.after.is_empty());
    let output = match job.transform(first.as_ref().unwrap_or(&input), options) {
        Err(error) if is_for_binaryen(&error) => return handover.all(),
        output => handover.after(output?, passive)?,
    };
    handover.announce();
    Ok(Outcome::Transformed(output))
}

fn is_unreadable(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Invalid { .. }))
}

impl Args {
    /// emcc's user has chosen Binaryen already, and expects a build to be silent.
    fn note(&self, text: &str) {
        if !self.line.quiet && self.emcc.is_none() {
            terminal::line(&format!("note: {text}"));
        }
    }
}

struct Handover<'h> {
    args: &'h Args,
    job: &'h Job<'h>,
    binaryen: &'h Binaryen,
    shares: Shares<'h>,
}

impl Handover<'_> {
    fn before(&self, input: &Stage, passive: &Options) -> anyhow::Result<Option<Stage>> {
        if self.shares.before.is_empty() {
            return Ok(None);
        }
        let mut prepared = self.job.transform(input, passive.clone().before_binaryen(true))?;
        let stage = self.run(&mut prepared, &self.shares.before)?;
        // The main step repeats the notes.
        prepared.report.warnings.retain(|warning| !warning.is_note());
        terminal::warnings(&prepared.report.warnings);
        Ok(Some(stage))
    }

    fn after(&self, mut output: Output, passive: Options) -> anyhow::Result<Output> {
        if self.shares.after.is_empty() {
            return Ok(output);
        }
        // The command line need not enable the features that our code uses. The last step validates the result.
        let passes = [&self.shares.after[..], &["--no-validation"]].concat();
        let mut last = self.job.transform(&self.run(&mut output, &passes)?, passive.after_binaryen(true))?;
        last.report = output.report;
        Ok(last)
    }

    fn run(&self, prepared: &mut Output, passes: &[&str]) -> anyhow::Result<Stage> {
        let stage = Stage { wasm: std::mem::take(&mut prepared.wasm), source_map: prepared.source_map.take() };
        let passes = prepared.report.binaryen_flags.iter().chain(passes).copied();
        let stdout = if self.args.writes_to_stdout() { io::stderr().into() } else { Stdio::inherit() };
        self.binaryen.run(stage, passes.chain(self.shares.settings.iter().map(String::as_str)), stdout)
    }

    fn all(&self) -> anyhow::Result<Outcome> {
        let program = &self.binaryen.wasm_opt;
        self.args.note(&format!("fermata cannot read this module, so {} runs the whole command", program.display()));
        let status = Binaryen::command(program).args(&self.args.given).status();
        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Outcome::LeftToBinaryen(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
    }

    fn announce(&self) {
        let parts = [(&self.shares.before, "before"), (&self.shares.after, "after")].into_iter();
        let parts = parts.filter(|(passes, _)| !passes.is_empty());
        let parts: Vec<_> = parts.map(|(passes, when)| format!("`{}` {when} fermata", passes.join(" "))).collect();
        let Binaryen { wasm_opt, release } = self.binaryen;
        self.args.note(&format!("Binaryen {release} ({}) ran {}", wasm_opt.display(), parts.join(", and ")));
    }
}

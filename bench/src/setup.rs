//! What every section needs: the settings, the corpus and the two tools.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fermata_testkit::{TempDir, tempdir, tools};

use crate::Args;
use crate::cost::{self, Cost};
use crate::table::Targets;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Level {
    #[value(name = "none")]
    Default,
    O2,
    O3,
    Oz,
}

impl Level {
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Default => &[],
            Self::O2 => &["-O2"],
            Self::O3 => &["-O3"],
            Self::Oz => &["-Oz"],
        }
    }

    pub fn label(self) -> String {
        [&["fermata"], self.flags()].concat().join(" ")
    }

    /// The arguments that instrument at this level.
    pub fn instrument(self) -> Vec<&'static str> {
        [&["instrument"], self.flags()].concat()
    }
}

pub struct Bench {
    pub programs: Vec<String>,
    pub levels: Vec<Level>,
    pub runs: u32,
    pub reuse: bool,
    pub fermata: PathBuf,
    pub targets: Targets,
    scratch: TempDir,
    scratch_files: Cell<u32>,
}

impl Bench {
    pub fn new(args: &Args) -> Result<Self> {
        let fermata = args.fermata.clone();
        ensure!(fermata.exists(), "{} is missing", fermata.display());
        Ok(Self {
            programs: args.programs.clone(),
            levels: args.levels.clone(),
            runs: args.runs,
            reuse: args.reuse,
            fermata,
            targets: Targets::default(),
            scratch: tempdir()?,
            scratch_files: Cell::new(0),
        })
    }

    /// A new path for a module, which lasts as long as the benchmark.
    pub fn scratch_file(&self) -> PathBuf {
        self.scratch.path().join(format!("{}.wasm", self.scratch_files.replace(self.scratch_files.get() + 1)))
    }

    /// A program of the corpus, built first if need be.
    pub fn corpus(&self, program: &str) -> Result<PathBuf> {
        let built = Command::new(tools::repository("scripts/corpus.sh")).arg(program).status()?;
        ensure!(built.success(), "cannot build {program}");
        Ok(tools::corpus(program))
    }

    /// Runs `fermata ARGUMENTS INPUT`, and returns the path of its output.
    pub fn transform(&self, arguments: &[&str], input: &Path) -> Result<PathBuf> {
        let output = self.scratch_file();
        cost::of(&command_line(&self.fermata, arguments, input, &output))?;
        Ok(output)
    }

    /// The command line of `fermata ARGUMENTS INPUT`, with a scratch file as its output.
    pub fn command(&self, arguments: &[&str], input: &Path) -> Vec<OsString> {
        command_line(&self.fermata, arguments, input, &self.scratch_file())
    }

    /// As `transform`, with its typical cost.
    pub fn measure_transform(&self, arguments: &[&str], input: &Path) -> Result<(PathBuf, Cost)> {
        let output = self.scratch_file();
        let cost = cost::of_each(&[command_line(&self.fermata, arguments, input, &output)], self.runs)?[0];
        Ok((output, cost))
    }

    /// Runs `wasm-opt ARGUMENTS INPUT` once. The output is kept in the corpus as `binaryen/NAME.wasm`.
    pub fn binaryen(&self, arguments: &[&str], input: &Path, name: &str) -> Result<(PathBuf, Cost)> {
        let directory = input.with_file_name("binaryen");
        let (output, record) = (directory.join(format!("{name}.wasm")), directory.join(format!("{name}.cost")));
        if self.reuse && output.exists() && record.exists() {
            return Ok((output, fs::read_to_string(record)?.parse()?));
        }
        fs::create_dir_all(directory)?;
        let cost = cost::of(&command_line(tools::native_binaryen().get_program().as_ref(), arguments, input, &output))?;
        fs::write(record, cost.to_string())?;
        Ok((output, cost))
    }

    /// The typical seconds for each of `items`, as [`cost::medians`] finds them.
    pub fn median_times<T>(&self, items: &[T], mut time: impl FnMut(&T) -> Result<Duration>) -> Result<Vec<f64>> {
        cost::medians(items, self.runs, |item| Ok(time(item)?.as_secs_f64()))
    }
}

fn command_line(program: &Path, arguments: &[&str], input: &Path, output: &Path) -> Vec<OsString> {
    let files = [input.into(), "-o".into(), output.into()];
    std::iter::once(program.into()).chain(arguments.iter().map(Into::into)).chain(files).collect()
}

//! Finds and runs Binaryen's own `wasm-opt`.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::Context;

use crate::job::Stage;
use crate::terminal::{self, mistake};

const VARIABLE: &str = "FERMATA_WASM_OPT";
/// Set for whatever fermata takes to be Binaryen.
const NESTED: &str = "FERMATA_NESTED";

#[derive(Clone)]
pub struct Binaryen {
    pub wasm_opt: PathBuf,
    pub release: u32,
}

impl Binaryen {
    /// The one that the variable names, or else the first on PATH.
    pub fn find() -> anyhow::Result<Option<Self>> {
        match env::var_os(VARIABLE) {
            _ if Self::is_nested() => Ok(None),
            Some(named) if named.is_empty() => Ok(None),
            Some(named) => Self::at(named.clone().into()).map(Some).ok_or_else(|| {
                let message = format!("{VARIABLE} is {}, which is not Binaryen's wasm-opt", named.display());
                mistake(message, "give the path of that program, or unset the variable")
            }),
            None => {
                let path = env::var_os("PATH").unwrap_or_default();
                // A relative entry would run whatever lies in the directory of the build.
                let mut directories = env::split_paths(&path).filter(|directory| directory.is_absolute());
                Ok(directories.find_map(|directory| Self::in_directory(&directory)))
            }
        }
    }

    pub fn in_directory(directory: &Path) -> Option<Self> {
        Self::at(directory.join(format!("wasm-opt{EXE_SUFFIX}")))
    }

    /// Only its answer tells Binaryen from fermata behind a link, a copy or a script.
    fn at(wasm_opt: PathBuf) -> Option<Self> {
        let answer = Self::command(&wasm_opt).arg("--version").stdin(Stdio::null()).output().ok()?;
        let answer = String::from_utf8(answer.stdout).ok().filter(|answer| !answer.contains("(fermata "))?;
        let release = answer.strip_prefix("wasm-opt version ")?.split_whitespace().next()?.parse().ok()?;
        Some(Self { wasm_opt, release })
    }

    /// If this should lead back to fermata after all, that one hands nothing on.
    pub fn command(program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env(NESTED, "1");
        command
    }

    /// Whether this process was started by such a command.
    pub fn is_nested() -> bool {
        env::var_os(NESTED).is_some()
    }

    /// Runs it on a copy of the module, and keeps names. What its passes print goes to `stdout`.
    pub fn run<'f>(&self, input: Stage, flags: impl Iterator<Item = &'f str>, stdout: Stdio) -> anyhow::Result<Stage> {
        let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
        let [module, map] = ["module.wasm", "module.wasm.map"].map(|name| directory.path().join(name));
        let mut command = Self::command(&self.wasm_opt);
        command.args(flags).arg("-g").arg(&module).arg("-o").arg(&module).stdout(stdout);
        fs::write(&module, input.wasm).context("cannot write a temporary file")?;
        if let Some(contents) = &input.source_map {
            fs::write(&map, contents).context("cannot write a temporary file")?;
            command.arg("--input-source-map").arg(&map).arg("--output-source-map").arg(&map);
        }
        let name = self.wasm_opt.display();
        let outcome = command.output().with_context(|| format!("cannot run {name}"))?;
        let said = String::from_utf8_lossy(&outcome.stderr);
        if !outcome.status.success() {
            let cause =
                said.lines().find(|line| !line.trim().is_empty()).map_or(outcome.status.to_string(), Into::into);
            let help =
                "check the passes and the --enable flags against its --help, or name a newer one in FERMATA_WASM_OPT";
            return Err(mistake(format!("Binaryen {} ({name}) failed: {cause}", self.release), help));
        }
        said.lines().for_each(terminal::line);
        let read = |path| fs::read(path).with_context(|| format!("cannot read the output of {name}"));
        Ok(Stage { wasm: read(&module)?, source_map: input.source_map.map(|_| read(&map)).transpose()? })
    }
}

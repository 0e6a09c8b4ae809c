//! `fermata setup`: directories through which one project's toolchain calls fermata in place of Binaryen.
//!
//! ```text
//! DIR/.gitignore                          also shows that the directory is ours to change
//! DIR/wasm-opt                            for PATH
//! DIR/bin/wasm-opt, wasm-metadce, wasm2js for emcc, with a link to each other tool of Binaryen
//! DIR/bin/binaryen-root                   the path of that Binaryen
//! ```

use std::env::consts::EXE_SUFFIX;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::Context;

use crate::binaryen::Binaryen;
use crate::files;
use crate::terminal::{self, mistake};

const MARK: (&str, &str) = (".gitignore", "# Made by `fermata setup`, for this machine.\n*\n");
const RECORD: &str = "binaryen-root";
const OUR_TOOLS: [&str; 3] = ["wasm-opt", "wasm-metadce", "wasm2js"];
const EM_CONFIG: &str = if cfg!(windows) { "em-config.bat" } else { "em-config" };
const NAME_BINARYEN: &str = "put emcc on PATH, and `unset EM_BINARYEN_ROOT` if that is left from an earlier setup; \
    or pass --binaryen ROOT, where ROOT/bin holds Binaryen's tools";

const EXAMPLES: &str = "\
Each prints the line that a shell has to run, and changes nothing outside DIR.

Examples:
  eval \"$(fermata setup emscripten .fermata)\" && emcc -O2 -sASYNCIFY main.c
  eval \"$(fermata setup path .fermata)\" && wasm-pack build";

/// Make a directory through which a toolchain calls fermata in place of Binaryen
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    toolchain: Toolchain,
}

#[derive(clap::Subcommand)]
enum Toolchain {
    /// Make a root for EM_BINARYEN_ROOT
    Emscripten {
        /// A new or empty directory, or one from an earlier setup
        dir: PathBuf,
        /// The Binaryen to stand in for; by default the one that emcc uses
        #[arg(long, value_name = "ROOT")]
        binaryen: Option<PathBuf>,
    },
    /// Make a directory for PATH, with a wasm-opt in it
    Path {
        /// A new or empty directory, or one from an earlier setup
        dir: PathBuf,
    },
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let fermata = env::current_exe().context("cannot find fermata's own file")?;
    let line = match args.toolchain {
        Toolchain::Path { dir } => {
            let absolute = std::path::absolute(&dir)?;
            if let Err(cause) = env::join_paths([&absolute]) {
                let message = format!("{} cannot be put on PATH: {cause}", absolute.display());
                return Err(mistake(message, "name a directory without that character in its path"));
            }
            let dir = claim(&dir, |dir| link(&fermata, &dir.join(format!("wasm-opt{EXE_SUFFIX}"))))?;
            format!("export PATH={}:\"$PATH\"\n", quoted(&dir))
        }
        Toolchain::Emscripten { dir, binaryen } => {
            let root = real_root(&binaryen.map_or_else(root_of_emcc, Ok)?)?;
            let dir = claim(&dir, |dir| stand_in(&fermata, &root, &dir.join("bin")))?;
            format!("export EM_BINARYEN_ROOT={}\n", quoted(&dir))
        }
    };
    files::print(line.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The Binaryen that `program` stands in for, if it lies in a root for emcc.
pub fn binaryen_behind(program: &Path) -> anyhow::Result<Option<Binaryen>> {
    let bin = program.parent().filter(|bin| *bin != "" && !Binaryen::is_nested());
    let Some(root) = bin.and_then(recorded_root) else { return Ok(None) };
    Binaryen::in_directory(&root.join("bin")).map(Some).ok_or_else(|| {
        let message = format!("{} stands in for the Binaryen in {}, which is gone", program.display(), root.display());
        mistake(message, "unset EM_BINARYEN_ROOT, and run `fermata setup emscripten` again")
    })
}

fn recorded_root(bin: &Path) -> Option<PathBuf> {
    Some(fs::read_to_string(bin.join(RECORD)).ok()?.trim_end_matches(['\r', '\n']).into())
}

fn root_of_emcc() -> anyhow::Result<PathBuf> {
    let failure =
        |cause| mistake(format!("cannot ask Emscripten's em-config where Binaryen is: {cause}"), NAME_BINARYEN);
    let answer = Command::new(EM_CONFIG).arg("BINARYEN_ROOT").output().map_err(|error| failure(error.to_string()))?;
    if !answer.status.success() {
        return Err(failure(String::from_utf8_lossy(&answer.stderr).trim().to_owned()));
    }
    Ok(String::from_utf8_lossy(&answer.stdout).trim_end_matches(['\r', '\n']).into())
}

/// After an earlier setup, emcc names that one's directory.
fn real_root(named: &Path) -> anyhow::Result<PathBuf> {
    let recorded = recorded_root(&named.join("bin"));
    if let Some(root) = &recorded {
        terminal::line(&format!(
            "note: keeping the Binaryen in {}, from the setup in {}; to take the one of another Emscripten, \
             `unset EM_BINARYEN_ROOT` and run this again",
            root.display(),
            named.display()
        ));
    }
    let root = std::path::absolute(recorded.as_deref().unwrap_or(named))?;
    match Binaryen::in_directory(&root.join("bin")) {
        Some(_) => Ok(root),
        None => {
            Err(mistake(format!("there is no wasm-opt of Binaryen in {}", root.join("bin").display()), NAME_BINARYEN))
        }
    }
}

/// Makes the directory ours and fills it. Returns its absolute path.
fn claim(dir: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> anyhow::Result<PathBuf> {
    // Making the missing part would lead the path to another directory, which may be in use.
    if let Some(detour) = dir.ancestors().find(|part| part.ends_with("..") && !part.exists()) {
        let message = format!("cannot set up {}: there is no directory {}", dir.display(), detour.display());
        return Err(mistake(message, "name the directory without `..`"));
    }
    let failure = || format!("cannot set up {}", dir.display());
    fs::create_dir_all(dir).with_context(failure)?;
    let is_ours = fs::read_to_string(dir.join(MARK.0)).is_ok_and(|text| text.lines().eq(MARK.1.lines()));
    if !is_ours && fs::read_dir(dir).with_context(failure)?.next().is_some() {
        let message = format!("{} holds files that `fermata setup` did not make", dir.display());
        return Err(mistake(message, "name a new directory"));
    }
    let make = || {
        if !is_ours {
            fs::write(dir.join(MARK.0), MARK.1)?;
        }
        fill(dir)?;
        std::path::absolute(dir)
    };
    make().with_context(failure)
}

fn stand_in(fermata: &Path, root: &Path, bin: &Path) -> io::Result<()> {
    let record = root.to_str().ok_or_else(|| io::Error::other("the path of Binaryen is not Unicode"))?;
    if bin.is_symlink() {
        fs::remove_file(bin)?;
    }
    fs::create_dir_all(bin)?;
    for entry in fs::read_dir(root.join("bin"))? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"wasm") {
            link(&entry.path(), &bin.join(entry.file_name()))?;
        }
    }
    OUR_TOOLS.iter().try_for_each(|tool| link(fermata, &bin.join(format!("{tool}{EXE_SUFFIX}"))))?;
    remove(&bin.join(RECORD))?;
    fs::write(bin.join(RECORD), format!("{record}\n"))
}

/// On Windows, where a link needs privileges, it is a copy.
fn link(target: &Path, name: &Path) -> io::Result<()> {
    remove(name)?;
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, name);
    #[cfg(not(unix))]
    return fs::copy(target, name).map(drop);
}

fn remove(name: &Path) -> io::Result<()> {
    fs::remove_file(name).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// For a POSIX shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

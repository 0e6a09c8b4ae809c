//! `fermata completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::{Command, files};

const EXAMPLES: &str = "\
Examples:
  source <(fermata completions bash)
  fermata completions zsh > ~/.zfunc/_fermata
  fermata completions fish > ~/.config/fish/completions/fermata.fish";

/// Print a script that makes a shell complete fermata's commands and options
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell to write it for
    shell: clap_complete::Shell,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "fermata", &mut script);
    files::print(&script)?;
    Ok(ExitCode::SUCCESS)
}

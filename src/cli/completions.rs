//! `strainwatch completions`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap_complete::Shell;

/// Prints a script that completes commands and options in a shell.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  strainwatch completions bash > ~/.local/share/bash-completion/completions/strainwatch
  strainwatch completions fish > ~/.config/fish/completions/strainwatch.fish")]
pub struct Completions {
    /// The shell to write it for.
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // In memory first, as the generator panics when a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command(), "strainwatch", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}

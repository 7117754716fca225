//! `strainwatch man`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Command, builder::Resettable};
use clap_mangen::roff::{Roff, roman};

/// Writes the man pages: one for the program, and one for each command.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  strainwatch man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder to write to.
    dir: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<ExitCode> {
        let mut command = super::command().disable_help_subcommand(true);
        command.build();
        fs::create_dir_all(&self.dir)
            .and_then(|()| write_pages(&command, &self.dir))
            .with_context(|| format!("cannot write to {}; name another folder", self.dir.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn write_pages(command: &Command, folder: &Path) -> std::io::Result<()> {
    let page = clap_mangen::Man::new(command.clone().after_help(Resettable::Reset))
        .source(concat!("strainwatch ", env!("CARGO_PKG_VERSION")))
        .date("\"\"");
    let mut text = Vec::new();
    page.render(&mut text)?;
    closing_sections(&command.get_after_help().map(ToString::to_string).unwrap_or_default()).to_writer(&mut text)?;
    fs::write(folder.join(page.get_filename()), text)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}

/// The end of `--help`, which the generator would run together as one paragraph.
fn closing_sections(help: &str) -> Roff {
    let mut roff = Roff::new();
    for line in help.lines().filter(|line| !line.is_empty()) {
        match line.strip_suffix(':') {
            Some(title) => roff.control("SH", [title.to_uppercase().as_str()]),
            None => roff.text([roman(line.trim_start())]).control("br", []),
        };
    }
    roff
}

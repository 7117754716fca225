//! `strainwatch stack`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::Times;
use crate::{sinks::Stacked, stages::Registry};

/// Adds up stacks of correlations or spectra into one, weighting each value by its count.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  strainwatch stack out/products/noise --start 2024-03-01 --end 2024-04-01 --out march.h5"
)]
pub struct Stack {
    /// Stacks, or folders of them.
    #[arg(required = true, value_name = "PATH")]
    stacks: Vec<PathBuf>,
    /// The file to write, which must not exist yet. It is a stack too.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    times: Times,
}

impl Stack {
    pub fn run(self, _: &Registry) -> Result<ExitCode> {
        ensure!(!self.out.exists(), "{} exists; remove it, or give another file with --out", self.out.display());
        let (times, mut found) = (self.times.range()?, BTreeSet::new());
        for entry in self.stacks.iter().flat_map(|root| WalkDir::new(root).follow_links(true)) {
            let entry = entry.context("cannot list the stacks; give a sink's folder, such as out/products/NAME")?;
            let is_named = entry.path().extension().is_some_and(|extension| extension == "h5");
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if entry.file_type().is_file() && (entry.depth() == 0 || is_named && !is_hidden) {
                let stacked = Stacked::open(entry.path())?;
                if times.contains(&stacked.time) {
                    found.insert((stacked.coverage.extent().start, entry.path().canonicalize()?));
                }
            }
        }
        let paths: Vec<_> = found.iter().map(|(_, path)| &**path).collect();
        paths
            .first()
            .context("found no stack; give a sink's folder, and a --start and --end that stacks begin between")?;
        let sum = Stacked::sum(&paths)?;
        sum.write(&self.out)?;
        let extent = sum.coverage.extent();
        let (out, stacks, segments) = (self.out.display(), paths.len(), sum.count());
        writeln!(
            io::stdout(),
            "{out}: {stacks} stacks of {segments} segments, from {} to {}",
            extent.start,
            extent.end
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

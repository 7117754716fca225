//! `strainwatch init`.

use std::{
    io::{self, Write},
    path::{self, Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};

use super::{fitting, load_array};
use crate::{archive::Archive, config::Config, engine::Mode, stages::Registry};

/// Prints a commented configuration that is fitted to some recordings, and detects earthquakes as it stands.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  strainwatch init /data/fibre > site.toml\n  strainwatch batch site.toml /data/fibre"
)]
pub struct Init {
    /// Recordings, or folders of them. The daemon will watch the folder of the first.
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// A configuration whose [array] table says what the files do not. The table is carried over.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Init {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        let array = load_array(self.config.as_deref(), registry)?;
        let archive = Archive::scan(&self.data, &array)?;
        // The newest acquisition is the one that the daemon will meet.
        let layout = &archive
            .segments
            .last()
            .with_context(|| {
                let causes: String = archive.unreadable.iter().take(20).map(|file| format!("\n  {file}")).collect();
                let named: Vec<_> = self.data.iter().map(|path| path.display().to_string()).collect();
                format!("found no readable recording in {}{causes}", named.join(", "))
            })?
            .timeline
            .layout;
        archive.unreadable.iter().take(20).for_each(|file| tracing::warn!("skipped {file}"));
        if let Some(other) = archive.segments.iter().find(|other| !other.timeline.layout.same_acquisition(layout)) {
            tracing::warn!("fitted to the newest data, {layout}; older ones have {}", other.timeline.layout);
        }
        let first = path::absolute(&self.data[0])?;
        let folder = if first.is_dir() { first.as_path() } else { first.parent().unwrap_or(&first) };
        if folder != first {
            tracing::warn!(
                "`run` will watch the whole of {}, and `check` takes its newest recording; if it holds other \
                 acquisitions, give these files a folder of their own, or change `path` under [source]",
                folder.display()
            );
        }
        let text = fitting::configuration(layout, folder, self.config.is_some().then_some(&array))?;
        let planned =
            Config::parse(&text, Path::new("init"), registry).and_then(|config| config.plan(layout, Mode::Live));
        planned.with_context(|| format!("no configuration fits {layout}"))?;
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

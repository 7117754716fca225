//! `strainwatch cut`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};

use super::{SKIPPED_FILES, load_config};
use crate::{
    archive::{Archive, Segment, SpoolFile, Unreadable},
    config::Config,
    formats::Recording,
    signal::Timestamp,
    sources::SourceSettings,
    stages::Registry,
    store::Catalogue,
};

/// Copies a span of the raw data to PRODML files, in the source's sample type. It works while the daemon runs.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  strainwatch cut site.toml --start 2024-03-21T07:37:00 --end 2024-03-21T07:39:00 --to request"
)]
pub struct Cut {
    /// The configuration.
    config: PathBuf,
    /// Recordings, or folders of them. By default, the watched folder or the daemon's spool.
    archive: Vec<PathBuf>,
    /// The start of the span. A time with no zone is UTC.
    #[arg(long, value_name = "TIME")]
    start: Timestamp,
    /// Its end.
    #[arg(long, value_name = "TIME")]
    end: Timestamp,
    /// The folder to write to.
    #[arg(long, value_name = "DIR", default_value = ".")]
    to: PathBuf,
    /// The daemon's output folder, instead of the configuration's `output_dir`.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Cut {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        ensure!(self.start < self.end, "--end must be after --start");
        let config = load_config(&self.config, self.out, registry)?;
        let (segments, unreadable) = held(&config, &self.archive)?;
        let cutout = config.cutter().cut(&self.to, "", self.start..self.end, &segments)?;
        // A file whose header is unreadable has no known time, so it may belong to the span.
        let skipped: BTreeSet<_> = unreadable.iter().chain(&cutout.unreadable).cloned().collect();
        skipped.iter().for_each(|file| eprintln!("skipped {file}"));
        let has_failed = !cutout.unreadable.is_empty();
        let files = cutout.publish()?;
        if files.is_empty() {
            ensure!(!has_failed, "none of the data between --start and --end can be read; repair the files above");
            let times = |segment: &Segment| {
                let (first, last) = segment.pieces.first().zip(segment.pieces.last())?;
                Some([first.rows.start, last.rows.end].map(|row| segment.timeline.clock.time(row).rounded_to_micros()))
            };
            let times: Vec<_> = segments.iter().filter_map(times).flatten().collect();
            let (first, last) = times.iter().min().zip(times.iter().max()).context("found no data; name an archive")?;
            bail!("no data lie between --start and --end; those that are held run from {first} to {last}");
        }
        files.iter().try_for_each(|file| writeln!(io::stdout(), "{}", self.to.join(&file.path).display()))?;
        Ok(if skipped.is_empty() { ExitCode::SUCCESS } else { SKIPPED_FILES.into() })
    }
}

fn held(config: &Config, archive: &[PathBuf]) -> Result<(Vec<Segment>, Vec<Unreadable>)> {
    let roots = match &config.source {
        _ if !archive.is_empty() => archive.to_vec(),
        Some(SourceSettings::Directory(directory)) => vec![config.folder().join(&directory.path)],
        Some(_) => {
            let saved = Catalogue::open(&config.output_dir)?.saved(&config.output_dir)?;
            return Ok((saved.tracks.into_values().map(|track| with_newest_rows(track.segment)).collect(), Vec::new()));
        }
        None => bail!("{} has no [source]; name the recordings after it", config.path.display()),
    };
    let scanned = Archive::scan(&roots, &config.array)?;
    Ok((scanned.segments, scanned.unreadable))
}

/// The spool's last file may have grown since the daemon last noted its length.
fn with_newest_rows(mut segment: Segment) -> Segment {
    if let Some(piece) = segment.pieces.last_mut()
        && let Ok(file) = SpoolFile::open(&piece.file.path)
    {
        piece.rows.end = piece.rows.start + file.header().rows() as i64;
        segment.timeline.rows.end = segment.timeline.rows.end.max(piece.rows.end);
    }
    segment
}

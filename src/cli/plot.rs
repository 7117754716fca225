//! `strainwatch plot`.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};

use super::{SKIPPED_FILES, Times, load_array};
use crate::{
    archive::{self, Archive, Segment, Unreadable, is_output_folder},
    formats::{ArraySettings, h5::open_unlocked},
    plot::{self, Figure, Options},
    signal::{Event, Timestamp},
    sinks::{CUTOUTS, PRODUCTS},
    stages::Registry,
    store::Catalogue,
};

/// Held data are drawn in place of a cut-out if they cover this many times as much.
const WORTH_MORE: f64 = 1.01;

/// Draws a recording, a product, a correlation gather, spectra, a template or an event as a PNG.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  strainwatch plot /data/das --out day.png
  strainwatch plot /data/das --start 2024-03-21T07:37 --end 2024-03-21T07:38 --channels 200:900 --band 2:20
  strainwatch plot out/products/noise --source 100
  strainwatch plot templates/quake.h5
  strainwatch plot out /data/das --event last")]
pub struct Plot {
    /// Files, or folders of them. With --event: an output folder, then any recordings.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The file to write.
    #[arg(long, value_name = "FILE", default_value = "plot.png")]
    out: PathBuf,
    /// An event's id, or `last`. With no recordings, it is drawn from its cut-out or from what the daemon holds.
    #[arg(long, value_name = "ID")]
    event: Option<String>,
    #[command(flatten)]
    times: Times,
    #[command(flatten)]
    options: Options,
    /// A configuration whose `[array]` table says what the recordings do not.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Plot {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        let is_png = self.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
        ensure!(is_png, "give --out a name that ends in .png");
        ensure!(
            self.options.limits.is_none_or(|limits| limits.0[0] < limits.0[1]),
            "give --limits two numbers that differ"
        );
        let (array, mut skipped) = (load_array(self.config.as_deref(), registry)?, Vec::new());
        let figure = match &self.event {
            Some(id) => self.event(id, &array, &mut skipped),
            None => self.files(&array, &mut skipped),
        };
        skipped.iter().for_each(|file| tracing::warn!("skipped {file}"));
        fs::write(&self.out, figure?.png(&self.options)?)
            .with_context(|| format!("cannot write {}; give another --out", self.out.display()))?;
        writeln!(io::stdout(), "{}", self.out.display())?;
        Ok(if skipped.is_empty() { ExitCode::SUCCESS } else { SKIPPED_FILES.into() })
    }

    fn files(&self, array: &ArraySettings, skipped: &mut Vec<Unreadable>) -> Result<Figure> {
        if let Some(folder) = self.paths.iter().find(|path| is_output_folder(path)) {
            let sinks = fs::read_dir(folder.join(PRODUCTS)).into_iter().flatten().flatten();
            let sinks: String = sinks.map(|sink| format!(", or {}", sink.path().display())).collect();
            bail!("{} is an output folder; give `--event last` or an event's id{sinks}", folder.display());
        }
        let (files, _) = archive::list(&self.paths)?;
        let is_hdf5 = |path: &&Path| path.extension().is_some_and(|extension| extension == "h5");
        let ours: Vec<&Path> = files.iter().map(|file| &*file.path).filter(is_hdf5).collect();
        let first = ours.first().and_then(|path| open_unlocked(path).ok());
        let more = if self.paths.len() > 1 { format!(" and {} more", self.paths.len() - 1) } else { String::new() };
        let title = format!("{}{more}", self.paths[0].display());
        match first {
            Some(file) if file.attr("strainwatch_stack").is_ok() => {
                plot::stacks(title, &ours, &self.times.range()?, &self.options)
            }
            Some(file) if file.link_exists("waveforms") && file.link_exists("moveouts") => {
                ensure!(ours.len() == 1, "these are {} templates; give one, such as {}", ours.len(), ours[0].display());
                plot::template(ours[0], &self.options)
            }
            _ => {
                ensure!(self.options.source.is_none(), "only a correlation gather has a source; leave out --source");
                let segments = scan(&self.paths, array, skipped)?;
                if segments.is_empty() && files.iter().any(|file| is_miniseed(&file.path)) {
                    bail!(
                        "{title} holds miniSEED, which `plot` cannot read; draw it with ObsPy, or add an `hdf5` sink"
                    );
                }
                let (figure, unreadable) = plot::series(title, &segments, array, self.times.range()?, &self.options)?;
                skipped.extend(unreadable);
                Ok(figure)
            }
        }
    }

    fn event(&self, id: &str, array: &ArraySettings, skipped: &mut Vec<Unreadable>) -> Result<Figure> {
        let (folder, recordings) = (&self.paths[0], &self.paths[1..]);
        let catalogue = Catalogue::open(folder)?;
        let event = find(&catalogue, id)?.with_context(|| {
            format!("{0} has no such event; `strainwatch events {0}` lists their ids", folder.display())
        })?;
        let span = plot::event_span(&event);
        let times = self.times.start.unwrap_or(span.start)..self.times.end.unwrap_or(span.end);
        ensure!(!times.is_empty(), "the event is at {}; give a --start before --end", event.time);
        let (segments, array) = if recordings.is_empty() {
            let (held, cutouts) = (held(&catalogue, folder), cutouts(folder, &event));
            let held_s = plot::readable_s(&held, array, &times);
            ensure!(
                held_s > 0.0 || !cutouts.is_empty(),
                "the event has no cut-out; name the recordings after {}, with --config if they need its [array]",
                folder.display()
            );
            // A cut-out states what `[array]` said.
            let plain = ArraySettings::default();
            let cut = if cutouts.is_empty() { Vec::new() } else { scan(&cutouts, &plain, skipped)? };
            if held_s > WORTH_MORE * plot::readable_s(&cut, &plain, &times) {
                (held, array.clone())
            } else {
                (cut, plain)
            }
        } else {
            (scan(recordings, array, skipped)?, array.clone())
        };
        let (figure, unreadable) = plot::event(&event, &segments, &array, times, &self.options)?;
        skipped.extend(unreadable);
        Ok(figure)
    }
}

fn scan(paths: &[PathBuf], array: &ArraySettings, skipped: &mut Vec<Unreadable>) -> Result<Vec<Segment>> {
    let archive = Archive::scan(paths, array)?;
    archive.conflicts.iter().for_each(|conflict| tracing::warn!("{conflict}"));
    skipped.extend(archive.unreadable);
    Ok(archive.segments)
}

/// A record starts with a sequence number and a letter for its quality, or in version 3 with a signature.
fn is_miniseed(path: &Path) -> bool {
    let mut head = [0; 7];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && (head.starts_with(b"MS\x03") || (head[..6].iter().all(u8::is_ascii_digit) && b"DRQM".contains(&head[6])))
}

fn find(catalogue: &Catalogue, id: &str) -> Result<Option<Event>> {
    if id != "last" {
        return catalogue.event(id);
    }
    Ok(catalogue.latest(Timestamp::MAX, 1, false)?.pop())
}

fn cutouts(folder: &Path, event: &Event) -> Vec<PathBuf> {
    let root = folder.join(PRODUCTS).join(CUTOUTS);
    let files = archive::walk(&root).flatten().map(|file| file.path.to_path_buf());
    files.filter(|path| path.to_string_lossy().ends_with(&format!("_{}.h5", event.id))).collect()
}

/// What the daemon's spool or watched folder holds.
fn held(catalogue: &Catalogue, folder: &Path) -> Vec<Segment> {
    // A batch keeps no journal.
    let tracks = catalogue.saved(folder).map(|saved| saved.tracks).unwrap_or_default();
    tracks.into_values().map(|track| track.segment).collect()
}

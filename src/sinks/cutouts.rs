//! Cut-outs: the raw data of a span, read back from the input in its own sample type.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Description, PRODUCTS, ProdmlFile, Product, compact, draft::Draft};
use crate::{
    archive::{Piece, PieceReader, Segment, Unreadable},
    formats::ArraySettings,
    require,
    signal::{Event, Layout, Rows, SampleType, Seconds, Status, Timestamp, overlap, row_count},
};

/// The name under which cut-outs stand among the sinks' products.
pub const CUTOUTS: &str = "cutouts";
const MAX_SPAN_S: f64 = 3600.0;

/// The `[cutouts]` table: keeps the raw data around events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cutouts {
    /// How long before an event's time its cut-out starts. The default is 10.
    pub before_s: Seconds,
    /// How long after that time it ends. The default is 20.
    pub after_s: Seconds,
    /// Only the first so many events of each UTC day get one. The default is 20.
    pub max_per_day: usize,
    /// Only events with at least this score get one.
    pub min_score: Option<f32>,
    /// Whether samples are compressed without loss, in a way that every HDF5 reader knows.
    pub compress: bool,
}

impl Default for Cutouts {
    fn default() -> Self {
        Self { before_s: Seconds(10.0), after_s: Seconds(20.0), max_per_day: 20, min_score: None, compress: false }
    }
}

impl Cutouts {
    /// Checks the keys.
    pub fn validate(&self) -> Result<()> {
        require!(self.before_s.0 <= MAX_SPAN_S, "before_s", "give at most {MAX_SPAN_S}");
        require!(self.after_s.0 > 0.0 && self.after_s.0 <= MAX_SPAN_S, "after_s", "give over 0, up to {MAX_SPAN_S}");
        require!(self.max_per_day > 0, "max_per_day", "give 1 or more, or remove the table");
        Ok(())
    }

    /// The span that is kept of an event, if it is one to keep.
    pub fn span(&self, event: &Event) -> Option<Range<Timestamp>> {
        let is_real = !event.test && event.status != Status::Retracted;
        let is_wanted = is_real && self.min_score.is_none_or(|least| event.best_score() >= least);
        is_wanted.then(|| event.time.plus(-self.before_s.0)..event.time.plus(self.after_s.0))
    }

    /// The most that a day's cut-outs take, before any compression.
    pub fn bytes_per_day(&self, source: &Layout, sample_type: SampleType) -> f64 {
        let rows = self.max_per_day as f64 * (self.before_s.0 + self.after_s.0) * source.rate.hz();
        rows * (source.width() * sample_type.bytes() + size_of::<i64>()) as f64
    }
}

/// Writes cut-outs.
pub struct Cutter {
    /// The `[cutouts]` table.
    pub settings: Cutouts,
    /// How the input is read.
    pub array: ArraySettings,
    /// The settings that each file records, as JSON.
    pub record: Arc<str>,
}

/// A cut-out whose files have no names yet. Dropping it removes them.
#[derive(Default)]
pub struct Cutout {
    drafts: Vec<(PathBuf, Draft)>,
    /// The files that it lacks, from where they failed.
    pub unreadable: Vec<Unreadable>,
}

impl Cutout {
    /// Names the files. This comes last, so that a failure leaves no half of a cut-out to be taken for the whole.
    pub fn publish(self) -> Result<Vec<Product>> {
        self.drafts.into_iter().map(|(path, draft)| Ok(Product { path, bytes: draft.publish()? })).collect()
    }
}

impl Cutter {
    /// Keeps what can be read of an event in an output folder. See [`cut_event`](Self::cut_event).
    pub fn keep(&self, folder: &Path, event: &Event, segments: &[Segment]) -> Result<Vec<Product>> {
        let cutout = self.cut_event(folder, event, segments)?;
        cutout.unreadable.iter().for_each(|file| tracing::warn!("the cut-out of event {} lacks {file}", event.id));
        cutout.publish()
    }

    /// An event's cut-out for an output folder. It is empty if it is there already or its day is full. The files are
    /// the only state, so a restart or a rerun may offer an event again.
    pub fn cut_event(&self, folder: &Path, event: &Event, segments: &[Segment]) -> Result<Cutout> {
        let Some(span) = self.settings.span(event) else { return Ok(Cutout::default()) };
        let day: PathBuf = [PRODUCTS, CUTOUTS, &event.time.civil().date().to_string()].iter().collect();
        let kept: BTreeSet<_> = files(&folder.join(&day)).map(|(_, id)| id).collect();
        if kept.contains(&event.id) {
            return Ok(Cutout::default());
        }
        if kept.len() >= self.settings.max_per_day {
            tracing::info!("event {} gets no cut-out: its day has `max_per_day` already", event.id);
            return Ok(Cutout::default());
        }
        let cutout = self.cut(&folder.join(&day), &format!("_{}", event.id), span, segments);
        let mut cutout = cutout.with_context(|| format!("cannot cut out event {}", event.id))?;
        cutout.drafts.iter_mut().for_each(|(path, _)| *path = day.join(&*path));
        Ok(cutout)
    }

    /// Removes from an output folder the cut-outs of events that are not among these.
    pub fn remove_others(folder: &Path, events: &[Event]) -> Result<()> {
        let ids: BTreeSet<_> = events.iter().map(|event| &event.id).collect();
        let days = fs::read_dir(folder.join(PRODUCTS).join(CUTOUTS)).into_iter().flatten().flatten();
        let mut others = days.flat_map(|day| files(&day.path())).filter(|(_, id)| !ids.contains(id));
        Ok(others.try_for_each(|(path, _)| fs::remove_file(path))?)
    }

    /// Writes what `segments` hold of a span into `folder`. Integers have no invalid value, so a gap ends a file.
    pub fn cut(&self, folder: &Path, tag: &str, span: Range<Timestamp>, segments: &[Segment]) -> Result<Cutout> {
        let (mut reader, mut closed, mut unreadable) = (PieceReader::new(&self.array), Vec::new(), Vec::new());
        for Segment { timeline, pieces } in segments {
            let covered = timeline.times();
            let row = |time: Timestamp| timeline.clock.index(time.clamp(covered.start, covered.end));
            let (wanted, width) = (row(span.start)..row(span.end), timeline.layout.width());
            let mut open: Option<Open> = None;
            for piece in Piece::touching(pieces, &wanted) {
                let mut rows = overlap(&piece.rows, &wanted);
                while !rows.is_empty() {
                    let block = match reader.read(piece, rows.clone(), 0..width) {
                        Ok(block) => block,
                        Err(error) => {
                            unreadable.push(Unreadable::new(&piece.file.path, error));
                            break;
                        }
                    };
                    let (form, end) = ((block.samples.sample_type(), block.scale), rows.start + block.rows() as i64);
                    if let Some(ended) = open.take_if(|open| open.rows.end != rows.start || open.form != form) {
                        closed.extend(ended.close()?);
                    }
                    let open = open.get_or_insert_with(|| {
                        let name = format!("{CUTOUTS}_{}{tag}.h5", compact(timeline.clock.time(rows.start)));
                        let description = self.describe(&timeline.layout, form);
                        let file =
                            ProdmlFile::new(&folder.join(&name), description, (wanted.end - rows.start) as usize);
                        Open { file, name, form, rows: rows.start..rows.start }
                    });
                    open.file.append(
                        block.samples.bytes(),
                        (rows.start..end).map(|row| timeline.clock.time(row).micros()),
                    )?;
                    (open.rows.end, rows.start) = (end, end);
                }
            }
            closed.extend(open.map(Open::close).transpose()?.flatten());
        }
        if let Some(taken) = closed.iter().map(|(name, _)| folder.join(name)).find(|path| path.exists()) {
            bail!("{} exists already; move it, or name another folder", taken.display());
        }
        Ok(Cutout { drafts: closed, unreadable })
    }

    fn describe(&self, layout: &Arc<Layout>, (sample_type, scale): (SampleType, f64)) -> Description {
        let (record, compress) = (self.record.clone(), self.settings.compress);
        Description { name: "raw data".into(), layout: layout.clone(), sample_type, scale, record, compress }
    }
}

struct Open {
    file: ProdmlFile,
    name: String,
    form: (SampleType, f64),
    rows: Rows,
}

impl Open {
    /// A lone row between two gaps is left out, as other programs cannot open a file of one.
    fn close(self) -> Result<Option<(PathBuf, Draft)>> {
        (row_count(&self.rows) > 1).then(|| Ok((self.name.into(), self.file.close()?))).transpose()
    }
}

/// The events' cut-outs in one day's folder, each with its event's id.
fn files(day: &Path) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    fs::read_dir(day).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let (_, id) = name.strip_prefix(CUTOUTS)?.strip_suffix(".h5")?.split_once("Z_")?;
        Some((entry.path(), id.into()))
    })
}

//! Writes one PRODML file, in the dialect that DASCore, xdas and DASPy all open.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use hdf5::{Dataset, Group, Location, types::FixedUnicode};
use ndarray::{ArrayView1, s};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    draft::Draft,
    h5::{self, fixed, scalar},
    write_behind::WriteBehind,
};
use crate::signal::{Columns, Layout, SampleType, Timestamp};

const CHUNK_SAMPLES: usize = 1 << 18;
const CHUNK_STAMPS: usize = 1 << 14;
const TEXT_BYTES: usize = 64;
/// The most chunks that wait to be compressed side by side.
const BATCH_CHUNKS: usize = 8;
/// DASCore refuses a file whose unit it cannot parse, so any other unit goes only into an attribute of our own.
const UNIT_WORDS: [&str; 13] =
    ["strain", "microstrain", "nanostrain", "s", "m", "mm", "um", "nm", "rad", "counts", "Hz", "Pa", "V"];

/// What a PRODML file says about its samples.
#[derive(Clone)]
pub struct Description {
    /// A few words on what they are.
    pub name: String,
    /// Their rate, columns and unit.
    pub layout: Arc<Layout>,
    /// The type that they are stored in.
    pub sample_type: SampleType,
    /// Delivered value = stored value × scale.
    pub scale: f64,
    /// The settings that made them, as JSON.
    pub record: Arc<str>,
    /// Whether they are shuffled and deflated.
    pub compress: bool,
}

/// In the order in which they must be dropped.
struct Opened {
    times: Option<Dataset>,
    data: Dataset,
    raw: Group,
    file: hdf5::File,
    samples: WriteBehind,
    draft: Draft,
}

/// A file in the making. It is written chunk by chunk under a temporary name, which is removed if this is dropped.
pub struct ProdmlFile {
    path: PathBuf,
    description: Description,
    chunk_rows: usize,
    waiting: Vec<u8>,
    written_rows: usize,
    micros: Vec<i64>,
    first_and_last: Option<(i64, i64)>,
    opened: Option<Opened>,
}

impl ProdmlFile {
    /// A file for about `most_rows`. Nothing touches the disk until a chunk is full.
    pub fn new(path: &Path, description: Description, most_rows: usize) -> Self {
        let chunks = most_rows.div_ceil((CHUNK_SAMPLES / description.layout.width()).clamp(2, 1 << 15));
        Self {
            path: path.into(),
            description,
            chunk_rows: most_rows.div_ceil(chunks.max(1)).max(2),
            waiting: Vec::new(),
            written_rows: 0,
            micros: Vec::new(),
            first_and_last: None,
            opened: None,
        }
    }

    /// Adds whole rows in this machine's byte order, each with its stamp in Unix microseconds.
    pub fn append(&mut self, mut bytes: &[u8], micros: impl IntoIterator<Item = i64>) -> Result<()> {
        let chunks = if self.description.compress { rayon::current_num_threads().min(BATCH_CHUNKS) } else { 1 };
        let batch = chunks * self.chunk_rows * self.row_bytes();
        if !self.waiting.is_empty() {
            let missing = self.waiting.len().next_multiple_of(batch) - self.waiting.len();
            self.waiting.extend_from_slice(bytes.split_off(..missing.min(bytes.len())).unwrap_or_default());
            if self.waiting.len().is_multiple_of(batch) {
                self.write_waiting()?;
            }
        }
        let (whole, rest) = bytes.split_at(bytes.len() / batch * batch);
        whole.chunks(batch).try_for_each(|rows| self.write_rows(rows, rows.len() / self.row_bytes()))?;
        self.waiting.extend_from_slice(rest);
        self.micros.extend(micros);
        if self.micros.len() >= CHUNK_STAMPS && self.opened.is_some() {
            self.write_stamps()?;
        }
        Ok(())
    }

    /// Puts an invalid `f32` row beside the only one.
    pub(super) fn pad(&mut self, micros: i64) {
        let (width, at) = (self.description.layout.width(), usize::from(micros > self.micros[0]));
        self.micros.insert(at, micros);
        let offset = at * self.row_bytes();
        self.waiting.splice(offset..offset, f32::NAN.to_ne_bytes().repeat(width));
    }

    /// Makes the file durable, gives it its name, and returns its length.
    pub fn complete(self) -> Result<u64> {
        self.close()?.publish()
    }

    /// Writes all that is left, under the temporary name.
    pub(super) fn close(mut self) -> Result<Draft> {
        if !self.waiting.is_empty() {
            self.write_waiting()?;
        }
        if !self.micros.is_empty() {
            self.write_stamps()?;
        }
        let (Opened { times, data, raw, file, mut samples, draft }, (first, last)) =
            self.opened.take().zip(self.first_and_last).context("no rows")?;
        for dataset in times.into_iter().chain([data]) {
            for (name, micros) in [("PartStartTime", first), ("PartEndTime", last)] {
                text(&dataset, name, &Timestamp::from_nanos(micros * 1000).to_string().replace('Z', "+00:00"))?;
            }
        }
        drop(raw);
        file.close()?;
        samples.finish()?;
        Ok(draft)
    }

    fn row_bytes(&self) -> usize {
        self.description.layout.width() * self.description.sample_type.bytes()
    }

    fn write_waiting(&mut self) -> Result<()> {
        let (rows, mut waiting) = (self.waiting.len() / self.row_bytes(), std::mem::take(&mut self.waiting));
        if self.opened.is_none() {
            // A short file gets chunks that fit it.
            self.chunk_rows = self.chunk_rows.min(rows);
        }
        if self.description.compress {
            waiting.resize(rows.next_multiple_of(self.chunk_rows) * self.row_bytes(), 0);
        }
        self.write_rows(&waiting, rows)?;
        waiting.clear();
        self.waiting = waiting;
        Ok(())
    }

    fn write_rows(&mut self, bytes: &[u8], rows: usize) -> Result<()> {
        let corners = (self.written_rows..).step_by(self.chunk_rows).map(|row| vec![row as u64, 0]);
        let chunks: Vec<_> = corners.zip(bytes.chunks(self.chunk_rows * self.row_bytes())).collect();
        let Opened { data, samples, .. } = match self.opened.take() {
            Some(opened) => self.opened.insert(opened),
            None => self.opened.insert(self.create()?),
        };
        self.written_rows += rows;
        data.resize((self.written_rows, self.description.layout.width()))?;
        if self.description.compress {
            h5::write_chunks(data, &chunks, self.description.sample_type.bytes(), true)?;
        } else {
            chunks.iter().try_for_each(|(corner, bytes)| h5::write_reserved(data, samples.file(), corner, bytes))?;
        }
        Ok(samples.wrote(bytes.len())?)
    }

    fn write_stamps(&mut self) -> Result<()> {
        let (Opened { raw, times, .. }, count) = (self.opened.as_mut().context("no rows")?, self.micros.len());
        let times = match times {
            Some(times) => times,
            None => times.insert(
                h5::dataset::<i64>(raw, false).chunk(count.min(CHUNK_STAMPS)).shape(0..).create("RawDataTime")?,
            ),
        };
        let first = times.size();
        times.resize(first + count)?;
        times.write_slice(ArrayView1::from(&self.micros), s![first..])?;
        let first = self.first_and_last.map_or(self.micros[0], |(first, _)| first);
        self.first_and_last = Some((first, self.micros[count - 1]));
        self.micros.clear();
        Ok(())
    }

    fn create(&self) -> Result<Opened> {
        let (Description { layout, record, compress, .. }, draft) = (&self.description, Draft::new(&self.path)?);
        let file = h5::create(&draft, record)?;
        let acquisition = file.create_group("Acquisition")?;
        let raw = acquisition.create_group("Raw[0]")?;
        text(&acquisition, "schemaVersion", "2.1")?;
        let name = self.path.file_name().unwrap_or_default().display();
        text(&acquisition, "uuid", &uuid(xxh3_128(format!("{record}{name}").as_bytes())))?;
        for (name, value) in [("PulseRate", None), ("PulseWidth", None), ("GaugeLength", layout.gauge_length_m)] {
            scalar(&acquisition, name, value.unwrap_or(f64::NAN))?;
        }
        text(&acquisition, "GaugeLength.uom", "m")?;
        scalar(&raw, "OutputDataRate", layout.rate.hz())?;
        describe_unit(&raw, &self.description)?;
        describe_columns(&acquisition, &raw, &layout.columns)?;

        let builder = match self.description.sample_type {
            SampleType::Int16 => h5::dataset::<i16>(&raw, *compress),
            SampleType::Int32 => h5::dataset::<i32>(&raw, *compress),
            SampleType::Float32 => h5::dataset::<f32>(&raw, *compress),
        };
        let builder = if *compress { builder } else { h5::reserving(builder) };
        let data = builder.chunk((self.chunk_rows, layout.width())).shape((0.., layout.width())).create("RawData")?;
        data.new_attr_builder().with_data(&[fixed::<5>("time")?, fixed("locus")?]).create("Dimensions")?;
        Ok(Opened { times: None, data, raw, file, samples: WriteBehind::open(draft.temporary())?, draft })
    }
}

/// PRODML has no scale. Other programs find it as a factor in the unit, and ours beside it.
fn describe_unit(raw: &Group, Description { name, layout, scale, .. }: &Description) -> Result<()> {
    let factor = if *scale == 1.0 { String::new() } else { format!("{scale:e} * ") };
    scalar(raw, "StrainwatchScale", *scale)?;
    let Some(unit) = layout.unit.as_deref() else { return text(raw, "RawDescription", name) };
    text(raw, "RawDescription", &format!("{name}, in {factor}{unit}"))?;
    h5::long_text(raw, "StrainwatchUnit", unit)?;
    let is_known = |word: &str| word == "1" || UNIT_WORDS.contains(&word.strip_suffix("^2").unwrap_or(word));
    if factor.len() + unit.len() <= TEXT_BYTES && unit.split(['/', '*']).all(is_known) {
        text(raw, "RawDataUnit", &format!("{factor}{unit}"))?;
    }
    Ok(())
}

/// PRODML knows only even spacing. That is given as nearly as it can be, and the true columns stand beside it.
fn describe_columns(acquisition: &hdf5::Group, raw: &hdf5::Group, columns: &Columns) -> Result<()> {
    let count = columns.count();
    let distances: Vec<f64> = (0..count).filter_map(|column| columns.distance_m(column)).collect();
    let mean_spacing = || distances.last().map(|last| (last - distances[0]) / (count - 1) as f64);
    let spacing = columns.spacing_m().or_else(mean_spacing).filter(|spacing| spacing.is_normal()).unwrap_or(1.0);
    let first = distances.first().map_or(0.0, |first| first / spacing);
    scalar(acquisition, "NumberOfLoci", count as i64)?;
    scalar(acquisition, "SpatialSamplingInterval", spacing)?;
    text(acquisition, "SpatialSamplingInterval.uom", "m")?;
    let is_whole = (first - first.round()).abs() < 1e-6;
    if is_whole {
        scalar(acquisition, "StartLocusIndex", first.round() as i64)
    } else {
        scalar(acquisition, "StartLocusIndex", first)
    }?;
    match columns {
        Columns::Numbered(_) => text(acquisition, "StrainwatchPositions", "unknown")?,
        Columns::Even { .. } if is_whole => {}
        Columns::Even { .. } | Columns::Uneven(_) => drop(h5::vector(raw, "LocusDistance", &distances)?),
        Columns::Named(names) | Columns::Templates(names) => {
            let names: Vec<FixedUnicode<256>> = names.iter().map(|name| fixed(name)).collect::<Result<_>>()?;
            let dataset = h5::vector(raw, "LocusName", &names)?;
            text(&dataset, "Kind", if matches!(columns, Columns::Named(_)) { "sensor" } else { "template" })?;
        }
    }
    Ok(())
}

/// xdas needs strings of fixed length.
fn text(on: &Location, name: &str, value: &str) -> Result<()> {
    scalar(on, name, fixed::<TEXT_BYTES>(value)?)
}

/// A version 8 UUID, so that a rerun writes the same one.
fn uuid(digest: u128) -> String {
    let hex = format!("{digest:032x}");
    format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

//! The `miniseed` sink: some channels as an SDS archive, with a file for each channel and day.
//!
//! Live, records are appended, and samples that a file already has are skipped. In batch, each task leaves a part for
//! each day.

mod day_file;
mod record;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::File,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use day_file::DayFile;
use record::{BYTES, Codes, Record, SAMPLES};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PRODUCTS, Product, Sink, Target, draft::Draft, parts};
use crate::{
    engine::{Mode, Series},
    require,
    signal::{Clock, Rate, Timestamp},
};

/// Each is a file to keep up. Networks take a few dozen.
const MAX_STATIONS: usize = 1000;
const STATION_LETTERS: usize = 5;
/// Rows that stay in cache while they are dealt to the stations.
const TILE_ROWS: usize = 128;
const DAY_MICROS: i64 = 86_400_000_000;

/// Keeps channels as `f32` miniSEED. Each is a station, whose code is its channel number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Miniseed {
    /// The channel numbers to keep, at most 1000. By default, all of the input's.
    pub channels: Vec<usize>,
    /// The network code. The default is XX.
    pub network: String,
    /// What stands before the channel number in each station code.
    pub station_prefix: String,
    /// The location code.
    pub location: String,
    /// The channel code. The default is the band code for the rate and then SF, such as HSF at 100 Hz.
    pub channel_code: Option<String>,
}

impl Default for Miniseed {
    fn default() -> Self {
        Self {
            channels: Vec::new(),
            network: "XX".into(),
            station_prefix: String::new(),
            location: String::new(),
            channel_code: None,
        }
    }
}

/// The span whose records are written at a time. It divides a day, and the shortest task.
pub fn period_s(rate: Rate) -> f64 {
    [60.0, 600.0, 3600.0].into_iter().find(|&seconds| rate.rows(seconds) >= 5 * SAMPLES as i64).unwrap_or(3600.0)
}

impl Miniseed {
    pub(super) fn validate(&self) -> Result<()> {
        let codes = [
            ("network", &*self.network, 1..=2),
            ("station_prefix", &self.station_prefix, 0..=STATION_LETTERS - 1),
            ("location", &self.location, 0..=2),
            ("channel_code", self.channel_code.as_deref().unwrap_or("HSF"), 3..=3),
        ];
        for (key, code, lengths) in codes {
            let fits = lengths.contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
            require!(fits, key, "give {} to {} letters or digits", lengths.start(), lengths.end());
        }
        Ok(())
    }

    /// The column and the codes of each station.
    pub(super) fn stations(&self, input: &Series) -> Result<Vec<(usize, Codes)>> {
        require!(input.frames.is_none(), "input", "miniSEED cannot hold stacks; use an `hdf5` sink");
        require!(
            record::rate_terms(input.rate()).is_some(),
            "input",
            "miniSEED cannot state {}; resample first",
            input.rate()
        );
        let present = input.channels.as_deref().map_or_else(|| (0..input.width()).collect(), Vec::from);
        let mut wanted = if self.channels.is_empty() { present.clone() } else { self.channels.clone() };
        wanted.sort_unstable();
        wanted.dedup();
        require!(
            wanted.len() <= MAX_STATIONS,
            "channels",
            "give at most {MAX_STATIONS} channel numbers, or `select` first"
        );
        let bands = [(1000.0, 'F'), (250.0, 'C'), (80.0, 'H'), (10.0, 'B'), (1.01, 'M'), (0.3, 'L'), (0.03, 'V')];
        let band = bands.into_iter().find(|(least_hz, _)| input.rate().hz() >= *least_hz).map_or('U', |(_, band)| band);
        let code = self.channel_code.clone().unwrap_or_else(|| format!("{band}SF"));
        let Self { network, station_prefix, location, .. } = self;
        let digits = STATION_LETTERS - station_prefix.len();
        let station = |channel: usize| {
            let column = present.partition_point(|&other| other < channel).min(present.len() - 1);
            require!(
                present[column] == channel,
                "channels",
                "the input has no channel {channel}; give one it has, such as {}",
                present[column]
            );
            let station = format!("{station_prefix}{channel:0digits$}");
            require!(
                station.len() == STATION_LETTERS,
                "station_prefix",
                "`{station}` is over five letters; give a shorter prefix"
            );
            Ok((column, format!("{station}{location:2}{code}{network:2}").to_uppercase()))
        };
        wanted.into_iter().map(station).collect()
    }

    pub(super) fn bytes_per_row(&self, input: &Series) -> f64 {
        self.stations(input).map_or(0, |stations| stations.len() * BYTES) as f64 / SAMPLES as f64
    }

    pub(super) fn open(&self, target: Target) -> Box<dyn Sink> {
        let stations = self.stations(&target.series).unwrap_or_default();
        Box::new(MiniseedSink {
            values: vec![Vec::new(); stations.len()],
            files: stations.iter().map(|_| None).collect(),
            stations,
            times: Vec::new(),
            next_row: target.rows.start,
            parts: BTreeMap::new(),
            products: Vec::new(),
            target,
        })
    }
}

struct MiniseedSink {
    target: Target,
    stations: Vec<(usize, Codes)>,
    /// Each station's samples that are not yet in records. They end at `next_row`.
    values: Vec<Vec<f32>>,
    times: Vec<Timestamp>,
    next_row: i64,
    /// Live, each station's newest file.
    files: Vec<Option<DayFile>>,
    /// A batch task's parts, by day.
    parts: BTreeMap<i64, (PathBuf, File, Draft)>,
    products: Vec<Product>,
}

impl MiniseedSink {
    fn save(&mut self) -> Result<()> {
        let (rate, root) = (self.target.series.rate(), Path::new(PRODUCTS).join(&self.target.name));
        let (terms, mut first) = (record::rate_terms(rate).unwrap_or_default(), 0);
        let day = |time: &Timestamp| time.micros().div_euclid(DAY_MICROS);
        for times in self.times.chunk_by(|a, b| day(a) == day(b)) {
            for (((_, codes), values), file) in self.stations.iter().zip(&mut self.values).zip(&mut self.files) {
                let values = &mut values[first..][..times.len()];
                if !values.iter().any(|value| value.is_finite()) {
                    continue;
                }
                if self.target.mode == Mode::Live {
                    let name = root.join(record::sds_path(&record::encode(codes, terms, times[0], &[]))?);
                    let path = self.target.folder.join(&name);
                    file.take_if(|file| file.path != path).map_or(Ok(()), DayFile::close)?;
                    let file = match file {
                        Some(file) => file,
                        None => file.insert(DayFile::open(&path)?),
                    };
                    let held = times.iter().map(|time| file.held.contains(time.plus(rate.seconds(1) / 2.0)));
                    values
                        .iter_mut()
                        .zip(held)
                        .filter(|(_, is_held)| *is_held)
                        .for_each(|(value, _)| *value = f32::NAN);
                    let records = encode_valid(codes, terms, times, values);
                    file.append(&records)?;
                    self.products.push(Product { path: name, bytes: size_of_val(&records[..]) as u64 });
                    continue;
                }
                let (_, part, _) = match self.parts.entry(day(&times[0])) {
                    Entry::Occupied(part) => part.into_mut(),
                    Entry::Vacant(vacant) => {
                        let name =
                            parts::name(&root.join(times[0].rounded_to_micros().civil().date().to_string()), times[0]);
                        let draft = Draft::new(&self.target.folder.join(&name))?;
                        vacant.insert((name, File::create(draft.temporary())?, draft))
                    }
                };
                part.write_all(encode_valid(codes, terms, times, values).as_flattened())?;
            }
            first += times.len();
        }
        self.times.clear();
        self.values.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}

/// The records for the valid samples.
fn encode_valid(codes: &Codes, terms: [i16; 2], times: &[Timestamp], values: &[f32]) -> Vec<Record> {
    let (mut records, mut first) = (Vec::new(), 0);
    for run in values.chunk_by(|a, b| a.is_finite() == b.is_finite()).flat_map(|run| run.chunks(SAMPLES)) {
        if run[0].is_finite() {
            records.push(record::encode(codes, terms, times[first], run));
        }
        first += run.len();
    }
    records
}

impl Sink for MiniseedSink {
    fn write(&mut self, first_row: i64, values: &[f32], clock: &Clock) -> Result<()> {
        let rate = self.target.series.rate();
        let period_rows = rate.rows(period_s(rate)).max(1);
        if first_row != self.next_row {
            self.checkpoint()?;
        }
        let (width, mut values) = (self.target.series.width(), values);
        self.next_row = first_row;
        while !values.is_empty() {
            let rows =
                TILE_ROWS.min((period_rows - self.next_row.rem_euclid(period_rows)) as usize).min(values.len() / width);
            let tile = values.split_off(..rows * width).unwrap_or_default();
            for ((column, _), kept) in self.stations.iter().zip(&mut self.values) {
                kept.extend(tile.chunks_exact(width).map(|row| row[*column]));
            }
            self.times.extend((self.next_row..).take(rows).map(clock.times_at_rate(rate)));
            self.next_row += rows as i64;
            if self.next_row % period_rows == 0 {
                self.checkpoint()?;
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.save().with_context(|| self.target.failure())
    }

    fn finish(&mut self) -> Result<()> {
        self.checkpoint()?;
        self.files.iter_mut().filter_map(Option::take).try_for_each(DayFile::close)?;
        for (path, _, draft) in std::mem::take(&mut self.parts).into_values() {
            self.products.push(Product { path, bytes: draft.publish()? });
        }
        Ok(())
    }

    fn saved_until(&self) -> i64 {
        self.next_row - self.times.len() as i64
    }

    fn take_products(&mut self) -> Vec<Product> {
        std::mem::take(&mut self.products)
    }
}

/// Deals the records of one day's parts, which are in time order, into the archive at `root`.
pub fn join(parts: &[PathBuf], root: &Path) -> Result<()> {
    const RECORDS_AT_A_TIME: u64 = 1 << 16;
    let mut drafts = BTreeMap::new();
    for part in parts {
        let (mut part, mut block) = (File::open(part)?, Vec::new());
        while (&mut part).take(RECORDS_AT_A_TIME * BYTES as u64).read_to_end(&mut block)? > 0 {
            for records in block.as_chunks::<BYTES>().0.chunk_by(|a, b| a[8..20] == b[8..20]) {
                let path = root.join(record::sds_path(&records[0])?);
                if !drafts.contains_key(&path) {
                    drafts.insert(path.clone(), Draft::new(&path)?);
                }
                File::options()
                    .append(true)
                    .create(true)
                    .open(drafts[&path].temporary())?
                    .write_all(records.as_flattened())?;
            }
            block.clear();
        }
    }
    drafts.into_values().try_for_each(|draft| draft.publish().map(drop))
}

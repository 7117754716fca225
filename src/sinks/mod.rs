//! Products: what is kept of a stage's output, and of the raw data around events.

mod coverage;
mod cutouts;
mod draft;
mod h5;
mod miniseed;
mod parts;
mod prodml;
mod quota;
mod series;
mod stack;
mod write_behind;

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
pub use coverage::Coverage;
pub use cutouts::{CUTOUTS, Cutout, Cutouts, Cutter};
pub use miniseed::Miniseed;
pub use parts::settle;
pub use prodml::{Description, ProdmlFile};
pub use quota::{Enforced, Quota};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use series::Hdf5;
pub use stack::Stacked;

use crate::{
    engine::{Mode, Series},
    signal::{Clock, Layout, Rows, Timestamp},
};

/// The folder, within an output folder, that holds a folder for each sink.
pub const PRODUCTS: &str = "products";
const DAY_S: f64 = 86_400.0;

/// A `[[sink]]` table, by its `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SinkSettings {
    /// PRODML files for a series, and netCDF-4 files for stacks.
    Hdf5(Hdf5),
    /// An SDS archive of miniSEED files.
    Miniseed(Miniseed),
}

impl SinkSettings {
    /// Checks what can be checked before the data are known.
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Hdf5(settings) => settings.validate(),
            Self::Miniseed(settings) => settings.validate(),
        }
    }

    /// Checks that it can keep this input.
    pub fn check(&self, input: &Series) -> Result<()> {
        match self {
            Self::Hdf5(settings) => settings.check(input),
            Self::Miniseed(settings) => settings.stations(input).map(drop),
        }
    }

    /// The span of a series that is saved at a time.
    pub fn file_s(&self, layout: &Layout) -> f64 {
        match self {
            Self::Hdf5(settings) => settings.file_s(layout),
            Self::Miniseed(_) => miniseed::period_s(layout.rate),
        }
    }

    /// About what it writes in a day, before any compression.
    pub fn bytes_per_day(&self, input: &Series) -> f64 {
        let rows = DAY_S * input.rate().hz();
        match (self, &input.frames) {
            (Self::Miniseed(settings), _) => rows * settings.bytes_per_row(input),
            (Self::Hdf5(_), Some(frames)) => DAY_S / frames.stack_s * stack::file_bytes(frames) as f64,
            (Self::Hdf5(_), None) => rows * (input.width() * size_of::<f32>() + size_of::<i64>()) as f64,
        }
    }

    /// A sink that has written nothing yet. Its input must have passed [`check`](Self::check).
    pub fn open(&self, target: Target) -> Box<dyn Sink> {
        match self {
            Self::Hdf5(settings) => settings.open(target),
            Self::Miniseed(settings) => settings.open(target),
        }
    }
}

/// What a sink is to keep, and where.
#[derive(Clone)]
pub struct Target {
    /// The output folder.
    pub folder: PathBuf,
    /// The sink's name.
    pub name: String,
    /// What it is given.
    pub series: Series,
    /// Live, a sink adds to the files that it finds. In batch, it leaves parts of shared files for [`settle`].
    pub mode: Mode,
    /// The series' rows that this instance is responsible for.
    pub rows: Rows,
    /// Ends each file name. It keeps apart segments that claim the same time.
    pub tag: String,
    /// The settings that made the series, as JSON.
    pub record: Arc<str>,
}

impl Target {
    fn file_name(&self, time: Timestamp) -> PathBuf {
        file_name(&self.name, time, &self.tag)
    }

    fn failure(&self) -> String {
        format!("cannot write the products of sink `{}`", self.name)
    }
}

/// The path, from the output folder, of a sink's HDF5 file that starts at `time`.
fn file_name(sink: &str, time: Timestamp, tag: &str) -> PathBuf {
    let day = time.rounded_to_micros().civil().date().to_string();
    [PRODUCTS, sink, &day, &format!("{sink}_{}{tag}.h5", compact(time))].iter().collect()
}

/// A time as file names have it.
fn compact(time: Timestamp) -> String {
    time.rounded_to_micros().civil().strftime("%Y%m%dT%H%M%S%.6fZ").to_string()
}

/// A finished file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    /// From the output folder.
    pub path: PathBuf,
    /// Its length.
    pub bytes: u64,
}

/// Writes one series. A file appears under its name only when it is complete; dropping a sink discards the rest.
pub trait Sink: Send {
    /// Takes row-major values from `first_row` on. Rows that were skipped are invalid.
    fn write(&mut self, first_row: i64, values: &[f32], clock: &Clock) -> Result<()>;

    /// Completes the open file early, if it can stand alone. More rows may follow.
    fn checkpoint(&mut self) -> Result<()>;

    /// Completes the open file. No more rows follow.
    fn finish(&mut self) -> Result<()>;

    /// The row before which everything is in complete files.
    fn saved_until(&self) -> i64;

    /// The files completed since the last call.
    fn take_products(&mut self) -> Vec<Product>;
}

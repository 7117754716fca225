//! The `hdf5` sink for a series, which it cuts into PRODML files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Description, ProdmlFile, Product, Sink, Target, stack::StackSink};
use crate::{
    engine::Series,
    require,
    signal::{Clock, Layout, Rows, SampleType, Seconds},
};

/// Readers interpolate across a hole in a file's stamps, so a gap is either rows of NaN or, from this long, a new file.
const GAP_THAT_ENDS_A_FILE_S: f64 = 1.0;
/// DASCore and xdas cannot open a file of one row.
const LEAST_ROWS: i64 = 2;

/// Keeps a series as PRODML files, or each stack as a netCDF-4 file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hdf5 {
    /// Files end at multiples of this since 1970. The default is 60, or 600 if a minute has under a million samples.
    pub file_s: Option<Seconds>,
    /// Whether samples are compressed without loss, in a way that every HDF5 reader knows.
    pub compress: bool,
}

impl Hdf5 {
    pub(super) fn validate(&self) -> Result<()> {
        require!(self.file_s.is_none_or(|s| (1.0..=86_400.0).contains(&s.0)), "file_s", "give 1 to 86400");
        Ok(())
    }

    pub(super) fn check(&self, input: &Series) -> Result<()> {
        let is_free = self.file_s.is_none() || input.frames.is_none();
        require!(is_free, "file_s", "each stack is one file; remove this, and give the stage a `stack_s`");
        Ok(())
    }

    pub(super) fn file_s(&self, layout: &Layout) -> f64 {
        let by_size = if 60.0 * layout.rate.hz() * layout.width() as f64 >= 1e6 { 60.0 } else { 600.0 };
        // A slow series still gets files of some rows.
        let by_rows = || [by_size, 3600.0].into_iter().find(|&s| layout.rate.rows(s) >= 30).unwrap_or(86_400.0);
        self.file_s.map_or_else(by_rows, |file_s| file_s.0)
    }

    pub(super) fn open(&self, target: Target) -> Box<dyn Sink> {
        if let Some(frames) = target.series.frames.clone() {
            return Box::new(StackSink::new(target, frames, self.compress));
        }
        let description = Description {
            name: target.name.clone(),
            layout: target.series.layout.clone(),
            sample_type: SampleType::Float32,
            scale: 1.0,
            record: target.record.clone(),
            compress: self.compress,
        };
        let period_rows = (self.file_s(&description.layout) * target.series.rate().hz()).max(LEAST_ROWS as f64);
        Box::new(SeriesSink {
            description,
            period_rows,
            seen_until: target.rows.start,
            target,
            open: None,
            products: Vec::new(),
        })
    }
}

struct OpenFile {
    file: ProdmlFile,
    name: PathBuf,
    rows: Rows,
    /// The row at which it must end.
    limit: i64,
    /// The stamps of the rows before and after the first, in case it stays the only one.
    neighbours: [i64; 2],
}

struct SeriesSink {
    target: Target,
    description: Description,
    period_rows: f64,
    seen_until: i64,
    open: Option<OpenFile>,
    products: Vec<Product>,
}

impl SeriesSink {
    /// Writes rows that each have a valid sample.
    fn write_valid(&mut self, mut row: i64, mut values: &[f32], clock: &Clock) -> Result<()> {
        let (width, rate) = (self.target.series.width(), self.target.series.rate());
        let time = clock.times_at_rate(rate);
        let stamp = |row| time(row).micros();
        while !values.is_empty() {
            self.close_if_over(row)?;
            let open = match &mut self.open {
                Some(open) => open,
                None => {
                    let period = ((row + LEAST_ROWS) as f64 / self.period_rows - 1e-6).ceil();
                    let limit = ((period * self.period_rows).round() as i64).max(row + LEAST_ROWS);
                    // A last row on its own would have no free time beside it for its padding.
                    let limit = limit + i64::from(limit + 1 == self.target.rows.end);
                    let name = self.target.file_name(time(row));
                    let file = ProdmlFile::new(
                        &self.target.folder.join(&name),
                        self.description.clone(),
                        (limit - row) as usize,
                    );
                    self.open.insert(OpenFile {
                        file,
                        name,
                        rows: row..row,
                        limit,
                        neighbours: [stamp(row - 1), stamp(row + 1)],
                    })
                }
            };
            for missing in open.rows.end..row {
                open.file.append(&f32::NAN.to_ne_bytes().repeat(width), [stamp(missing)])?;
            }
            let end = open.limit.min(row + (values.len() / width) as i64);
            let (now, later) = values.split_at((end - row) as usize * width);
            open.file.append(bytemuck::cast_slice(now), (row..end).map(stamp))?;
            (open.rows.end, row, values) = (end, end, later);
        }
        Ok(())
    }

    /// Completes the open file if it cannot take `row`.
    fn close_if_over(&mut self, row: i64) -> Result<()> {
        let longest_gap = self.target.series.rate().rows(GAP_THAT_ENDS_A_FILE_S).max(LEAST_ROWS);
        if self.open.as_ref().is_some_and(|open| row >= open.limit || row - open.rows.end >= longest_gap) {
            self.finish()?;
        }
        Ok(())
    }
}

impl Sink for SeriesSink {
    fn write(&mut self, first_row: i64, values: &[f32], clock: &Clock) -> Result<()> {
        let width = self.target.series.width();
        let is_valid: Vec<bool> = values.chunks(width).map(|row| row.iter().any(|value| value.is_finite())).collect();
        let mut done = 0;
        for run in is_valid.chunk_by(|a, b| a == b) {
            if run[0] {
                let written =
                    self.write_valid(first_row + done as i64, &values[done * width..][..run.len() * width], clock);
                written.with_context(|| self.target.failure())?;
            }
            done += run.len();
        }
        self.seen_until = first_row + done as i64;
        self.close_if_over(self.seen_until)
    }

    fn checkpoint(&mut self) -> Result<()> {
        if self.open.as_ref().is_some_and(|open| open.rows.end - open.rows.start >= LEAST_ROWS) {
            self.finish()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let Some(OpenFile { mut file, name, rows, neighbours: [before, after], .. }) = self.open.take() else {
            return Ok(());
        };
        if rows.end - rows.start < LEAST_ROWS {
            // The padding must not take the time of a row that another task writes.
            let pads_before = rows.end == self.target.rows.end && rows.start > self.target.rows.start;
            file.pad(if pads_before { before } else { after });
        }
        self.products.push(Product { path: name, bytes: file.complete().with_context(|| self.target.failure())? });
        Ok(())
    }

    fn saved_until(&self) -> i64 {
        self.open.as_ref().map_or(self.seen_until, |open| open.rows.start)
    }

    fn take_products(&mut self) -> Vec<Product> {
        std::mem::take(&mut self.products)
    }
}

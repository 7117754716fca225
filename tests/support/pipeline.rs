//! Runs stages through the library, on rows in memory.

use std::{ops::Range, path::Path, sync::Arc};

use anyhow::Result;
use strainwatch::{
    config::Config,
    engine::{Collector, Engine, Graph, Input, Mode, Score},
    signal::{Block, Clock, Columns, Detection, Layout, Rate, Rows, Timestamp},
    stages::Registry,
};

use super::T0;

/// Row-major values. Row numbers count from `T0` at the table's own rate.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub first_row: i64,
    pub width: usize,
    pub values: Vec<f32>,
}

impl Table {
    pub fn new(width: usize, values: Vec<f32>) -> Self {
        Self { first_row: 0, width, values }
    }

    pub fn rows(&self) -> Rows {
        self.first_row..self.first_row + (self.values.len() / self.width.max(1)) as i64
    }

    /// NaN where the row is absent.
    pub fn at(&self, row: i64, column: usize) -> f32 {
        if self.rows().contains(&row) {
            self.values[(row - self.first_row) as usize * self.width + column]
        } else {
            f32::NAN
        }
    }

    pub fn fill(&mut self, rows: Range<usize>, columns: Range<usize>, value: f32) {
        rows.for_each(|row| self.values[row * self.width..][columns.clone()].fill(value));
    }
}

/// The last stage's rows, unless it is a detector, and every report in order.
#[derive(Default)]
pub struct Results {
    pub table: Table,
    pub reports: Vec<Detection>,
    /// What the detectors showed of themselves, if the feed was live.
    pub scores: Option<Vec<Score>>,
    origin: i64,
}

impl Results {
    pub fn detections(&self) -> Vec<&Detection> {
        self.reports.iter().filter(|report| report.is_final).collect()
    }
}

impl Collector for Results {
    fn rows(&mut self, _: usize, input: Input, rows: Rows, _: &Clock) -> Result<()> {
        if self.table.width == 0 {
            self.table = Table { first_row: rows.start - self.origin, width: input.width(), values: Vec::new() };
        }
        assert_eq!(self.table.rows().end, rows.start - self.origin);
        self.table.values.extend_from_slice(&input.row_major(rows));
        Ok(())
    }

    fn detection(&mut self, detection: Detection) -> Result<()> {
        self.reports.push(detection);
        Ok(())
    }

    fn scores(&mut self, _: usize) -> Option<&mut Vec<Score>> {
        self.scores.as_mut()
    }
}

pub fn start() -> Timestamp {
    Timestamp::from_nanos(T0 * 1_000_000_000)
}

/// `stages` is TOML: `[[stage]]` tables, or the keys of just one. The channels are 1 m apart.
pub fn plan(stages: &str, rate_hz: f64, width: usize, mode: Mode) -> Result<Arc<Graph>> {
    let stages = if stages.trim_start().starts_with("[[") { stages.to_owned() } else { format!("[[stage]]\n{stages}") };
    let layout =
        Arc::new(Layout::new(Rate::from_hz(rate_hz)?, Columns::Even { count: width, first_m: 0.0, spacing_m: 1.0 }));
    let plan = |text: &str| Config::parse(text, Path::new("site.toml"), &Registry::default())?.plan(&layout, mode);
    // A detector's events cannot go to a sink.
    plan(&format!("{stages}\n[[sink]]\ntype = \"hdf5\"")).or_else(|_| plan(&stages)).map(Arc::new)
}

/// Feeds `data` from `first_row` on in packets whose lengths `cut` gives; `live` flushes after each.
pub fn feed(graph: &Arc<Graph>, data: &Table, first_row: usize, live: bool, mut cut: impl FnMut() -> usize) -> Results {
    let origin = graph.source.rate().nearest_index(start());
    let clock = Clock::new(graph.source.rate(), origin, start());
    let tap_origin = graph.taps.first().map_or(0, |tap| tap.rate().nearest_index(start()));
    let mut results = Results { origin: tap_origin, scores: live.then(Vec::new), ..Results::default() };
    let mut engine = Engine::new(graph.clone(), origin + first_row as i64);
    let (mut row, end) = (first_row, data.rows().end as usize);
    while row < end {
        let next = end.min(row.saturating_add(cut()));
        let block = Block::from_values(&data.values[row * data.width..next * data.width], data.width);
        engine.push(origin + row as i64, block.into(), &clock, &mut results).unwrap();
        if live {
            engine.flush(&clock, &mut results).unwrap();
        }
        row = next;
    }
    engine.finish(&clock, &mut results).unwrap();
    results
}

/// Runs `stages` over all of `data` in one piece.
pub fn run(stages: &str, rate_hz: f64, data: &Table) -> Results {
    feed(&plan(stages, rate_hz, data.width, Mode::Batch).unwrap(), data, 0, false, || usize::MAX)
}

/// The message with which `stages` are refused.
pub fn refusal(stages: &str, rate_hz: f64, width: usize) -> String {
    format!("{:#}", plan(stages, rate_hz, width, Mode::Batch).err().expect("the stages were accepted"))
}

/// `got` is `want(row, column)` on `rows`, within 1e-4 of its RMS plus its size, and NaN where that is.
#[track_caller]
pub fn assert_close(got: &Table, rows: Rows, want: impl Fn(i64, usize) -> f64) {
    let cells: Vec<_> =
        rows.flat_map(|row| (0..got.width).map(move |column| (row, column))).map(|(r, c)| (r, c, want(r, c))).collect();
    let mut sizes: Vec<f64> = cells.iter().map(|cell| cell.2.abs()).filter(|size| size.is_finite()).collect();
    assert!(!sizes.is_empty(), "there is nothing to compare");
    // The largest tenth is left out, so that a spike does not excuse errors elsewhere.
    sizes.sort_by(f64::total_cmp);
    sizes.truncate((sizes.len() * 9).div_ceil(10));
    let rms = (sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64).sqrt();
    for (row, column, want) in cells {
        let got = f64::from(got.at(row, column));
        let agrees = (got.is_nan() && want.is_nan()) || (got - want).abs() <= 1e-4 * (rms + want.abs());
        assert!(agrees, "row {row}, column {column}: got {got:e}, want {want:e} (RMS {rms:e})");
    }
}

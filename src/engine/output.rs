//! Where a stage puts its results.

use rayon::prelude::*;

use super::mutes::Mutes;
use crate::{
    kernels::lanes::Lanes,
    signal::{Clock, Detection, Rate, Rows, Timestamp, row_count},
};

/// A detection function at one moment, beside its level. It is for people to look at, and decides nothing.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// When.
    pub time: Timestamp,
    /// Where the function comes nearest to its level, or passes it furthest.
    pub value: f32,
    /// The level there; NaN while there is none.
    pub level: f32,
}

/// The rows that one call computes. A series stage writes every column of them; a detector reports detections.
pub struct Output<'a> {
    pub(super) rows: Rows,
    pub(super) rate: Rate,
    pub(super) clock: &'a Clock,
    /// Every strip, `capacity` rows apart, with the rows to write at `offset`; or just those rows.
    pub(super) values: &'a mut [f32],
    pub(super) capacity: usize,
    pub(super) offset: usize,
    /// The fewest strips worth waking another thread for.
    pub(super) grain: usize,
    pub(super) mutes: &'a mut Mutes,
    pub(super) detections: &'a mut Vec<Detection>,
    pub(super) scores: Option<&'a mut Vec<Score>>,
}

impl Output<'_> {
    /// The rows to compute, at the output's rate.
    pub fn rows(&self) -> Rows {
        self.rows.clone()
    }

    /// The strips to fill, in column order, each as long as [`rows`](Self::rows). Small packets stay on one thread.
    pub fn strips(&mut self) -> impl IndexedParallelIterator<Item = &mut [Lanes]> {
        let (offset, count) = (self.offset, row_count(&self.rows));
        lanes(self.values)
            .par_chunks_mut(self.capacity.max(1))
            .map(move |strip| &mut strip[offset..][..count])
            .with_min_len(self.grain)
    }

    /// The strips to fill, for a stage that shares out its work in another way.
    pub fn strip_list(&mut self) -> Vec<&mut [Lanes]> {
        let (offset, count) = (self.offset, row_count(&self.rows));
        lanes(self.values).chunks_mut(self.capacity.max(1)).map(|strip| &mut strip[offset..][..count]).collect()
    }

    /// The frames to fill, one after another, for a stage that makes those.
    pub fn frames(&mut self) -> &mut [Lanes] {
        lanes(self.values)
    }

    /// All columns to fill, row after row, for a stage whose plan says [`is_row_major`](super::Plan::is_row_major).
    pub fn row_major(&mut self) -> &mut [f32] {
        self.values
    }

    /// Marks values as no evidence for detectors, while sinks keep them. `rows` may reach into the future.
    pub fn mute(&mut self, column: usize, rows: Rows) {
        self.mutes.add(column, rows);
    }

    /// The time of a row, to the microsecond.
    pub fn time(&self, row: i64) -> Timestamp {
        self.clock.time_at_rate(self.rate, row).rounded_to_micros()
    }

    /// Reports a detection, or revises one with the same first crossing.
    pub fn report(&mut self, detection: Detection) {
        self.detections.push(detection);
    }

    /// Whether anyone looks at what a detector [shows](Self::show).
    pub fn is_watched(&self) -> bool {
        self.scores.is_some()
    }

    /// Shows a detection function and its level at a row. Rows come in order, and a few a second are enough.
    pub fn show(&mut self, row: i64, value: f32, level: f32) {
        let time = self.time(row);
        self.scores.iter_mut().for_each(|scores| scores.push(Score { time, value, level }));
    }
}

fn lanes(values: &mut [f32]) -> &mut [Lanes] {
    // An empty buffer has no alignment.
    if values.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(values) }
}

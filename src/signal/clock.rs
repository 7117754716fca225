//! The map from a segment's sample indices to time.

use serde::{Deserialize, Serialize};

use super::{Rate, Rows, Timestamp};

/// Stamps are often whole microseconds, so a smaller error is rounding and not drift.
const EXACT_S: f64 = 1.5e-6;
/// An error is worked off over at least this long, which averages out the jitter of short packets.
const SLEW_S: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Knot {
    index: i64,
    time: Timestamp,
    /// Seconds per sample from here on.
    interval_s: f64,
}

/// A rising, piecewise-linear map that follows the instrument's stamps.
///
/// It only ever bends ahead of the samples it has seen, so a sample's time never changes, and a live run gives the
/// same times as a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    rate: Rate,
    knots: Vec<Knot>,
}

impl Clock {
    /// A clock that shows `time` at `index` and runs at the nominal rate.
    pub fn new(rate: Rate, index: i64, time: Timestamp) -> Self {
        Self { rate, knots: vec![Knot { index, time, interval_s: rate.seconds(1) }] }
    }

    /// The time of a sample.
    pub fn time(&self, index: i64) -> Timestamp {
        self.time_between(index, 0.0)
    }

    /// The time `fraction` of a sample after `index`.
    pub fn time_between(&self, index: i64, fraction: f64) -> Timestamp {
        let knot = &self.knots[self.knot_at(index)];
        knot.time.plus(((index - knot.index) as f64 + fraction) * knot.interval_s)
    }

    /// The time of a row of a series that was derived from this clock's samples.
    pub fn time_at_rate(&self, rate: Rate, row: i64) -> Timestamp {
        self.times_at_rate(rate)(row)
    }

    /// [`time_at_rate`](Self::time_at_rate), for many rows of one series.
    pub fn times_at_rate(&self, rate: Rate) -> impl Fn(i64) -> Timestamp + Copy {
        let stride = self.rate.per(rate);
        move |row| {
            let (index, fraction) = stride.position(row);
            self.time_between(index, fraction)
        }
    }

    /// The first sample at or after `time`, to a microsecond.
    pub fn index(&self, time: Timestamp) -> i64 {
        let knot = &self.knots[self.knots.partition_point(|knot| knot.time <= time).saturating_sub(1)];
        let slack_s = EXACT_S.min(0.25 * knot.interval_s);
        knot.index.saturating_add(((time.since(knot.time) - slack_s) / knot.interval_s).ceil() as i64)
    }

    /// Steers towards `end`, the instrument's stamp for `rows.end`, from `rows.start` on.
    pub fn follow(&mut self, rows: &Rows, end: Timestamp) {
        let (time, count) = (self.time(rows.start), rows.end - rows.start);
        // Short packets share a knot, which bounds the map's size.
        if self.knots.last().is_some_and(|last| self.rate.seconds(rows.end - last.index) < SLEW_S / 2.0) {
            return;
        }
        let nominal_s = self.rate.seconds(1);
        let error_s = end.since(time) - self.rate.seconds(count);
        let slew_s = if error_s.abs() <= EXACT_S { 0.0 } else { error_s / (count as f64).max(SLEW_S / nominal_s) };
        let interval_s = nominal_s + slew_s.clamp(-0.1 * nominal_s, 0.1 * nominal_s);
        self.bend(Knot { index: rows.start, time, interval_s });
    }

    /// Runs at the nominal rate from `index` on, so that a slew is not carried across a gap.
    pub fn coast(&mut self, index: i64) {
        self.bend(Knot { index, time: self.time(index), interval_s: self.rate.seconds(1) });
    }

    /// The part of the map that covers `rows`.
    pub fn covering(&self, rows: &Rows) -> Self {
        let first = self.knot_at(rows.start);
        Self { rate: self.rate, knots: self.knots[first..=self.knot_at(rows.end).max(first)].to_vec() }
    }

    /// Continues this map with a later part of the same one.
    pub fn join(&mut self, later: &Self) {
        let from = later.knots.first().map_or(i64::MAX, |knot| knot.index);
        self.knots.truncate(self.knots.partition_point(|knot| knot.index < from));
        self.knots.extend(&later.knots);
    }

    /// Frees the map before `index`.
    pub fn forget_before(&mut self, index: i64) {
        self.knots.drain(..self.knot_at(index));
    }

    fn bend(&mut self, knot: Knot) {
        if self.knots.last().is_some_and(|last| last.interval_s != knot.interval_s) {
            self.knots.pop_if(|last| last.index == knot.index);
            self.knots.push(knot);
        }
    }

    fn knot_at(&self, index: i64) -> usize {
        self.knots.partition_point(|knot| knot.index <= index).saturating_sub(1)
    }
}

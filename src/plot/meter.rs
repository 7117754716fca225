//! Reduces blocks of samples to one value for each of some channels.

use std::{fmt, ops::Range};

use anyhow::{Result, ensure};

use crate::{
    kernels::{
        butterworth,
        iir::{Filter, State},
        lanes::{self, LANES, Lanes},
        moments::{self, Moment, Tally},
    },
    signal::{Block, Buffer, Rate, Sample},
    with_samples,
};

/// Earthquakes and traffic lie within these corners, while swell, drift and most optical noise lie outside.
const GROUND_HZ: [f64; 2] = [2.0, 45.0];
/// The highest corner that is chosen, and the lowest that can be computed, as shares of the rate.
const TOP_SHARE: f64 = 0.45;
const LEAST_SHARE: f64 = 1e-6;
const ORDER: usize = 4;
/// The longest gap that the filter bridges. It keeps three times as many rows.
const BRIDGE_S: f64 = 0.1;
const MOST_BRIDGE_ROWS: i64 = 200;
/// The samples that are picked at a time, which stay in the second-level cache.
const TILE_SAMPLES: usize = 1 << 16;

/// The corners of a causal Butterworth filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band(pub [f64; 2]);

impl Band {
    /// The band that shows ground motion best at this rate.
    pub fn of_ground(rate: Rate) -> Self {
        Self([GROUND_HZ[0].min(rate.hz() / 20.0), GROUND_HZ[1]]).within(rate)
    }

    /// The nearest band that this rate allows.
    pub fn within(self, rate: Rate) -> Self {
        let high = self.0[1].clamp(10.0 * LEAST_SHARE * rate.hz(), TOP_SHARE * rate.hz());
        Self([self.0[0].clamp(LEAST_SHARE * rate.hz(), high / 1.5), high])
    }

    /// Fails unless this rate allows it as it is.
    pub fn check(self, rate: Rate) -> Result<Self> {
        let ([low, high], least, nyquist) = (self.0, LEAST_SHARE * rate.hz(), rate.hz() / 2.0);
        ensure!(
            low >= least && high - low >= least && high < nyquist - least,
            "the data are at {rate}; give --band two corners above {} and below {}",
            least as f32,
            nyquist as f32
        );
        Ok(self)
    }

    /// The rows in which the filter's start fades to 5%.
    pub fn settling_rows(self, rate: Rate) -> i64 {
        (3.0 * self.filter(rate).cascade.time_constant).ceil() as i64
    }

    fn filter(self, rate: Rate) -> Filter {
        let [low, high] = self.0.map(|corner| corner / rate.hz());
        Filter {
            cascade: butterworth::band(ORDER, low, high),
            bridge_rows: rate.rows(BRIDGE_S).min(MOST_BRIDGE_ROWS) as usize,
        }
    }
}

impl fmt::Display for Band {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = self.0.map(super::axis::short);
        write!(f, "{low} to {high} Hz")
    }
}

/// Evenly spaced channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Picks {
    pub first: usize,
    pub every: usize,
    pub count: usize,
}

impl Picks {
    /// All of `channels`, or every n-th so that they are no more than `most`.
    pub fn among(channels: Range<usize>, most: usize) -> Self {
        let every = channels.len().div_ceil(most).max(1);
        Self { first: channels.start, every, count: channels.len().div_ceil(every) }
    }

    pub fn channels(self) -> impl Iterator<Item = usize> {
        (self.first..).step_by(self.every).take(self.count)
    }

    /// From the first to the last.
    pub fn extent(self) -> Range<usize> {
        self.first..self.first + (self.count - 1) * self.every + 1
    }

    /// Those that lie before a channel.
    fn before(self, channel: usize) -> usize {
        channel.saturating_sub(self.first).div_ceil(self.every).min(self.count)
    }
}

/// Filters its channels, if it has a band, and keeps statistics of them until they are read.
pub struct Meter {
    picks: Picks,
    filter: Option<(Filter, Vec<State>)>,
    /// For each statistic, a tally for each strip.
    tallies: Vec<(Moment, Vec<Tally>)>,
}

impl Meter {
    pub fn new(picks: Picks, rate: Rate, band: Option<Band>, moments: &[Moment]) -> Self {
        let strips = picks.count.div_ceil(LANES);
        let filter = band.map(|band| band.filter(rate)).map(|filter| (filter.clone(), vec![filter.at_rest(); strips]));
        Self { picks, filter, tallies: moments.iter().map(|&moment| (moment, vec![Tally::EMPTY; strips])).collect() }
    }

    /// Takes in some rows of a block.
    pub fn take(&mut self, block: &Block, rows: Range<usize>) {
        let Picks { count, .. } = self.picks;
        let tile_rows = (TILE_SAMPLES / count).clamp(16, 256);
        let mut picked = Buffer::filled(tile_rows.min(rows.len()) * count, f32::NAN);
        for first in rows.clone().step_by(tile_rows) {
            let length = tile_rows.min(rows.end - first);
            with_samples!(&block.samples, values => self.pick(values, block, first, &mut picked[..length * count]));
            self.add(length, |columns, out| lanes::gather(&picked, count, columns, 0, block.scale as f32, out));
        }
    }

    /// Passes over a gap. The filter bridges a short one, and starts at rest after a long one.
    pub fn skip(&mut self, rows: i64) {
        match &mut self.filter {
            Some((filter, states)) if !(0..=filter.bridge_rows as i64).contains(&rows) => states.fill(filter.at_rest()),
            Some(_) if rows > 0 => self.add(rows as usize, |_, out| out.fill(Lanes::INVALID)),
            _ => {}
        }
    }

    /// Each statistic of each channel since the last reading; NaN where there was no valid sample.
    pub fn read(&mut self) -> Vec<Vec<f32>> {
        let read = |(moment, tallies): &mut (Moment, Vec<Tally>)| {
            let value = |pick: usize| tallies[pick / LANES].lane(*moment, pick % LANES).result(*moment);
            let values = (0..self.picks.count).map(value).collect();
            tallies.fill(Tally::EMPTY);
            values
        };
        self.tallies.iter_mut().map(read).collect()
    }

    fn pick<T: Sample>(&self, values: &[T], block: &Block, first_row: usize, out: &mut [f32]) {
        let (picks, width) = (self.picks, block.channels.len());
        let held = picks.before(block.channels.start)..picks.before(block.channels.end);
        if held.is_empty() {
            return;
        }
        let offset = picks.first + held.start * picks.every - block.channels.start;
        for (out, row) in out.chunks_mut(picks.count).zip(values[first_row * width..].chunks(width)) {
            let (out, row) = (out[held.clone()].iter_mut(), &row[offset..]);
            match picks.every {
                1 => out.zip(row).for_each(|(out, value)| *out = value.to_f32()),
                every => out.zip(row.iter().step_by(every)).for_each(|(out, value)| *out = value.to_f32()),
            }
        }
    }

    fn add(&mut self, rows: usize, fill: impl Fn(Range<usize>, &mut [Lanes])) {
        let (mut raw, mut filtered) = (Buffer::dirty(rows), Buffer::dirty(rows));
        for (strip, first) in (0..self.picks.count).step_by(LANES).enumerate() {
            fill(first..self.picks.count.min(first + LANES), &mut raw);
            let values = match &mut self.filter {
                Some((filter, states)) => {
                    filter.apply(&mut states[strip], &raw, &mut filtered);
                    &filtered
                }
                None => &raw,
            };
            for (moment, tallies) in &mut self.tallies {
                moments::add(*moment, values, u16::MAX, &mut tallies[strip..=strip]);
            }
        }
    }
}

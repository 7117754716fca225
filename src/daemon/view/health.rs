//! Every channel's noise, and which channels are dead or far noisier than their neighbours.

use std::{collections::VecDeque, ops::Range};

use serde::Serialize;

use crate::{
    signal::{Block, Layout, Rows, Sample},
    stages::detection::{ChannelMask, is_fibre, quantile},
    with_samples,
};

/// This many pairs of successive rows a second are looked at, and a probe has this many.
const PAIRS_PER_S: f64 = 20.0;
const PROBE_PAIRS: usize = 100;
/// A channel's noise is that of its quietest recent probe, so that a passing vehicle is not taken for a fault.
const PROBES: usize = 6;
/// The channels to each side that one is compared with.
const NEIGHBOURS: usize = 8;

/// A value for each place of the waterfall.
#[derive(Serialize)]
pub struct Health {
    /// The median noise of its live channels, in decibels of their unit.
    pub noise_db: Vec<Option<i16>>,
    /// Its channels that are constant or invalid.
    pub dead: Vec<usize>,
    pub noisy: Vec<usize>,
}

pub struct Checkup {
    channels: Range<usize>,
    channels_per_place: usize,
    is_fibre: bool,
    /// The rows from one pair to the next.
    spacing: i64,
    /// The first row of the open pair, with its values.
    first: (i64, Vec<f32>),
    /// Of each channel's valid steps in the open probe: the sum of their squares, and their number.
    sums: Vec<(f64, u32)>,
    pairs: usize,
    /// Each channel's RMS in the latest probes; NaN if it was dead.
    probes: VecDeque<Vec<f32>>,
}

impl Checkup {
    pub fn new(layout: &Layout, channels: Range<usize>, channels_per_place: usize) -> Self {
        Self {
            is_fibre: is_fibre(layout),
            spacing: layout.rate.rows(1.0 / PAIRS_PER_S).max(2),
            first: (i64::MIN, Vec::new()),
            sums: vec![(0.0, 0); channels.len()],
            pairs: 0,
            probes: VecDeque::new(),
            channels,
            channels_per_place,
        }
    }

    /// Takes `rows` of a block that starts at `first_row`, and gives the health if a probe ends in them.
    pub fn take(&mut self, block: &Block, first_row: i64, rows: Rows) -> Option<Health> {
        let (spacing, mut has_news) = (self.spacing, false);
        for row in rows.filter(|row| row.rem_euclid(spacing) < 2) {
            let values = self.values(block, (row - first_row) as usize);
            if row.rem_euclid(spacing) == 0 {
                self.first = (row, values);
            } else if self.first.0 == row - 1 {
                for ((sum, count), (first, second)) in self.sums.iter_mut().zip(self.first.1.iter().zip(values)) {
                    let step = f64::from(second - first);
                    (*sum, *count) = if step.is_finite() { (*sum + step * step, *count + 1) } else { (*sum, *count) };
                }
                self.pairs += 1;
            }
            if self.pairs == PROBE_PAIRS {
                self.end_probe();
                has_news = true;
            }
        }
        has_news.then(|| self.health())
    }

    fn values(&self, block: &Block, row: usize) -> Vec<f32> {
        let (mut values, held) = (vec![f32::NAN; self.channels.len()], &block.channels);
        let out = values.iter_mut().skip(held.start.saturating_sub(self.channels.start));
        with_samples!(&block.samples, samples => {
            let row = samples[row * held.len()..][..held.len()].iter().skip(self.channels.start.saturating_sub(held.start));
            out.zip(row).for_each(|(out, sample)| *out = sample.to_f32() * block.scale as f32);
        });
        values
    }

    /// White noise has steps of √2 times its RMS, and an offset has none.
    fn end_probe(&mut self) {
        let rms =
            |&(sum, count): &(f64, u32)| if sum > 0.0 { (sum / f64::from(2 * count)).sqrt() as f32 } else { f32::NAN };
        self.probes.push_front(self.sums.iter().map(rms).collect());
        self.probes.truncate(PROBES);
        self.sums.fill((0.0, 0));
        self.pairs = 0;
    }

    fn health(&self) -> Health {
        let quietest = |(channel, &now): (usize, &f32)| match now.is_nan() {
            true => now,
            false => self.probes.iter().map(|probe| probe[channel]).fold(now, f32::min),
        };
        let noise: Vec<f32> = self.probes[0].iter().enumerate().map(quietest).collect();
        let is_noisy = |&channel: &usize| {
            let around = &noise[channel.saturating_sub(NEIGHBOURS)..noise.len().min(channel + NEIGHBOURS + 1)];
            let quieter = around.iter().filter(|&&other| noise[channel] > ChannelMask::default().factor * other);
            self.is_fibre && 2 * quieter.count() > around.iter().filter(|other| !other.is_nan()).count()
        };
        let places = || noise.chunks(self.channels_per_place).zip((0..).step_by(self.channels_per_place));
        let decibels = |rms: f32| (!rms.is_nan()).then(|| (20.0 * rms.log10()).round() as i16);
        Health {
            noise_db: places().map(|(place, _)| decibels(quantile(place.iter().copied(), 0.49))).collect(),
            dead: places().map(|(place, _)| place.iter().filter(|rms| rms.is_nan()).count()).collect(),
            noisy: places().map(|(place, first)| (first..first + place.len()).filter(is_noisy).count()).collect(),
        }
    }
}

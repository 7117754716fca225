//! Reduces the newest samples to columns: the power at each place along the fibre, over the noise there.

use std::{ops::Range, sync::Arc};

use serde::Serialize;

use crate::{
    kernels::{
        lanes::{LANES, Lanes},
        median,
        moments::Moment,
    },
    plot::{Band, Meter, Picks, Pool, power_over_noise},
    signal::{Block, Clock, Layout, Rows, Timestamp},
};

/// A column has this many steps of colour, from 0 dB to the top.
pub const LEVELS: usize = 25;
pub const TOP_DB: f32 = 30.0;
/// About the pixels that a screen has for the fibre.
const MOST_PLACES: usize = 384;
/// The samples of a second that are filtered, unless that leaves a place with no channel.
const SAMPLES_PER_S: f64 = 1.2e6;
const MOST_PICKS: usize = 4 * MOST_PLACES;
/// A column lasts this long, or a power of two times as long if it would hold too few independent values.
const SHORTEST_NS: i64 = 250_000_000;
const LEAST_VALUES: f64 = 4.0;
/// A channel's noise is the median of this many of its columns, which lie this far apart: five minutes in all.
const NOISE_COLUMNS: usize = 60;
const NOISE_SPACING: usize = 20;
const GAP: char = '.';
const LOWEST: u8 = b'A';

/// What the rows of a waterfall are.
#[derive(Serialize)]
pub struct Places {
    pub acquisition: String,
    pub unit: Option<String>,
    pub band: String,
    /// The length of the shortest columns.
    #[serde(skip)]
    pub column_ns: i64,
    pub count: usize,
    pub first_channel: usize,
    pub last_channel: usize,
    pub channels_per_place: usize,
    /// Of each place's middle.
    pub distances_m: Option<Vec<f32>>,
    pub names: Option<Vec<String>>,
}

pub struct Waterfall {
    meter: Meter,
    band: Band,
    channels: Range<usize>,
    picks: Picks,
    picks_per_place: usize,
    column_ns: i64,
    /// The column that is being filled, counted from 1970.
    open: Option<i64>,
    /// For each strip of picks, the RMS of past columns.
    past: Vec<[Lanes; NOISE_COLUMNS]>,
    noise: Vec<Lanes>,
    closed: usize,
}

/// A letter for each power: `A` for 0 dB or less, the following ones for more, and a full stop for no data.
pub fn letters(powers: impl Iterator<Item = f32>) -> Arc<str> {
    let letter = |power: f32| {
        let level = (10.0 * power.log10() / TOP_DB).clamp(0.0, 1.0) * (LEVELS - 1) as f32;
        if power.is_nan() { GAP } else { (LOWEST + level.round() as u8).into() }
    };
    powers.map(letter).collect::<String>().into()
}

impl Waterfall {
    pub fn new(layout: &Layout, channels: Range<usize>, band: Option<Band>) -> Self {
        let rate = layout.rate;
        let picks =
            Picks::among(channels.clone(), ((SAMPLES_PER_S / rate.hz()) as usize).clamp(MOST_PLACES, MOST_PICKS));
        let band = band.map_or(Band::of_ground(rate), |band| band.within(rate));
        let least_ns = LEAST_VALUES / (2.0 * (band.0[1] - band.0[0])) * 1e9;
        let strips = picks.count.div_ceil(LANES);
        Self {
            meter: Meter::new(picks, rate, Some(band), &[Moment::Rms]),
            picks_per_place: picks.count.div_ceil(MOST_PLACES),
            column_ns: SHORTEST_NS
                * ((least_ns / SHORTEST_NS as f64).ceil() as u16).min(1 << 14).next_power_of_two() as i64,
            open: None,
            past: vec![[Lanes::INVALID; NOISE_COLUMNS]; strips],
            noise: vec![Lanes::INVALID; strips],
            closed: 0,
            band,
            channels,
            picks,
        }
    }

    pub fn channels_per_place(&self) -> usize {
        self.picks.every * self.picks_per_place
    }

    pub fn describe(&self, layout: &Layout) -> Places {
        let (columns, width, last_channel) = (&layout.columns, self.channels_per_place(), self.channels.end - 1);
        let firsts = self.channels.clone().step_by(width);
        let middle_m = |first: usize| {
            let middle = columns.distance_m(first)?.midpoint(columns.distance_m(last_channel.min(first + width - 1))?);
            Some(middle as f32)
        };
        Places {
            acquisition: layout.to_string(),
            unit: layout.unit.clone(),
            band: self.band.to_string(),
            column_ns: self.column_ns,
            count: firsts.len(),
            first_channel: self.channels.start,
            last_channel,
            channels_per_place: width,
            distances_m: firsts.clone().map(middle_m).collect(),
            names: columns.names().map(|names| firsts.map(|first| names[first].clone()).collect()),
        }
    }

    /// Whether a later time has been shown.
    pub fn is_past(&self, time: Timestamp) -> bool {
        self.open.is_some_and(|open| time.nanos().div_euclid(self.column_ns) < open)
    }

    /// Takes `rows` of a block that starts at `first_row`, after `missing` rows. It gives the columns that they end.
    pub fn take(
        &mut self,
        block: &Block,
        first_row: i64,
        mut rows: Rows,
        missing: i64,
        clock: &Clock,
    ) -> Vec<(i64, Vec<f32>)> {
        let mut columns = Vec::new();
        self.meter.skip(missing);
        while !rows.is_empty() {
            let column = clock.time(rows.start).plus(2e-6).nanos().div_euclid(self.column_ns);
            if let Some(ended) = self.open.replace(column).filter(|&open| open != column) {
                columns.push((ended, self.close()));
            }
            let next = clock.index(Timestamp::from_nanos((column + 1).saturating_mul(self.column_ns)));
            let end = next.clamp(rows.start + 1, rows.end);
            self.meter.take(block, (rows.start - first_row) as usize..(end - first_row) as usize);
            rows.start = end;
        }
        columns
    }

    fn close(&mut self) -> Vec<f32> {
        let levels = self.meter.read().swap_remove(0);
        // At first every column counts, so that the noise is known within seconds.
        let is_young = self.closed < NOISE_COLUMNS;
        if is_young || self.closed.is_multiple_of(NOISE_SPACING) {
            let slot = if is_young { self.closed } else { self.closed / NOISE_SPACING % NOISE_COLUMNS };
            for ((past, noise), levels) in self.past.iter_mut().zip(self.noise.chunks_mut(1)).zip(levels.chunks(LANES))
            {
                past[slot]
                    .iter_mut()
                    .zip(levels)
                    .for_each(|(past, &rms)| *past = if rms > 0.0 { rms } else { f32::NAN });
                median::of_lanes(past, noise);
            }
        }
        self.closed += 1;
        let noise = self.noise.iter().flat_map(|lanes| lanes.0);
        let powers: Vec<f32> = levels.iter().zip(noise).map(|(&rms, noise)| power_over_noise(rms, noise)).collect();
        powers.chunks(self.picks_per_place).map(|place| Pool::Mean.of(place.iter().copied())).collect()
    }
}

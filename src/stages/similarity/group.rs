//! Neighbouring pairs of strips, which share what they read.

use std::{collections::BTreeMap, ops::Range};

use super::MAX_DENSE_STEP;
use crate::{
    engine::{Input, Strip},
    kernels::{
        lanes::{self, LANES, Lanes},
        similarity::{Channels, Shape, dense, energies::Energies, stepped::PairSums},
    },
    signal::Buffer,
};

/// The samples and inverse energies of a strip for the tile at an output row.
type Prepared<'a> = BTreeMap<(usize, i64), [Strip<'a>; 2]>;

/// Consecutive pairs. Each of the input's strips is converted once for all of them, and its energies summed once.
pub struct Group {
    shape: Shape,
    offset: usize,
    /// The outputs that a pair scores at a time.
    tile: usize,
    /// A pair's number is that of its low strip.
    pub pairs: Range<usize>,
    /// By strip.
    energies: BTreeMap<usize, Energies>,
    /// Empty before the first call, and if every row is scored.
    sums: Vec<PairSums>,
}

impl Group {
    pub fn new(shape: Shape, offset: usize, tile: usize, pairs: Range<usize>) -> Self {
        Self { shape, offset, tile, pairs, energies: BTreeMap::new(), sums: Vec::new() }
    }

    /// Fills each pair's low and high scores from the output row `first_row` on.
    pub fn score<'a>(&mut self, input: Input, first_row: i64, out: impl Iterator<Item = [&'a mut [Lanes]; 2]>) {
        let mut prepared = Prepared::new();
        for (pair, [low_out, high_out]) in self.pairs.clone().zip(out) {
            let tiles = low_out.chunks_mut(self.tile).zip(high_out.chunks_mut(self.tile));
            for (row, (low_out, high_out)) in (first_row..).step_by(self.tile).zip(tiles) {
                self.score_tile(input, pair, row, &mut prepared, [low_out, high_out]);
                // No later pair needs these, and their memory is in cache for the next tile.
                let under_high = pair + self.offset / LANES;
                prepared.remove(&(pair, row));
                if under_high >= self.pairs.end {
                    prepared.remove(&(under_high, row));
                }
            }
        }
    }

    fn score_tile<'a>(
        &mut self,
        input: Input<'a>,
        pair: usize,
        row: i64,
        prepared: &mut Prepared<'a>,
        out: [&mut [Lanes]; 2],
    ) {
        let (shape @ Shape { window, max_lag, step }, index) = (self.shape, pair - self.pairs.start);
        let known = if step > MAX_DENSE_STEP { PairSums::known_rows(shape) } else { 0 };
        let unread = if index < self.sums.len() { known } else { 0 };
        // The windows of all outputs at all lags start at consecutive rows.
        let (first, windows) =
            (row * step as i64 - (window / 2 + max_lag) as i64, (out[0].len() - 1) * step + shape.lags());
        let read = first + unread as i64..first + (windows + window - 1) as i64;
        let under_high = [pair + self.offset / LANES, pair + self.offset.div_ceil(LANES)];
        for strip in [pair, under_high[0], under_high[1]] {
            prepared.entry((strip, row)).or_insert_with(|| {
                let samples = input.evidence((strip * LANES) as isize, read.clone());
                let energies = self.energies.entry(strip).or_insert_with(|| Energies::new(shape));
                let energies = energies.extend(read.start, &samples);
                [samples, Strip::Copied(energies)]
            });
        }
        let under = under_high.map(|strip| &prepared[&(strip, row)]);
        let high = [0, 1].map(|kind| straddling(&under[0][kind], &under[1][kind], self.offset % LANES));
        let strips = [&prepared[&(pair, row)], &high];
        if step > MAX_DENSE_STEP && index == self.sums.len() {
            self.sums.push(PairSums::primed(shape, strips.map(|[samples, _]| &samples[..])));
        }
        let strips = strips.map(|[samples, energies]| Channels {
            samples: &samples[known - unread..],
            inverse_energies: &energies[energies.len() - windows..],
        });
        match (self.sums.get_mut(index), out) {
            // Converting a strip has asked for the one after it already.
            (Some(sums), out) => sums.score(strips, out, &mut input.ahead((under_high[1] + 2) * LANES, read)),
            (None, [low_out, high_out]) => dense::score_pair(shape, strips[0], strips[1], low_out, high_out),
        }
    }
}

fn straddling<'a>(low: &'a [Lanes], high: &[Lanes], shift: usize) -> Strip<'a> {
    if shift == 0 {
        return Strip::Borrowed(low);
    }
    let mut out = Buffer::dirty(low.len());
    lanes::straddle(low, high, shift, &mut out);
    Strip::Copied(out)
}

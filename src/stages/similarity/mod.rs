//! `similarity`: how alike each channel is to its neighbours, at the best of some lags.

mod group;

use std::num::NonZeroUsize;

use anyhow::Result;
use group::Group;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Edge, Ghost, Input, Output, Plan, Planner, Series, Settings, Stage},
    kernels::{
        lanes::{self, LANES, Lanes},
        similarity::{self, Shape, energies::Energies, stepped::PairSums},
    },
    require,
    signal::{Buffer, Layout, Seconds, row_count},
};

/// Up to this step, it is faster to score every row and drop the rest.
const MAX_DENSE_STEP: usize = 4;
const MAX_LAG_ROWS: usize = 10_000;
const MAX_STATE_BYTES: usize = 64 << 30;
/// The least input rows that are scored at a time in bulk.
const TILE_ROWS: usize = 500;
/// The tiles for which a pair's sums are brought into cache once.
const TILES_PER_SPAN: usize = 3;
/// Scoring every row sums a whole window in each call, so live calls wait for this share of one.
const LIVE_SHARE: usize = 16;
/// Enough for a thread that has been reading files to catch up.
const GROUPS_PER_THREAD: usize = 8;
/// The products of one strip's rows that are worth waking another thread for.
const PRODUCTS_PER_JOB: usize = 10_000;

/// For the channels to either side, the largest absolute cosine over the lags; then the mean of the two.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Similarity {
    /// The window that is compared. An output is stamped at its centre.
    pub window_s: Seconds,
    /// The largest shift of a neighbour's window, either way.
    pub max_lag_s: Seconds,
    /// How many of the input's columns away the two neighbours are.
    pub neighbour_channels: NonZeroUsize,
    /// From one output to the next.
    pub step_s: Seconds,
}

impl Settings for Similarity {
    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let (rate, width, offset) = (input.rate(), input.width(), self.neighbour_channels.get());
        require!(offset < width, "neighbour_channels", "the input has {width} channels; give less than that");
        let (window, step) = (input.rows("window_s", self.window_s)?, input.rows("step_s", self.step_s)?);
        let (max_lag, most_s) = (rate.rows(self.max_lag_s.0) as usize, rate.seconds(MAX_LAG_ROWS as i64));
        require!(max_lag <= MAX_LAG_ROWS, "max_lag_s", "at {rate} give at most {most_s}, or resample first");
        let (shape, pairs) = (Shape { window, max_lag, step }, (width - offset).div_ceil(LANES));
        let is_dense = step <= MAX_DENSE_STEP;
        let state_bytes = (2 * Energies::bytes(shape))
            .saturating_add(if is_dense { 0 } else { PairSums::bytes(shape) })
            .saturating_mul(pairs);
        require!(
            state_bytes <= MAX_STATE_BYTES,
            "window_s",
            "a sum for each channel, lag and step of it takes {} GiB; give less, a longer `step_s`, or resample first",
            state_bytes >> 30
        );

        let tile = if is_dense {
            // The outputs' windows and those of the lags around them fill whole stretches.
            (((2 * TILE_ROWS).max(8 * max_lag).next_multiple_of(window) - 2 * max_lag) / step).max(1)
        } else {
            TILE_ROWS.max(4 * max_lag).div_ceil(step)
        };
        let span = if is_dense { tile } else { TILES_PER_SPAN * tile };
        let ghost = Ghost { before: window / 2 + max_lag, after: window - 1 - window / 2 + max_lag, channels: offset };
        let output = Layout { rate: rate.thinned(step), unit: Some("1".into()), ..(*input.layout).clone() };
        Ok(planner.add(Plan {
            passes_mutes: false,
            bulk_rows: span,
            live_rows: if is_dense { window.div_ceil(LIVE_SHARE * step) } else { 1 },
            // A group holds the strips between a pair's two.
            state_bytes: state_bytes + (offset / LANES + 3) * 2 * (span * step + window) * size_of::<Lanes>(),
            ..Plan::series(input, ghost, output, move || Comparing::new(shape, offset, tile, span, pairs))
        }))
    }
}

/// Works on pairs of strips `offset` columns apart, and scores each of the two against the other.
struct Comparing {
    shape: Shape,
    offset: usize,
    /// The outputs that each group takes through all of its pairs at a time.
    span: usize,
    pairs: usize,
    groups: Vec<Group>,
}

impl Comparing {
    fn new(shape: Shape, offset: usize, tile: usize, span: usize, pairs: usize) -> Self {
        // Neighbouring groups both prepare the strip between them, so one thread has one group.
        let threads = rayon::current_num_threads();
        let size = pairs.div_ceil(if threads == 1 { 1 } else { GROUPS_PER_THREAD * threads }).max(2);
        let group = |first: usize| Group::new(shape, offset, tile, first..pairs.min(first + size));
        Self { shape, offset, span, pairs, groups: (0..pairs).step_by(size).map(group).collect() }
    }
}

impl Stage for Comparing {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let (rows, &mut Self { shape, offset, span, pairs, .. }) = (output.rows(), &mut *self);
        let (count, size) = (row_count(&rows), self.groups[0].pairs.len());
        let (mut low_scores, mut high_scores) = (output.strip_list(), Buffer::<Lanes>::dirty(pairs * count));
        let jobs = low_scores.par_chunks_mut(size).zip(high_scores.par_chunks_mut(size * count)).zip(&mut self.groups);
        let grain = PRODUCTS_PER_JOB.div_ceil(2 * size * count * shape.step * shape.lags());
        jobs.with_min_len(grain).for_each(|((low_out, high_out), group)| {
            for first in (0..count).step_by(span) {
                let part = first..count.min(first + span);
                let out = low_out.iter_mut().zip(high_out.chunks_mut(count));
                let out = out.map(|(low, high)| [&mut low[part.clone()], &mut high[part.clone()]]);
                group.score(inputs[0], rows.start + first as i64, out);
            }
        });

        let (high_scores, absent) = (&high_scores[..], Buffer::filled(count, Lanes::INVALID));
        let (back, shift) = (offset.div_ceil(LANES), offset.next_multiple_of(LANES) - offset);
        output.strips().enumerate().for_each(|(strip, out)| {
            let scores = |pair: Option<usize>| match pair {
                Some(pair) if pair < pairs => &high_scores[pair * count..][..count],
                _ => &absent[..],
            };
            let mut moved = Buffer::dirty(count);
            lanes::straddle(scores(strip.checked_sub(back)), scores((strip + 1).checked_sub(back)), shift, &mut moved);
            if strip < pairs { similarity::average(out, &moved) } else { out.copy_from_slice(&moved) }
        });
        Ok(())
    }
}

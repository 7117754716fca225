//! `resample`: another rate, through a zero-phase filter.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Edge, Ghost, Input, Mode, Output, Plan, Planner, Series, Settings, Stage},
    kernels::{
        fir::{self, GROUP, Position},
        lanes::{LANES, Lanes},
        taps::Taps,
    },
    require,
    signal::{Hertz, Layout, Rate, Rows, Stride, row_count},
};

const MAX_UPSAMPLING: f64 = 1000.0;
/// Rows per output that thinning leaves for the sinc: enough for their cubic interpolation to follow it within 1e-5.
const LEAST_ROWS_PER_OUTPUT: f64 = 32.0;
/// The factors by which one node thins ahead of the sinc.
const THINNING: std::ops::RangeInclusive<usize> = 3..=64;
/// The input rows that are converted and filtered at a time, besides the ghost zone.
const TILE_ROWS: usize = 720;
/// The most that a [`Tail`] holds, in lengths of the filter.
const TAIL_LENGTHS: usize = 4;

/// Changes the rate as SciPy's `resample_poly` does with its default window.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resample {
    /// The output's rate.
    pub rate_hz: Hertz,
}

impl Settings for Resample {
    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let (rate, most_hz) = (Rate::from_hz(self.rate_hz.0)?, MAX_UPSAMPLING * input.rate().hz());
        require!(rate.hz() <= most_hz, "rate_hz", "the input is at {}; give at most {most_hz}", input.rate());
        let stride = input.rate().per(rate);
        let (inputs, outputs) = stride.terms();
        let most = ((stride.value() / LEAST_ROWS_PER_OUTPUT) as usize).min(*THINNING.end());
        if !THINNING.contains(&most) {
            return Ok(add_node(planner, input, rate, Taps::kaiser_sinc(inputs, outputs)));
        }
        // A divisor keeps a whole ratio whole, which is faster.
        let factor = (*THINNING.start()..=most).rfind(|&factor| inputs % factor as i128 == 0).unwrap_or(most);
        match add_node(planner, input, input.rate().thinned(factor), Taps::cubic(factor)) {
            Edge::Series(thinned) => self.plan(planner, &thinned),
            Edge::Events => unreachable!("the node makes a series"),
        }
    }
}

fn add_node(planner: &mut Planner, input: &Series, rate: Rate, taps: Taps) -> Edge {
    let (stride, taps) = (input.rate().per(rate), Arc::new(taps));
    let ghost = Ghost { before: taps.before, after: taps.after, channels: 0 };
    // Each tile converts its ghost zone again, so it should be a few times as long.
    let tile_inputs = TILE_ROWS.max(3 * taps.before) as f64;
    let tile = ((tile_inputs / stride.value().max(1.0)) as usize).next_multiple_of(GROUP);
    let tails = if planner.mode() == Mode::Live && input.is_source() { input.width().div_ceil(LANES) } else { 0 };
    planner.add(Plan {
        state_bytes: tails * TAIL_LENGTHS * (taps.before + taps.after) * size_of::<Lanes>(),
        bulk_rows: if stride.value() > 1.0 { tile.min(12 * GROUP) } else { 1 },
        shared_bytes: taps.bytes(),
        ..Plan::series(input, ghost, Layout { rate, ..(*input.layout).clone() }, move || Resampling {
            taps: taps.clone(),
            stride,
            tile,
            positions: Vec::new(),
            tails: vec![Tail::default(); tails],
        })
    })
}

struct Resampling {
    taps: Arc<Taps>,
    stride: Stride,
    tile: usize,
    positions: Vec<Position>,
    /// One for each strip, if the input is a live source.
    tails: Vec<Tail>,
}

impl Stage for Resampling {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let positions = output.rows().map(|row| self.stride.position(row));
        self.positions.clear();
        self.positions.extend(positions.map(|(row, fraction)| Position { row, fraction }));
        let (before, after) = (self.taps.before as i64, self.taps.after as i64);
        let read = self.positions[0].row - before..self.positions[self.positions.len() - 1].row + after + 1;
        if !self.tails.is_empty() && row_count(&read) < 2 * (before + after) as usize {
            output.strips().zip(&mut self.tails).enumerate().for_each(|(strip, (out, tail))| {
                fir::resample(&self.taps, tail.moved_to(inputs[0], strip, &read), &self.positions, out);
            });
            return Ok(());
        }
        output.strips().enumerate().for_each(|(strip, out)| {
            let tiles = out.par_chunks_mut(self.tile).zip(self.positions.par_chunks(self.tile));
            tiles.with_min_len(4).for_each(|(out, positions)| {
                let rows = positions[0].row - before..positions[out.len() - 1].row + after + 1;
                fir::resample(&self.taps, &inputs[0].values((strip * LANES) as isize, rows), positions, out);
            });
        });
        Ok(())
    }
}

/// A strip's newest converted rows. A short packet would otherwise have the whole filter's length converted again.
#[derive(Clone, Default)]
struct Tail {
    first_row: i64,
    rows: Vec<Lanes>,
}

impl Tail {
    /// The rows `read`, which start and end no earlier than the last ones.
    fn moved_to(&mut self, input: Input, strip: usize, read: &Rows) -> &[Lanes] {
        let outdated = read.start.saturating_sub(self.first_row) as usize;
        if outdated >= self.rows.len() / 2 {
            self.rows.drain(..outdated.min(self.rows.len()));
            self.first_row = read.start;
        }
        let new = self.first_row + self.rows.len() as i64..read.end;
        self.rows.extend_from_slice(&input.values((strip * LANES) as isize, new));
        &self.rows[(read.start - self.first_row) as usize..]
    }
}

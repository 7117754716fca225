//! `stencil`: a user's arithmetic on each sample and its neighbours.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use ndarray::{ArrayViewMut2, Axis};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::compile::compile;
use crate::{
    engine::{Edge, Ghost, Input, KeyError, Output, Plan, Planner, Series, Settings, Stage},
    kernels::{
        lanes::LANES,
        stencil::{
            edges,
            program::{Area, CHANNELS, Program, TIME},
        },
    },
    require,
    signal::{Layout, Rows, Seconds, row_count},
};

/// All registers together hold about this many samples, which fit the second-level cache.
const REGISTER_SAMPLES: usize = 1 << 15;
const LEAST_TILE_SAMPLES: usize = 1 << 11;
/// Where it can, a tile is this many times as long and as wide as what it shares with its neighbours.
const SHARED_PER_TILE: usize = 4;
/// Tiles of long ranges grow no longer than this, unless the range itself does.
const LONG_TILE_ROWS: usize = 4096;
const LEAST_TILE_ROWS: usize = 8;
const LEAST_TILE_CHANNELS: usize = 64;
/// With a range in time from this length, a call waits for a whole tile.
const LONG_RANGE_ROWS: usize = 32;
/// No more than this is fetched ahead, or it would leave the cache again.
const UPCOMING_BYTES: usize = 256 << 10;
/// The samples that are worth waking another thread for.
const JOB_SAMPLES: usize = 1 << 15;
/// Live, a call waits for this share of the longest range, which bounds the work that it repeats.
const LIVE_SHARE: usize = 256;
/// From this stride on, it is faster to compute each output apart than to compute all rows and drop most.
const SPARSE_STRIDE: usize = 32;
const MAX_STRIDE: usize = 1_000_000;
/// Tiles of long ranges in time are narrowed until the registers fit this.
const ROOMY_REGISTER_BYTES: usize = 16 << 20;
const MAX_REGISTER_BYTES: usize = 1 << 30;

/// Computes an expression of each sample's neighbours.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    /// Arithmetic on `x[channel offset, time offset]`, such as `(x[0,-1] + x[0,0] + x[0,1]) / 3`.
    pub expression: String,
    /// Keeps every n-th channel and every m-th sample: `[n, m]`.
    #[serde(default = "every_sample")]
    pub stride: [NonZeroUsize; 2],
    /// The unit of the result, for products to record. By default it is not stated.
    pub unit: Option<String>,
}

fn every_sample() -> [NonZeroUsize; 2] {
    [NonZeroUsize::MIN; 2]
}

impl Expression {
    fn compiled(&self, width: usize) -> Result<(Evaluating, Ghost)> {
        let stride = self.stride.map(NonZeroUsize::get);
        require!(stride.iter().all(|&each| each <= MAX_STRIDE), "stride", "give at most {MAX_STRIDE} for each");
        let (program, ghost) = compile(&self.expression).map_err(|message| KeyError { key: "expression", message })?;
        let tile = tile(&program, stride, width);
        require!(
            program.bytes(tile) <= MAX_REGISTER_BYTES,
            "expression",
            "it holds over 1 GiB of intermediate values; shorten its ranges, or split it into several stages"
        );
        Ok((Evaluating { program: program.into(), tile, stride, lookahead: ghost.after }, ghost))
    }
}

/// The channels and rows to compute at a time.
fn tile(program: &Program, stride: [usize; 2], width: usize) -> [usize; 2] {
    let (extra, samples) = (program.extra(), (REGISTER_SAMPLES / program.registers()).max(LEAST_TILE_SAMPLES));
    let is_sparse = [CHANNELS, TIME].map(|axis| stride[axis] >= SPARSE_STRIDE.max(extra[axis] / SHARED_PER_TILE));
    let rows = match is_sparse[TIME] {
        true => 1,
        false => (SHARED_PER_TILE * extra[TIME]).clamp(LEAST_TILE_ROWS, LONG_TILE_ROWS.max(extra[TIME])),
    };
    let widest = (samples / (rows + extra[TIME])).max(SHARED_PER_TILE * extra[CHANNELS]).max(LEAST_TILE_CHANNELS);
    let mut channels = match is_sparse[CHANNELS] {
        true => 1,
        false => width.div_ceil((width / widest).max(1)).next_multiple_of(LANES).min(width),
    };
    while channels > LANES.max(extra[CHANNELS] / 2) && program.bytes([channels, rows]) > ROOMY_REGISTER_BYTES {
        channels = (channels / 2).next_multiple_of(LANES);
    }
    [channels, if is_sparse[TIME] { 1 } else { rows.max(samples / (channels + extra[CHANNELS])) }]
}

impl Settings for Expression {
    fn validate(&self) -> Result<()> {
        self.compiled(1).map(drop)
    }

    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let (stage, ghost) = self.compiled(input.width())?;
        let [channel_stride, row_stride] = stage.stride;
        input.rows("expression", Seconds(input.rate().seconds((ghost.before + ghost.after + 1) as i64)))?;
        let rate = input.rate().thinned(row_stride);
        require!(rate.hz() >= 1e-6, "stride", "it leaves {rate} of {}; keep at least 0.000001 Hz", input.rate());
        let mut output = Layout { rate, unit: self.unit.clone(), ..(*input.layout).clone() };
        let kept = (channel_stride > 1).then(|| Vec::from_iter((0..input.width()).step_by(channel_stride)));
        if let Some(kept) = &kept {
            output.columns = output.columns.pick(kept);
        }
        let extra = stage.program.extra()[TIME];
        Ok(planner.add(Plan {
            origins: kept.map(|kept| kept.into_iter().map(|column| column..column + 1).collect()),
            bulk_rows: if extra < LONG_RANGE_ROWS { 1 } else { stage.tile[TIME].div_ceil(row_stride) },
            live_rows: (extra / LIVE_SHARE / row_stride).max(1),
            state_bytes: stage.program.bytes(stage.tile),
            thread_bytes: stage.program.bytes(stage.tile),
            is_row_major: true,
            ..Plan::series(input, ghost, output, move || stage.clone())
        }))
    }
}

#[derive(Clone)]
struct Evaluating {
    program: Arc<Program>,
    /// The most channels and rows that one run of the program computes, before the stride drops some.
    tile: [usize; 2],
    stride: [usize; 2],
    lookahead: usize,
}

impl Stage for Evaluating {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let (&mut Self { ref program, tile, stride, lookahead }, input, rows) = (self, &inputs[0], output.rows());
        let kept = [CHANNELS, TIME].map(|axis| tile[axis].div_ceil(stride[axis]));
        let shape = (row_count(&rows), input.width().div_ceil(stride[CHANNELS]));
        let bands =
            ArrayViewMut2::from_shape(shape, output.row_major())?.into_axis_chunks_iter_mut(Axis(0), kept[TIME]);
        let mut tiles = Vec::new();
        for (row, band) in rows.step_by(kept[TIME]).zip(bands) {
            let parts = band.into_axis_chunks_iter_mut(Axis(1), kept[CHANNELS]);
            let unread = (row + kept[TIME] as i64) * stride[TIME] as i64 + lookahead as i64;
            let upcoming = stored_bytes(input, unread..unread + tile[TIME] as i64);
            let mut shares = upcoming.chunks(upcoming.len().div_ceil(parts.len()).max(1));
            for (channel, out) in (0..).step_by(kept[CHANNELS]).zip(parts) {
                tiles.push(([channel, row], shares.next().unwrap_or_default(), out));
            }
        }
        let largest = [tile[CHANNELS], tile[TIME].min((shape.0 - 1) * stride[TIME] + 1)];
        let samples = largest[CHANNELS] * (largest[TIME] + program.extra()[TIME]);
        tiles.into_par_iter().with_min_len(JOB_SAMPLES.div_ceil(samples)).for_each_init(
            || program.machine(largest),
            |machine, (corner, upcoming, out)| {
                let corner = [CHANNELS, TIME].map(|axis| corner[axis] * stride[axis] as i64);
                machine.run(corner, stride, |area, pitch, out| load(input, area, pitch, out), upcoming, out);
            },
        );
        Ok(())
    }
}

/// The memory of the first of `rows` that lie together, if that is worth fetching ahead.
fn stored_bytes<'a>(input: &Input<'a>, rows: Rows) -> &'a [u8] {
    let bytes = input.blocks(rows.clone()).next().map(|(first, block)| {
        block.row_bytes((rows.start - first).max(0) as usize..block.rows().min((rows.end - first) as usize))
    });
    bytes.filter(|bytes| bytes.len() <= UPCOMING_BYTES).unwrap_or_default()
}

/// Fills lines `pitch` apart. Columns beyond either end of the array repeat the one at that end.
fn load(input: &Input, [channels, rows]: Area, pitch: usize, out: &mut [f32]) {
    let (width, count) = (input.width() as i64, row_count(&channels));
    let inside = channels.start.clamp(0, width - 1) as usize..channels.end.clamp(1, width) as usize;
    let first = (inside.start as i64 - channels.start).clamp(0, count as i64 - 1) as usize;
    input.copy_lines(inside.clone(), rows, pitch, &mut out[first..]);
    edges::clamp(first..first + inside.len(), count, pitch, out);
}

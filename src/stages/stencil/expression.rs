//! `stencil`: a user's arithmetic on each sample and its neighbours.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::compile::compile;
use crate::{
    engine::{Edge, Ghost, Input, KeyError, Output, Plan, Planner, Series, Settings, Stage, Strip},
    kernels::{
        lanes::{LANES, Lanes},
        stencil::{edges, program::Program},
    },
    require,
    signal::{Buffer, Layout, Rows, Seconds},
};

/// A few registers of this many rows fit the first-level cache.
const TILE_ROWS: usize = 128;
/// A tile repeats the rows of a range in time, so it is several times as long, up to this.
const LONG_TILE_ROWS: usize = 4096;
/// Live, a call waits for this share of the longest range, which bounds the work that it repeats.
const LIVE_SHARE: usize = 256;
/// From this stride on, it is faster to compute each output apart than to compute all rows and drop most.
const SPARSE_STRIDE: usize = 32;
const MAX_STRIDE: usize = 1_000_000;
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
    fn compiled(&self) -> Result<(Evaluating, Ghost)> {
        let [channel_stride, row_stride] = self.stride.map(NonZeroUsize::get);
        require!(channel_stride.max(row_stride) <= MAX_STRIDE, "stride", "give at most {MAX_STRIDE} for each");
        let (program, ghost) = compile(&self.expression).map_err(|message| KeyError { key: "expression", message })?;
        let extra = program.extra_rows();
        let tile_rows = match row_stride >= SPARSE_STRIDE.max(extra / 4) {
            true => 1,
            false => (4 * extra).clamp(TILE_ROWS, LONG_TILE_ROWS.max(extra)),
        };
        require!(
            program.bytes(tile_rows) <= MAX_REGISTER_BYTES,
            "expression",
            "it holds over 1 GiB of intermediate values; shorten its ranges, or split it into several stages"
        );
        Ok((Evaluating { program: program.into(), tile_rows, channel_stride, row_stride }, ghost))
    }
}

impl Settings for Expression {
    fn validate(&self) -> Result<()> {
        self.compiled().map(drop)
    }

    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let (stage, ghost) = self.compiled()?;
        input.rows("expression", Seconds(input.rate().seconds((ghost.before + ghost.after + 1) as i64)))?;
        let rate = input.rate().thinned(stage.row_stride);
        require!(rate.hz() >= 1e-6, "stride", "it leaves {rate} of {}; keep at least 0.000001 Hz", input.rate());
        let mut output = Layout { rate, unit: self.unit.clone(), ..(*input.layout).clone() };
        let kept = (stage.channel_stride > 1).then(|| Vec::from_iter((0..input.width()).step_by(stage.channel_stride)));
        if let Some(kept) = &kept {
            output.columns = output.columns.pick(kept);
        }
        let extra = stage.program.extra_rows();
        Ok(planner.add(Plan {
            origins: kept.map(|kept| kept.into_iter().map(|column| column..column + 1).collect()),
            bulk_rows: if extra < TILE_ROWS / 4 { 1 } else { stage.tile_rows.div_ceil(stage.row_stride) },
            live_rows: (extra / LIVE_SHARE / stage.row_stride).max(1),
            state_bytes: stage.program.bytes(stage.tile_rows),
            ..Plan::series(input, ghost, output, move || stage.clone())
        }))
    }
}

#[derive(Clone)]
struct Evaluating {
    program: Arc<Program>,
    /// The most rows that one run of the program computes, before the stride drops some.
    tile_rows: usize,
    channel_stride: usize,
    row_stride: usize,
}

impl Stage for Evaluating {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let &mut Self { ref program, tile_rows, channel_stride, row_stride } = self;
        let (input, first_row) = (&inputs[0], output.rows().start);
        let tile_outputs = tile_rows.div_ceil(row_stride);
        let registers = || (program.machine(tile_rows), Buffer::<Lanes>::dirty(tile_rows));
        output.strips().enumerate().for_each_init(registers, |(machine, dense), (strip, out)| {
            for (row, out) in (first_row..).step_by(tile_outputs).zip(out.chunks_mut(tile_outputs)) {
                let mut run = |column: usize, out: &mut [Lanes]| {
                    machine.run(
                        row * row_stride as i64,
                        |offset, rows| clamped(input, column as isize + offset, rows),
                        out,
                    );
                };
                if (channel_stride, row_stride) == (1, 1) {
                    run(strip * LANES, out);
                    continue;
                }
                let dense = &mut dense[..(out.len() - 1) * row_stride + 1];
                let lanes_per_run = LANES.div_ceil(channel_stride);
                for first_lane in (0..LANES).step_by(lanes_per_run) {
                    let column = (strip * LANES + first_lane) * channel_stride;
                    if column >= input.width() {
                        break;
                    }
                    run(column, dense);
                    for (out, dense) in out.iter_mut().zip(dense.iter().step_by(row_stride)) {
                        let kept = dense.iter().step_by(channel_stride);
                        out[first_lane..].iter_mut().zip(kept).for_each(|(out, value)| *out = *value);
                    }
                }
            }
        });
        Ok(())
    }
}

/// The strip from `first_column`, in which columns beyond either end of the array repeat the one at that end.
fn clamped<'a>(input: &Input<'a>, first_column: isize, rows: Rows) -> Strip<'a> {
    let (last_column, last_lane) = (input.width() as isize - 1, LANES as isize - 1);
    // A strip that is wholly outside equals the one that has just the end's column.
    let start = first_column.clamp(-last_lane, last_column);
    let present = (-start).max(0) as usize..=(last_column - start).min(last_lane) as usize;
    let values = input.values(start, rows);
    if present == (0..=LANES - 1) {
        return values;
    }
    let mut values = values.into_buffer();
    edges::clamp(present, &mut values);
    Strip::Copied(values)
}

//! Similarity from one partial sum per step and lag, so an output costs a step's products whatever the window.
//!
//! A window is some whole steps and a remainder. The steps' sums lie in a ring; the remainder is summed afresh.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::{Channels, Shape, products::best_run, score, separate::AllLags, shared::Later};
use crate::{
    kernels::{ahead::Ahead, lanes::Lanes},
    signal::Buffer,
};

/// The partial sums of two strips against each other.
pub struct PairSums {
    shape: Shape,
    sides: Sides,
}

/// The low strip's, and the high one's.
enum Sides {
    Shared([Later; 2]),
    Separate([AllLags; 2]),
}

impl PairSums {
    /// The sums of the [`known_rows`](Self::known_rows) of the first window. Both strips start `max_lag` rows before it.
    pub fn primed(shape: Shape, strips: [&[Lanes]; 2]) -> Self {
        dispatch!(Level::new(), simd => primed_on(simd, shape, strips))
    }

    /// About its size.
    pub fn bytes(shape: Shape) -> usize {
        let lags = shape.lags().next_multiple_of(best_run(shape.lags())) + 1;
        (shape.window / shape.step + 1).saturating_mul(2 * lags * size_of::<Lanes>())
    }

    /// The rows at the start of a window that earlier outputs have summed already.
    pub fn known_rows(shape: Shape) -> usize {
        (shape.window / shape.step).saturating_sub(1) * shape.step
    }

    /// Scores the next outputs of each strip. The samples start `max_lag` rows before the first row that is not known.
    pub fn score(&mut self, strips: [Channels; 2], out: [&mut [Lanes]; 2], ahead: &mut Ahead) {
        dispatch!(Level::new(), simd => score_on(simd, self, strips, out, ahead));
    }
}

#[simd]
fn primed_on<S: Simd>(simd: S, shape: Shape, [low, high]: [&[Lanes]; 2]) -> PairSums {
    let mut sides = match Later::suits(shape) {
        true => Sides::Shared([Later::new(simd, shape, low, high), Later::new(simd, shape, high, low)]),
        false => Sides::Separate([AllLags::new(shape), AllLags::new(shape)]),
    };
    let mut scratch = Buffer::dirty(Later::scratch_rows(shape));
    for first in (0..PairSums::known_rows(shape)).step_by(shape.step) {
        // The result is of no use, so any rows will do for the energies.
        let strips = [low, high].map(|samples| Channels { samples, inverse_energies: samples }.skip(first));
        step(simd, &mut sides, strips, 0, &mut scratch, &mut Ahead::default());
    }
    PairSums { shape, sides }
}

#[simd]
fn score_on<S: Simd>(simd: S, sums: &mut PairSums, strips: [Channels; 2], out: [&mut [Lanes]; 2], ahead: &mut Ahead) {
    let (shape, mut scratch) = (sums.shape, Buffer::dirty(Later::scratch_rows(sums.shape)));
    for index in 0..out[0].len() {
        let (first, remainder) = (index * shape.step, shape.window % shape.step);
        let best = step(simd, &mut sums.sides, strips.map(|strip| strip.skip(first)), remainder, &mut scratch, ahead);
        for side in 0..2 {
            let (own, other) = (strips[side], strips[1 - side]);
            let best = best[side] * own.inverse_energies[first + shape.max_lag].load(simd);
            out[side][index].store(score(simd, shape, own, other, index, best));
        }
    }
}

/// Takes in one step. For each strip, it gives the largest product² ÷ the neighbour's energy of the window that ends
/// `remainder` rows after the step.
#[simd]
#[inline(never)]
fn step<S: Simd>(
    simd: S,
    sides: &mut Sides,
    strips: [Channels; 2],
    remainder: usize,
    scratch: &mut [Lanes],
    ahead: &mut Ahead,
) -> [f32x16<S>; 2] {
    let mut best = [f32x16::splat(simd, 0.0); 2];
    for (own, other) in [(0, 1), (1, 0)] {
        match sides {
            Sides::Shared(sides) => {
                let found = sides[own].step(simd, [strips[own], strips[other]], remainder, scratch, ahead);
                (best[own], best[other]) = (best[own].max(found[0]), best[other].max(found[1]));
            }
            Sides::Separate(sides) => best[own] = sides[own].step(simd, strips[own].samples, strips[other], remainder),
        }
    }
    best
}

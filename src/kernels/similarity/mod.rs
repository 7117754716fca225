//! The largest absolute cosine between a channel's window and its neighbour's, over a range of lags.
//!
//! Cosines are compared as squares, in an order of products that neither overflows nor underflows. No sum subtracts, so
//! a spike spoils only the windows that hold it.

pub mod dense;
pub mod energies;
mod products;
mod ring;
mod separate;
mod shared;
pub mod stepped;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::Lanes;

/// The lengths of a similarity, in input rows.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The window.
    pub window: usize,
    /// The largest lag either way.
    pub max_lag: usize,
    /// From one output to the next.
    pub step: usize,
}

impl Shape {
    /// The number of lags.
    pub fn lags(self) -> usize {
        2 * self.max_lag + 1
    }
}

/// One strip's part in some consecutive outputs.
#[derive(Clone, Copy)]
pub struct Channels<'a> {
    /// Its samples, from `max_lag` rows before the first that the kernel needs of an unlagged window.
    pub samples: &'a [Lanes],
    /// 1 ÷ the energy of each of its windows, from that of the first output at the earliest lag.
    pub inverse_energies: &'a [Lanes],
}

impl Channels<'_> {
    fn skip(self, rows: usize) -> Self {
        Self { samples: &self.samples[rows..], inverse_energies: &self.inverse_energies[rows..] }
    }
}

/// The score of output `index` from its largest squared cosine. NaN if the own window is invalid, or the neighbour is
/// invalid at any lag or zero at all of them.
#[inline(always)]
fn score<S: Simd>(simd: S, shape: Shape, own: Channels, other: Channels, index: usize, best: f32x16<S>) -> f32x16<S> {
    let first = index * shape.step;
    // These windows cover all the rows that the lags reach.
    let (mut covering, mut lag) = (other.inverse_energies[first + 2 * shape.max_lag].load(simd), 0);
    while lag < 2 * shape.max_lag {
        covering += other.inverse_energies[first + lag].load(simd);
        lag += shape.window;
    }
    let is_present = covering.simd_gt(0.0) & own.inverse_energies[first + shape.max_lag].load(simd).simd_ge(0.0);
    is_present.select(best.min(1.0).sqrt(), Lanes::INVALID.load(simd))
}

/// Replaces `scores` by the mean of them and `others`, or by the one that is not NaN.
pub fn average(scores: &mut [Lanes], others: &[Lanes]) {
    dispatch!(Level::new(), simd => average_on(simd, scores, others));
}

#[simd]
fn average_on<S: Simd>(simd: S, scores: &mut [Lanes], others: &[Lanes]) {
    for (score, other) in scores.iter_mut().zip(others) {
        let (a, b) = (score.load(simd), other.load(simd));
        score.store(a.is_nan().select(b, b.is_nan().select(a, (a + b) * 0.5)));
    }
}

//! The sums of a window's whole steps, for each lag.

use fearless_simd::{f32x16, prelude::*};

use super::Shape;
use crate::kernels::lanes::Lanes;

/// A [`MovingSum`](crate::kernels::moving_sum::MovingSum) of one block for each lag. A window's sum is that of `newer`,
/// of the current slot and of the new step, which then takes the slot's place and is added to `newer`.
pub struct Ring {
    /// A row of lags for each whole step of the window.
    pub slots: Vec<Lanes>,
    /// For each lag, the sum of the slots before `slot`.
    pub newer: Vec<Lanes>,
    /// Where the current row starts.
    pub slot: usize,
}

impl Ring {
    /// No steps yet. The first window ends in the first row.
    pub fn new(shape: Shape, lags: usize) -> Self {
        let steps = shape.window / shape.step;
        let slot = if steps > 1 { lags } else { 0 };
        Self { slots: vec![Lanes::ZERO; steps * lags], newer: vec![Lanes::ZERO; lags], slot }
    }

    /// Moves on to the next row. After the last, each slot becomes the sum of the later ones.
    #[inline(always)]
    pub fn turn<S: Simd>(&mut self, simd: S) {
        let lags = self.newer.len();
        self.slot += lags;
        if self.slot < self.slots.len() {
            return;
        }
        for lag in 0..lags {
            let mut later = f32x16::splat(simd, 0.0);
            for row in (0..self.slots.len() / lags).rev() {
                let slot = &mut self.slots[row * lags + lag];
                let term = slot.load(simd);
                slot.store(later);
                later += term;
            }
        }
        self.newer.fill(Lanes::ZERO);
        self.slot = 0;
    }
}

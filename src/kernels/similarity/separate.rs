//! Sums per step and lag for one strip of a pair, for the shapes whose products cannot be shared.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::{
    Channels, Shape,
    products::{add_products, best_run, in_runs_of, load, store},
    ring::Ring,
};
use crate::kernels::lanes::{LANES, Lanes, prefetch};

/// All lags of one strip.
pub struct AllLags {
    shape: Shape,
    run: usize,
    ring: Ring,
}

impl AllLags {
    /// No steps yet.
    pub fn new(shape: Shape) -> Self {
        let run = best_run(shape.lags());
        Self { shape, run, ring: Ring::new(shape, shape.lags().next_multiple_of(run)) }
    }

    /// Takes in one step, and gives the largest product² ÷ the neighbour's energy of the window that ends `remainder`
    /// rows after it.
    #[inline(always)]
    pub fn step<S: Simd>(&mut self, simd: S, own: &[Lanes], other: Channels, remainder: usize) -> f32x16<S> {
        let (shape, ring) = (self.shape, &mut self.ring);
        let best = in_runs_of!(self.run, [13, 11, 9, 7, 3, 1], take_step(simd, shape, ring, own, other, remainder));
        ring.turn(simd);
        best.load(simd)
    }
}

#[simd]
#[inline(never)]
fn take_step<S: Simd, const RUN: usize>(
    simd: S,
    Shape { max_lag, step, .. }: Shape,
    ring: &mut Ring,
    own: &[Lanes],
    other: Channels,
    remainder: usize,
) -> Lanes {
    let whole = if ring.slots.is_empty() { 0 } else { step };
    let (own, mut best) = (&own[max_lag..][..whole + remainder], Lanes::ZERO);
    for (index, newer) in ring.newer.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
        let lag = (index * RUN).min(2 * max_lag + 1 - RUN);
        let (energies, other) = (&other.inverse_energies[lag..][..RUN], &other.samples[lag..]);
        ring.slots.iter().skip(ring.slot + index * RUN).take(RUN).for_each(|slot| prefetch(slot));
        for part in 0..LANES / S::f32s::LEN {
            let mut products = [S::f32s::splat(simd, 0.0); RUN];
            if whole > 0 {
                add_products(simd, &own[..whole], other, part, &mut products);
                let slots = &mut ring.slots[ring.slot + index * RUN..][..RUN];
                for at in 0..RUN {
                    let (sum, older) = (load(simd, &newer[at], part) + products[at], load(simd, &slots[at], part));
                    store::<S>(sum, &mut newer[at], part);
                    store::<S>(products[at], &mut slots[at], part);
                    products[at] = sum + older;
                }
            }
            add_products(simd, &own[whole..], &other[whole..], part, &mut products);
            let mut largest = load(simd, &best, part);
            for at in 0..RUN {
                largest = largest.max(products[at] * load(simd, &energies[at], part) * products[at]);
            }
            store::<S>(largest, &mut best, part);
        }
    }
    best
}

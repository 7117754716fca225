//! Sums per step and lag for both strips of a pair, with each product computed once.
//!
//! At lag `l`, a strip's step meets the other's rows `l` later. Its last `l` products reach over into the other's next
//! step, and the rest stay inside the present one. The other strip's window at lag `-l` has the same products, but for
//! what reaches over: it has that from before the first step, and not that from the last.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::{
    Channels, Shape,
    products::{add_products, best_run, in_runs_of, load, store},
    ring::Ring,
};
use crate::kernels::{
    ahead::Ahead,
    lanes::{LANES, Lanes, prefetch},
};

/// With fewer lags to a side, the products wait for each other and sharing gains nothing.
const LEAST_LAGS: usize = 7;

/// The lags from 0 up of one strip, which are those from 0 down of the other.
pub struct Later {
    shape: Shape,
    run: usize,
    ring: Ring,
    /// For each slot of the ring, the part of its sum that reached over.
    reaching: Vec<Lanes>,
}

impl Later {
    /// Whether the shape gains, and no lag reaches beyond the next step.
    pub fn suits(shape: Shape) -> bool {
        shape.max_lag + 1 >= LEAST_LAGS && (shape.max_lag..=shape.window).contains(&shape.step)
    }

    /// No steps yet. Both strips start `max_lag` rows before the first.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, shape: Shape, own: &[Lanes], other: &[Lanes]) -> Self {
        let (max_lag, ring) = (shape.max_lag, Ring::new(shape, shape.max_lag + 1));
        let mut reaching = vec![Lanes::ZERO; ring.slots.len()];
        // The first window ends in the first slot.
        for (lag, reaching) in reaching[..=max_lag].iter_mut().enumerate() {
            for (own, other) in own[max_lag - lag..max_lag].iter().zip(&other[max_lag..]) {
                reaching.store(other.load(simd).mul_add(own.load(simd), reaching.load(simd)));
            }
        }
        Self { shape, run: best_run(max_lag + 1), ring, reaching }
    }

    /// The length of the scratch that [`step`](Self::step) needs.
    pub fn scratch_rows(shape: Shape) -> usize {
        4 * (shape.max_lag + 1)
    }

    /// Takes in one step. For each strip, it gives the largest product² ÷ the neighbour's energy of the window that
    /// ends `remainder` rows after the step.
    #[inline(always)]
    pub fn step<S: Simd>(
        &mut self,
        simd: S,
        [own, other]: [Channels; 2],
        remainder: usize,
        scratch: &mut [Lanes],
        ahead: &mut Ahead,
    ) -> [f32x16<S>; 2] {
        let (Shape { max_lag, step, .. }, lags) = (self.shape, self.shape.max_lag + 1);
        let (parts, rests) = scratch.as_chunks_mut::<2>().0.split_at_mut(lags);
        let (own_rows, other_rows) = (&own.samples[max_lag..][..step], &other.samples[max_lag..]);
        let state = [&self.ring.slots[self.ring.slot..], &self.reaching[self.ring.slot..]];
        in_runs_of!(self.run, [13, 11, 9, 7], split_step(simd, own_rows, other_rows, parts, state, ahead));

        // The rows after the step, and those that they meet. The other's lags run backwards.
        let (own_rows, other_rows) = (&own.samples[max_lag + step..], &other.samples[max_lag + step..]);
        let (own_rest, other_rest) = (&own_rows[..remainder], &other_rows[..remainder]);
        let (own_rests, other_rests) = rests.as_flattened_mut().split_at_mut(lags);
        let (later, earlier) = if remainder > 1 {
            in_runs_of!(self.run, [13, 11, 9, 7], sum_products(simd, own_rest, other_rows, own_rests));
            in_runs_of!(self.run, [13, 11, 9, 7], sum_products(simd, other_rest, &own.samples[step..], other_rests));
            (&*own_rests, &other_rests[..lags])
        } else {
            (&other_rows[..lags * remainder], &own.samples[step..][..lags * remainder])
        };
        let factors = match (own_rest, other_rest) {
            ([own], [other]) => [own.load(simd), other.load(simd)],
            _ => [f32x16::splat(simd, 1.0); 2],
        };

        let (slots, newer) = (&mut self.ring.slots[self.ring.slot..][..lags], &mut self.ring.newer[..lags]);
        let (reaching, parts) = (&mut self.reaching[self.ring.slot..][..lags], &parts[..lags]);
        let (own_energies, other_energies) =
            (&own.inverse_energies[..lags], &other.inverse_energies[max_lag..][..lags]);
        let mut best = [f32x16::splat(simd, 0.0); 2];
        for lag in 0..lags {
            let (inner, over, before) = (parts[lag][0].load(simd), parts[lag][1].load(simd), newer[lag].load(simd));
            let common = before + slots[lag].load(simd) + inner;
            let (mut own_sum, mut other_sum) = (common + over, common + reaching[lag].load(simd));
            slots[lag].store(inner + over);
            newer[lag].store(before + (inner + over));
            reaching[lag].store(over);
            if remainder > 0 {
                own_sum = later[lag].load(simd).mul_add(factors[0], own_sum);
                other_sum = earlier[lags - 1 - lag].load(simd).mul_add(factors[1], other_sum);
            }
            best[0] = best[0].max(own_sum * other_energies[lag].load(simd) * own_sum);
            best[1] = best[1].max(other_sum * own_energies[lags - 1 - lag].load(simd) * other_sum);
        }
        self.ring.turn(simd);
        best
    }
}

/// For each lag, the sum of the products that stay inside the step, and of those that reach over. Meanwhile it has
/// `state` and `ahead` fetched.
#[simd]
#[inline(never)]
fn split_step<S: Simd, const RUN: usize>(
    simd: S,
    own: &[Lanes],
    other: &[Lanes],
    parts: &mut [[Lanes; 2]],
    state: [&[Lanes]; 2],
    ahead: &mut Ahead,
) {
    let (step, zero) = (own.len(), S::f32s::splat(simd, 0.0));
    // Both strips of the pair take their turn here.
    let rows_ahead = step.div_ceil(2 * parts.len().div_ceil(RUN) * LANES / S::f32s::LEN);
    for lag in (0..parts.len()).step_by(RUN) {
        let lag = lag.min(parts.len() - RUN);
        let (other, inner_rows, parts) = (&other[lag..], step + 1 - lag - RUN, &mut parts[lag..][..RUN]);
        let (own_edge, other_edge) = (&own[inner_rows..][..RUN - 1], &other[inner_rows..][..2 * RUN - 2]);
        for part in 0..LANES / S::f32s::LEN {
            ahead.fetch(rows_ahead);
            let mut sums = [zero; RUN];
            add_products(simd, &own[..inner_rows], other, part, &mut sums);
            state[part % 2][lag..][..RUN].iter().for_each(|slot| prefetch(slot));
            // From the largest lag down, one a row leaves the step. This is spelt out to keep the sums in registers.
            macro_rules! leave {
                ($($row:literal)*) => {$(
                    if $row < RUN {
                        let leaving = RUN.saturating_sub($row + 1);
                        store::<S>(std::mem::replace(&mut sums[leaving], zero), &mut parts[leaving][0], part);
                    }
                    if $row + 1 < RUN {
                        let own = load(simd, &own_edge[$row], part);
                        for at in 0..RUN {
                            sums[at] = load(simd, &other_edge[$row + at], part).mul_add(own, sums[at]);
                        }
                    }
                )*};
            }
            leave!(0 1 2 3 4 5 6 7 8 9 10 11 12);
            add_products(simd, &own[step - lag..], &other[step - lag..], part, &mut sums);
            (0..RUN).for_each(|at| store::<S>(sums[at], &mut parts[at][1], part));
        }
    }
}

/// For each lag, the sum of all the products.
#[simd]
#[inline(never)]
fn sum_products<S: Simd, const RUN: usize>(simd: S, own: &[Lanes], other: &[Lanes], out: &mut [Lanes]) {
    for lag in (0..out.len()).step_by(RUN) {
        let lag = lag.min(out.len() - RUN);
        for part in 0..LANES / S::f32s::LEN {
            let mut sums = [S::f32s::splat(simd, 0.0); RUN];
            add_products(simd, own, &other[lag..], part, &mut sums);
            (0..RUN).for_each(|at| store::<S>(sums[at], &mut out[lag + at], part));
        }
    }
}

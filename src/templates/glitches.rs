//! Finds the moments when the whole fibre carries one waveform with no delay, as faults of the interrogator do. A
//! template that held one would match every other.

use rayon::prelude::*;

use super::{excerpt::Excerpt, picking::length_m, quantile};
use crate::kernels::lanes::{LANES, Lanes};

/// On a shorter fibre, earthquakes are alike on all channels too.
const LEAST_LENGTH_M: f64 = 400.0;
/// The strips that are compared with those half a fibre away.
const MOST_STRIPS: usize = 8;
/// The frames to each side that a frame is judged with.
const REACH: usize = 2;
const LEAST_CORRELATION: f32 = 0.9;
/// The least energy over the usual one. Noise may be common to all channels all the time.
const LEAST_ENERGY_RATIO: f32 = 4.0;

/// The frames that hold one, in order: shaking, or with either sign an optical spike. A short fibre has none.
pub fn glitches(excerpt: &Excerpt, frame: usize) -> Vec<usize> {
    let half = excerpt.layout.width() / 2;
    if length_m(&excerpt.layout.columns) < LEAST_LENGTH_M {
        return Vec::new();
    }
    let strip = |column: usize| excerpt.input.values(column as isize, excerpt.rows.clone());
    let firsts = (0..half).step_by(LANES.max(half / MOST_STRIPS));
    let pairs: Vec<_> = firsts.map(|column| (strip(column), strip(column + half))).collect();
    let frames = crate::signal::row_count(&excerpt.rows) / frame;
    let measure = |at: usize| {
        let rows = at.saturating_sub(REACH) * frame..frames.min(at + REACH + 1) * frame;
        let (mut correlations, mut energies) = (Vec::new(), Vec::new());
        for (near, far) in &pairs {
            let mut sums = [[0.0_f64; 3]; LANES];
            for (Lanes(near), Lanes(far)) in near[rows.clone()].iter().zip(&far[rows.clone()]) {
                for (lane, [cross, own, other]) in sums.iter_mut().enumerate() {
                    let (x, y) = (f64::from(near[lane]), f64::from(far[lane]));
                    (*cross, *own, *other) = (*cross + x * y, *own + x * x, *other + y * y);
                }
            }
            correlations.extend(sums.map(|[cross, own, other]| (cross / (own * other).sqrt()) as f32));
            energies.extend(sums.map(|[_, own, _]| own as f32));
        }
        let is_alike = quantile(correlations.iter().map(|value| value.abs()), 0.5) >= LEAST_CORRELATION;
        (is_alike, quantile(energies, 0.5))
    };
    let measures: Vec<(bool, f32)> = (0..frames).into_par_iter().map(measure).collect();
    let loud = LEAST_ENERGY_RATIO * quantile(measures.iter().map(|(_, energy)| *energy), 0.5);
    (0..frames).filter(|&at| measures[at].0 && measures[at].1 >= loud).collect()
}

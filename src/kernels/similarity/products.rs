//! Sums of products at a run of consecutive lags, which stay in registers.

use fearless_simd::prelude::*;

use crate::kernels::lanes::Lanes;

/// The numbers of lags that may share the registers, and how many make it worth a pass.
const RUNS: [usize; 6] = [13, 11, 9, 7, 3, 1];
const BUSY_RUN: usize = 8;

/// The run that covers the lags in the least time. The last pass overlaps the one before.
pub fn best_run(lags: usize) -> usize {
    let fitting = RUNS.into_iter().filter(|&run| run <= lags);
    fitting.min_by_key(|&run| lags.div_ceil(run) * (run.max(BUSY_RUN) + 1)).unwrap_or(1)
}

/// Calls the instance of a function for one of the listed runs.
macro_rules! in_runs_of {
    ($run:expr, [$($length:literal),+], $function:ident $arguments:tt) => {
        match $run {
            $($length => $function::<_, $length> $arguments,)+
            _ => unreachable!("the run is one that `best_run` gives"),
        }
    };
}
pub(super) use in_runs_of;

/// Two rows at a time, so that each load of the neighbour serves two lags.
#[inline(always)]
pub fn add_products<S: Simd, const RUN: usize>(
    simd: S,
    own: &[Lanes],
    other: &[Lanes],
    part: usize,
    sums: &mut [S::f32s; RUN],
) {
    let other = &other[..own.len() + RUN - 1];
    let (pairs, last) = own.as_chunks::<2>();
    for (index, [first, second]) in pairs.iter().enumerate() {
        let (first, second, other) =
            (load(simd, first, part), load(simd, second, part), &other[2 * index..][..RUN + 1]);
        let mut lagged = load(simd, &other[0], part);
        for at in 0..RUN {
            let sum = lagged.mul_add(first, sums[at]);
            lagged = load(simd, &other[at + 1], part);
            sums[at] = lagged.mul_add(second, sum);
        }
    }
    if let [last] = last {
        let (last, other) = (load(simd, last, part), &other[own.len() - 1..][..RUN]);
        for at in 0..RUN {
            sums[at] = load(simd, &other[at], part).mul_add(last, sums[at]);
        }
    }
}

/// One register's worth of a row.
#[inline(always)]
pub fn load<S: Simd>(simd: S, row: &Lanes, part: usize) -> S::f32s {
    S::f32s::from_slice(simd, &row[part * S::f32s::LEN..][..S::f32s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(values: S::f32s, row: &mut Lanes, part: usize) {
    values.store_slice(&mut row[part * S::f32s::LEN..][..S::f32s::LEN]);
}

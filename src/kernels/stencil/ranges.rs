//! Sums and extremes over runs of rows. Nothing is subtracted, so a spike or a NaN reaches only the
//! results whose range holds it.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::math::unless_nan;
use crate::kernels::lanes::{LANES, Lanes};

/// Terms that are added up apart from the total, which keeps the rounding error of a long sum small.
const GROUP: usize = 128;

/// How the values of a range become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Min,
    Max,
}

impl Fold {
    #[inline(always)]
    fn identity<S: Simd>(self, simd: S) -> f32x16<S> {
        let value = match self {
            Self::Sum => 0.0,
            Self::Min => f32::INFINITY,
            Self::Max => f32::NEG_INFINITY,
        };
        f32x16::splat(simd, value)
    }

    #[inline(always)]
    fn of<S: Simd>(self, a: f32x16<S>, b: f32x16<S>) -> f32x16<S> {
        match self {
            Self::Sum => a + b,
            Self::Min => unless_nan(a, b, a.min(b)),
            Self::Max => unless_nan(a, b, a.max(b)),
        }
    }
}

/// Row `i` of `out` folds rows `i..i + length` of `input`, at a cost that does not depend on `length`. Rows are `pitch`
/// apart, which is a multiple of [`LANES`], and their first `channels` are wanted.
///
/// Rows are cut into blocks of `length`, so a range is the tail of one block and the head of the next. The blocks lie
/// on multiples counted from `first_row`, the number of the first input, so no bit depends on where a call starts.
pub fn along_time(
    fold: Fold,
    length: usize,
    first_row: i64,
    input: &[f32],
    [channels, pitch]: [usize; 2],
    out: &mut [Lanes],
) {
    let (input, phase) = (input.as_chunks().0, first_row.rem_euclid(length as i64) as usize);
    for strip in 0..channels.div_ceil(LANES) {
        let (input, out) = (&input[strip..], &mut out[strip..]);
        dispatch!(Level::new(), simd => along_time_on(simd, fold, length, phase, input, pitch / LANES, out));
    }
}

#[simd]
fn along_time_on<S: Simd>(
    simd: S,
    fold: Fold,
    length: usize,
    phase: usize,
    input: &[[f32; LANES]],
    step: usize,
    out: &mut [Lanes],
) {
    // With the fold as a constant, each gets a loop of its own.
    match fold {
        Fold::Sum => by_blocks(simd, Fold::Sum, length, phase, input, step, out),
        Fold::Min => by_blocks(simd, Fold::Min, length, phase, input, step, out),
        Fold::Max => by_blocks(simd, Fold::Max, length, phase, input, step, out),
    }
}

/// Works on every `step`-th vector.
#[inline(always)]
fn by_blocks<S: Simd>(
    simd: S,
    fold: Fold,
    length: usize,
    mut phase: usize,
    input: &[[f32; LANES]],
    step: usize,
    out: &mut [Lanes],
) {
    let (mut start, rows) = (0, out.len().div_ceil(step));
    while start < rows {
        let end = start + length - phase;
        let last = end.min(rows);

        let mut running = Running::new(simd, fold);
        for row in (last..end).rev() {
            running.take(&input[row * step]);
        }
        for row in (start..last).rev() {
            out[row * step].store(running.take(&input[row * step]));
        }

        // The range that starts a block is all tail.
        let (mut running, first) = (Running::new(simd, fold), start + usize::from(phase == 0));
        for row in end..first + length - 1 {
            running.take(&input[row * step]);
        }
        for row in first..last {
            let out = &mut out[row * step];
            out.store(fold.of(out.load(simd), running.take(&input[(row + length - 1) * step])));
        }
        (start, phase) = (end, 0);
    }
}

/// The fold of the rows taken so far.
struct Running<S: Simd> {
    fold: Fold,
    earlier_groups: f32x16<S>,
    group: f32x16<S>,
    count: usize,
}

impl<S: Simd> Running<S> {
    #[inline(always)]
    fn new(simd: S, fold: Fold) -> Self {
        Self { fold, earlier_groups: fold.identity(simd), group: fold.identity(simd), count: 0 }
    }

    #[inline(always)]
    fn take(&mut self, row: &[f32; LANES]) -> f32x16<S> {
        let simd = self.group.simd;
        self.group = self.fold.of(self.group, f32x16::load_array_ref(simd, row));
        if self.fold != Fold::Sum {
            return self.group;
        }
        let total = self.earlier_groups + self.group;
        self.count += 1;
        if self.count == GROUP {
            std::hint::cold_path();
            (self.earlier_groups, self.group, self.count) = (total, self.fold.identity(simd), 0);
        }
        total
    }
}

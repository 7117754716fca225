//! What a threshold shows of itself: in each moment, the column that comes nearest to its level.

use rayon::prelude::*;

use super::{ROWS_PER_JOB, levels::Levels};
use crate::{
    engine::{Input, Output},
    kernels::{
        lanes::{LANES, Lanes},
        moments::{self, Moment, Tally},
    },
    signal::{Rate, Rows, row_count},
};

const MOMENT_S: f64 = 0.1;

/// A column's greatest value in one moment.
#[derive(Clone, Copy)]
struct Peak {
    column: usize,
    value: f32,
    /// See [`Levels::height`]. It is least for a column that has no level yet.
    height: f32,
}

impl Peak {
    fn nearer(self, other: Self) -> Self {
        if other.height > self.height { other } else { self }
    }
}

/// Shows `rows`, which are the last that `levels` have scanned and have no update within them.
pub fn show(levels: &mut [Levels], input: Input, rows: &Rows, rate: Rate, output: &mut Output) {
    let length = rate.rows(MOMENT_S).max(1) as usize;
    let strips = levels.par_iter().enumerate().with_min_len(ROWS_PER_JOB / row_count(rows) + 1);
    let of_strip = |(strip, levels): (usize, &Levels)| -> Vec<_> {
        let values = input.evidence((strip * LANES) as isize, rows.clone());
        values.chunks(length).map(|moment| nearest_lane(moment, levels, strip * LANES)).collect()
    };
    let peaks = strips
        .map(of_strip)
        .reduce_with(|a, b| a.into_iter().zip(b).map(|(a, b)| a.into_iter().chain(b).reduce(Peak::nearer)).collect());
    for (row, peak) in rows.clone().step_by(length).zip(peaks.unwrap_or_default()) {
        let Some(Peak { column, value, .. }) = peak else { continue };
        let (levels, lane) = (&mut levels[column / LANES], column % LANES);
        let level = levels.level(lane);
        if !level.is_nan() {
            output.show(row, levels.height(lane, value), levels.height(lane, level));
        }
    }
}

/// Levels that no value has come near are only bounded from below, which is close enough to choose a column by.
fn nearest_lane(rows: &[Lanes], levels: &Levels, first_column: usize) -> Option<Peak> {
    let mut tally = [Tally::EMPTY];
    moments::add(Moment::Max, rows, u16::MAX, &mut tally);
    let peaks = (0..LANES).map(|lane| {
        let value = tally[0].lane(Moment::Max, lane).result(Moment::Max);
        Peak { column: first_column + lane, value, height: levels.height(lane, value).max(f32::NEG_INFINITY) }
    });
    peaks.filter(|peak| !peak.value.is_nan()).reduce(Peak::nearer)
}

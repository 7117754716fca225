//! Moves samples into and out of row-major panels, a line of neighbouring channels at a time.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{LANES, Lanes, prefetch};
use crate::signal::Sample;

/// About how many samples lie between asking for memory and using it.
const PREFETCH_SAMPLES: usize = 512;

/// Fills each of `lines` from `samples`, in which they start `pitch` apart: scaled, with NaN for what is not finite.
pub fn convert<'a, T: Sample>(samples: &[T], pitch: usize, scale: f32, lines: impl Iterator<Item = &'a mut [f32]>) {
    dispatch!(Level::new(), simd => convert_on(simd, samples, pitch, scale, lines));
}

#[simd]
fn convert_on<'a, S: Simd, T: Sample, L: Iterator<Item = &'a mut [f32]>>(
    simd: S,
    samples: &[T],
    pitch: usize,
    scale: f32,
    lines: L,
) {
    let (mut start, mut ahead) = (0, 0);
    for line in lines {
        let stored = &samples[start..][..line.len()];
        start += pitch;
        let (Some(last_stored), Some(_)) = (stored.last_chunk(), line.last_chunk::<LANES>()) else {
            for (value, stored) in line.iter_mut().zip(stored) {
                let scaled = stored.to_f32() * scale;
                *value = scaled * 0.0 + scaled;
            }
            continue;
        };
        if ahead == 0 {
            ahead = distance_ahead(line.len(), pitch);
        }
        for (values, stored) in line.as_chunks_mut().0.iter_mut().zip(stored.as_chunks().0) {
            prefetch(stored.as_ptr().wrapping_add(ahead));
            delivered(simd, stored, scale).store_array(values);
        }
        // The rest is one vector, which overlaps the one before.
        if let Some(values) = line.last_chunk_mut() {
            prefetch(last_stored.as_ptr().wrapping_add(ahead + LANES - 1));
            delivered(simd, last_stored, scale).store_array(values);
        }
    }
}

#[inline(always)]
fn delivered<S: Simd, T: Sample>(simd: S, stored: &[T; LANES], scale: f32) -> f32x16<S> {
    let mut values = [0.0; LANES];
    for lane in 0..LANES {
        values[lane] = stored[lane].to_f32();
    }
    finite(f32x16::load_array(simd, values) * scale)
}

/// NaN for an infinity, which is what zero times that gives.
#[inline(always)]
pub(super) fn finite<S: Simd>(values: f32x16<S>) -> f32x16<S> {
    values.mul_add(0.0, values)
}

/// How far ahead to prefetch in lines of this length that start `pitch` apart.
#[inline]
pub(super) fn distance_ahead(length: usize, pitch: usize) -> usize {
    if length < pitch { PREFETCH_SAMPLES.div_ceil(length) * pitch } else { PREFETCH_SAMPLES }
}

/// Copies some lanes of a strip to the starts of lines that are `pitch` apart.
pub fn scatter(strip: &[Lanes], lanes: Range<usize>, pitch: usize, out: &mut [f32]) {
    dispatch!(Level::new(), simd => scatter_on(simd, strip, lanes, pitch, out));
}

#[simd]
fn scatter_on<S: Simd>(simd: S, strip: &[Lanes], lanes: Range<usize>, pitch: usize, out: &mut [f32]) {
    for (row, line) in strip.iter().zip(out.chunks_mut(pitch)) {
        if lanes.len() == LANES {
            row.load(simd).store_slice(&mut line[..LANES]);
        } else {
            line[..lanes.len()].copy_from_slice(&row[lanes.clone()]);
        }
    }
}

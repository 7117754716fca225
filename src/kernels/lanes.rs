//! The unit that kernels work in: one row of 16 neighbouring channels.
//!
//! A strip is a slice of such rows in time order. It is contiguous, so a kernel streams through it with channels in
//! the vector lanes, and different strips go to different threads.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch, f32x16, mask32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::signal::Sample;

/// Channels in a strip: one cache line, and a whole number of vectors on every CPU.
pub const LANES: usize = 16;

/// How many rows a gather looks ahead.
const PREFETCH_ROWS: usize = 24;

/// One row of a strip. NaN marks an invalid sample.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    /// A row with no valid sample.
    pub const INVALID: Self = Self([f32::NAN; LANES]);
    /// A row of zeros.
    pub const ZERO: Self = Self([0.0; LANES]);

    /// The row in registers.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    /// Overwrites the row.
    #[inline(always)]
    pub fn store<S: Simd>(&mut self, values: f32x16<S>) {
        values.store_array(&mut self.0);
    }
}

/// The lanes whose bits are set.
pub fn lanes_of(bits: u16) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| bits >> lane & 1 == 1)
}

impl Deref for Lanes {
    type Target = [f32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Copies `columns` of row-major `samples` to the lanes from `first_lane`, scaled, with NaN for what is not finite
/// and in the other lanes.
pub fn gather<T: Sample>(
    samples: &[T],
    width: usize,
    columns: Range<usize>,
    first_lane: usize,
    scale: f32,
    out: &mut [Lanes],
) {
    dispatch!(Level::new(), simd => gather_on(simd, samples, width, columns, first_lane, scale, out));
}

#[simd]
fn gather_on<S: Simd, T: Sample>(
    simd: S,
    samples: &[T],
    width: usize,
    columns: Range<usize>,
    first_lane: usize,
    scale: f32,
    out: &mut [Lanes],
) {
    // A part of a strip is read whole too, from the neighbouring columns or rows, and the other lanes are dropped.
    let is_whole = columns.len() == LANES;
    let wanted = mask32x16::from_bitmask(simd, ((1 << columns.len()) - 1) << first_lane);
    let mut start = columns.start.wrapping_sub(first_lane);
    for lanes in out {
        match samples.get(start..).and_then(<[T]>::first_chunk::<LANES>) {
            Some(&stored) => {
                // Rows are too far apart for the CPU to foresee. The strip's start was read with the one before.
                prefetch(samples.as_ptr().wrapping_add(start + PREFETCH_ROWS * width + LANES));
                let mut values = [0.0; LANES];
                for lane in 0..LANES {
                    values[lane] = delivered(stored[lane], scale);
                }
                if is_whole {
                    lanes.0 = values;
                } else {
                    lanes.store(wanted.select(f32x16::load_array(simd, values), Lanes::INVALID.load(simd)));
                }
            }
            None => {
                *lanes = Lanes::INVALID;
                let stored = &samples[start.wrapping_add(first_lane)..][..columns.len()];
                lanes[first_lane..].iter_mut().zip(stored).for_each(|(lane, &stored)| *lane = delivered(stored, scale));
            }
        }
        start = start.wrapping_add(width);
    }
}

/// Asks for an address to be brought into the cache, where the CPU has a way to.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "there is no safe prefetch")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch of any address is harmless.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

#[inline(always)]
fn delivered<T: Sample>(stored: T, scale: f32) -> f32 {
    let value = stored.to_f32() * scale;
    if size_of::<T>() == 2 || value.abs() < f32::INFINITY { value } else { f32::NAN }
}

/// The strip that starts `shift` lanes into `low` and continues in `high`.
pub fn straddle(low: &[Lanes], high: &[Lanes], shift: usize, out: &mut [Lanes]) {
    dispatch!(Level::new(), simd => straddle_on(simd, low, high, shift, out));
}

#[simd]
fn straddle_on<S: Simd>(simd: S, low: &[Lanes], high: &[Lanes], shift: usize, out: &mut [Lanes]) {
    // Seen as flat arrays, both parts are plain unaligned loads; the lanes that run into the next row are dropped.
    let (flat_low, flat_high): (&[f32], &[f32]) = (bytemuck::cast_slice(low), bytemuck::cast_slice(high));
    let from_low = mask32x16::from_bitmask(simd, 0xffff >> shift);
    let last = out.len().saturating_sub(1);
    for (row, lanes) in out.iter_mut().enumerate() {
        if row == 0 || row == last {
            lanes[..LANES - shift].copy_from_slice(&low[row][shift..]);
            lanes[LANES - shift..].copy_from_slice(&high[row][..shift]);
            continue;
        }
        let a = f32x16::from_slice(simd, &flat_low[row * LANES + shift..][..LANES]);
        let b = f32x16::from_slice(simd, &flat_high[(row - 1) * LANES + shift..][..LANES]);
        lanes.store(from_low.select(a, b));
    }
}

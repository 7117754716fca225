//! Puts stored samples in row order: HDF5's byte shuffle undone, and channel-major panels turned.

use bytemuck::Pod;
use fearless_simd::{Level, Simd, SimdBase, dispatch, u16x8, u32x4};
use fearless_simd_macros::simd;

/// `planes` holds the first byte of every `size`-byte element, then every second byte, and so on. Fills `out` with
/// the elements from `first` on.
pub fn unshuffle(planes: &[u8], size: usize, first: usize, out: &mut [u8]) {
    dispatch!(Level::new(), simd => unshuffle_on(simd, planes, size, first, out));
}

#[simd]
fn unshuffle_on<S: Simd>(_: S, planes: &[u8], size: usize, first: usize, out: &mut [u8]) {
    match size {
        2 => weave::<2>(planes, first, out),
        4 => weave::<4>(planes, first, out),
        8 => weave::<8>(planes, first, out),
        _ => weave::<1>(planes, first, out),
    }
}

#[inline(always)]
fn weave<const SIZE: usize>(planes: &[u8], first: usize, out: &mut [u8]) {
    const STEP: usize = 32;
    let plane = planes.len() / SIZE;
    let (elements, _) = out.as_chunks_mut::<SIZE>();
    let (groups, rest) = elements.as_chunks_mut::<STEP>();
    let mut at = first;
    for group in groups {
        let mut bytes = [[0; STEP]; SIZE];
        for (byte, run) in bytes.iter_mut().enumerate() {
            run.copy_from_slice(&planes[byte * plane + at..][..STEP]);
        }
        for (i, element) in group.iter_mut().enumerate() {
            let word = (0..SIZE).fold(0, |word, byte| word | u64::from(bytes[byte][i]) << (8 * byte));
            element.copy_from_slice(&word.to_le_bytes()[..SIZE]);
        }
        at += STEP;
    }
    for (i, element) in rest.iter_mut().enumerate() {
        *element = std::array::from_fn(|byte| planes[byte * plane + at + i]);
    }
}

/// Sets element `c` of row `r` to element `r` of line `c`. Lines are `pitch` bytes apart, and elements are of 2 or 4
/// bytes and aligned.
pub fn transpose(lines: &[u8], pitch: usize, size: usize, rows: &mut [&mut [u8]]) {
    dispatch!(Level::new(), simd => transpose_on(simd, lines, pitch, size, rows));
}

#[simd]
fn transpose_on<S: Simd>(simd: S, lines: &[u8], pitch: usize, size: usize, rows: &mut [&mut [u8]]) {
    if size == 2 {
        turn::<S, u16x8<S>, 8>(simd, bytemuck::cast_slice(lines), pitch / 2, rows);
    } else {
        turn::<S, u32x4<S>, 4>(simd, bytemuck::cast_slice(lines), pitch / 4, rows);
    }
}

/// Turns squares of `N` vectors of `N` elements.
#[inline(always)]
fn turn<S: Simd, V: SimdBase<S, Element: Pod>, const N: usize>(
    simd: S,
    lines: &[V::Element],
    pitch: usize,
    rows: &mut [&mut [u8]],
) {
    let width = rows.first().map_or(0, |row| row.len() / size_of::<V::Element>());
    let (bands, rest) = rows.as_chunks_mut::<N>();
    let mut top = 0;
    for band in bands {
        let mut band = band.each_mut().map(|row| &mut bytemuck::cast_slice_mut::<_, V::Element>(row)[..width]);
        for left in (0..width / N).map(|square| square * N) {
            let mut square = [V::from_slice(simd, &lines[left * pitch + top..][..N]); N];
            for (i, vector) in square.iter_mut().enumerate().skip(1) {
                *vector = V::from_slice(simd, &lines[(left + i) * pitch + top..][..N]);
            }
            for _ in 0..N.ilog2() {
                let before = square;
                for i in 0..N / 2 {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + N / 2]);
                }
            }
            for (vector, row) in square.iter().zip(&mut band) {
                vector.store_slice(&mut row[left..][..N]);
            }
        }
        for column in width / N * N..width {
            for (i, row) in band.iter_mut().enumerate() {
                row[column] = lines[column * pitch + top + i];
            }
        }
        top += N;
    }
    for (i, row) in rest.iter_mut().enumerate() {
        for (column, element) in bytemuck::cast_slice_mut::<_, V::Element>(row).iter_mut().enumerate() {
            *element = lines[column * pitch + top + i];
        }
    }
}

/// Sets each `TO`-byte element of `out` to `convert` of a `FROM`-byte element of `stored`, vectorised.
pub fn convert<const FROM: usize, const TO: usize>(
    stored: &[u8],
    out: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    convert_each(stored.as_chunks().0, out.as_chunks_mut().0, convert);
}

/// Sets each element of `out` to `convert` of one of `stored`, vectorised.
pub fn convert_each<A: Copy, B>(stored: &[A], out: &mut [B], convert: impl Fn(A) -> B) {
    dispatch!(Level::new(), simd => convert_on(simd, stored, out, &convert));
}

#[simd]
fn convert_on<S: Simd, A: Copy, B, F: Fn(A) -> B>(_: S, stored: &[A], out: &mut [B], convert: &F) {
    for (out, &stored) in out.iter_mut().zip(stored) {
        *out = convert(stored);
    }
}

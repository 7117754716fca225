//! Values on a plane, and how they are brought to the size of a picture.

use std::ops::Range;

use crate::stages::detection::quantile;

/// How the values that share a pixel become one. NaN is left out.
#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    /// Keeps the amplitude of waves, which a mean would cancel.
    First,
    Mean,
    Max,
}

impl Pool {
    pub fn of(self, values: impl IntoIterator<Item = f32>) -> f32 {
        let mut values = values.into_iter().filter(|value| !value.is_nan());
        match self {
            Self::First => values.next().unwrap_or(f32::NAN),
            Self::Max => values.fold(f32::NAN, f32::max),
            Self::Mean => {
                let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + f64::from(value), count + 1.0));
                (sum / count) as f32
            }
        }
    }
}

/// The power of an RMS over that of a channel's noise; NaN for a dead channel.
pub fn power_over_noise(rms: f32, noise: f32) -> f32 {
    if rms > 0.0 && noise > 0.0 { (rms / noise).powi(2).min(1e30) } else { f32::NAN }
}

/// A row of values for each channel, from the top. NaN is no data.
#[derive(Clone)]
pub struct Grid {
    pub width: usize,
    pub values: Vec<f32>,
}

impl Grid {
    pub fn from_columns(columns: &[&[f32]]) -> Self {
        let rows = 0..columns.first().map_or(0, |column| column.len());
        Self { width: columns.len(), values: rows.flat_map(|row| columns.iter().map(move |all| all[row])).collect() }
    }

    pub fn height(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.width)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_mut(self.width)
    }

    /// Divides each row by its greatest magnitude.
    pub fn normalise_peaks(&mut self) {
        for row in self.rows_mut() {
            let peak = Pool::Max.of(row.iter().map(|value| value.abs()));
            row.iter_mut().for_each(|value| *value /= peak);
        }
    }

    /// The value that `share` of the finite ones lie below; NaN if there are none.
    pub fn quantile(&self, share: f32) -> f32 {
        quantile(self.values.iter().copied().filter(|value| value.is_finite()), share)
    }

    /// The same plane in `width` by `height` values.
    pub fn resampled(&self, width: usize, height: usize, pool: Pool) -> Self {
        let pixel = |x: usize, y: usize| {
            let row = |row: usize| self.values[row * self.width..][share(x, width, self.width)].iter().copied();
            pool.of(share(y, height, self.height()).flat_map(row))
        };
        Self { width, values: (0..height * width).map(|at| pixel(at % width, at / width)).collect() }
    }
}

/// Those of `cells` that one of `pixels` shows: at least one, and each is in some pixel.
pub fn share(pixel: usize, pixels: usize, cells: usize) -> Range<usize> {
    let start = pixel * cells / pixels;
    start..((pixel + 1) * cells / pixels).max(start + 1)
}

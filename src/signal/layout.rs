//! What the columns of a series are, and how fast its rows come.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Rate;

/// The widest array that is accepted.
pub const MAX_CHANNELS: usize = 1_000_000;

/// Rates estimated from stamps differ by this share from file to file within one acquisition.
pub const RATE_TOLERANCE: f64 = 1e-3;

/// The meaning of a series' columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Columns {
    /// That many channels, at unknown positions.
    Numbered(usize),
    /// Evenly spaced channels.
    Even {
        /// The number of channels.
        count: usize,
        /// The first channel's distance along the fibre.
        first_m: f64,
        /// The distance from one channel to the next.
        spacing_m: f64,
    },
    /// A distance in metres for each channel.
    Uneven(Arc<[f64]>),
    /// Separate sensors.
    Named(Arc<[String]>),
    /// The detection function of each template.
    Templates(Arc<[String]>),
}

impl Columns {
    /// Channels at these distances: `Even` if they are so within a thousandth of a spacing.
    pub fn at_distances(distances: &[f64]) -> Self {
        if let [first_m, .., last] = *distances {
            let spacing_m = (last - first_m) / (distances.len() - 1) as f64;
            let on_grid = |(i, at): (usize, &f64)| (first_m + i as f64 * spacing_m - at).abs() < 1e-3 * spacing_m.abs();
            if distances.iter().enumerate().all(on_grid) {
                return Self::Even { count: distances.len(), first_m, spacing_m };
            }
        }
        Self::Uneven(distances.into())
    }

    /// The number of columns.
    pub fn count(&self) -> usize {
        match self {
            Self::Numbered(count) | Self::Even { count, .. } => *count,
            Self::Uneven(distances) => distances.len(),
            Self::Named(names) | Self::Templates(names) => names.len(),
        }
    }

    /// A column's distance along the fibre, if that is known.
    pub fn distance_m(&self, column: usize) -> Option<f64> {
        match self {
            Self::Even { first_m, spacing_m, .. } => Some(first_m + column as f64 * spacing_m),
            Self::Uneven(distances) => distances.get(column).copied(),
            _ => None,
        }
    }

    /// The distance between neighbours, if it is known and even.
    pub fn spacing_m(&self) -> Option<f64> {
        match self {
            Self::Even { spacing_m, .. } => Some(*spacing_m),
            _ => None,
        }
    }

    /// The sensors' or templates' names.
    pub fn names(&self) -> Option<&[String]> {
        match self {
            Self::Named(names) | Self::Templates(names) => Some(names),
            _ => None,
        }
    }

    /// Just these columns.
    pub fn pick(&self, columns: &[usize]) -> Self {
        let picked = |names: &[String]| columns.iter().map(|&column| names[column].clone()).collect();
        match self {
            Self::Numbered(_) => Self::Numbered(columns.len()),
            Self::Named(names) => Self::Named(picked(names)),
            Self::Templates(names) => Self::Templates(picked(names)),
            Self::Even { .. } | Self::Uneven(_) => {
                Self::at_distances(&columns.iter().filter_map(|&column| self.distance_m(column)).collect::<Vec<_>>())
            }
        }
    }

    fn matches(&self, other: &Self) -> bool {
        let near = |column| match (self.distance_m(column), other.distance_m(column)) {
            (Some(a), Some(b)) => (a - b).abs() <= 1e-3 + 1e-6 * a.abs(),
            _ => false,
        };
        self == other || (self.count() == other.count() && (0..self.count()).all(near))
    }
}

/// The description of a series: of the array's acquisition, or of what a stage makes of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The nominal rate.
    pub rate: Rate,
    /// What each column is.
    pub columns: Columns,
    /// The length of fibre that one channel averages over.
    pub gauge_length_m: Option<f64>,
    /// The unit of the delivered values.
    pub unit: Option<String>,
}

impl Layout {
    /// A series of unknown unit and gauge length.
    pub fn new(rate: Rate, columns: Columns) -> Self {
        Self { rate, columns, gauge_length_m: None, unit: None }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.count()
    }

    /// Whether data described by `other` can continue this series.
    pub fn same_acquisition(&self, other: &Self) -> bool {
        (self.rate.hz() / other.rate.hz() - 1.0).abs() <= RATE_TOLERANCE
            && self.columns.matches(&other.columns)
            && self.gauge_length_m.map(|m| m as f32) == other.gauge_length_m.map(|m| m as f32)
            && self.unit == other.unit
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} channels at {}", self.width(), self.rate)?;
        self.columns.spacing_m().map_or(Ok(()), |spacing| write!(f, ", {} m apart", spacing as f32))
    }
}

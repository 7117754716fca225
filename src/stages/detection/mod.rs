//! Clean-up stages and the earthquake detector.

mod channel_mask;
mod common_mode;
mod despike;
mod earthquake;

pub use channel_mask::ChannelMask;
pub use common_mode::CommonMode;
pub use despike::Despike;
pub use earthquake::Earthquake;

use crate::signal::{Columns, Layout};

/// Fewer columns than this are separate sensors, whatever spacing their file states.
const LEAST_FIBRE_CHANNELS: usize = 12;

/// Whether the columns are neighbours on one fibre, and not separate sensors.
pub fn is_fibre(layout: &Layout) -> bool {
    layout.width() >= LEAST_FIBRE_CHANNELS && !matches!(layout.columns, Columns::Named(_) | Columns::Templates(_))
}

/// The value that `share` of those that are not NaN lie below; NaN if there are none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> f32 {
    let mut values: Vec<f32> = values.into_iter().filter(|value| !value.is_nan()).collect();
    let rank = (share * values.len() as f32) as usize;
    if values.is_empty() { f32::NAN } else { *values.select_nth_unstable_by(rank, f32::total_cmp).1 }
}
